import { once } from "node:events";
import type { AddressInfo } from "node:net";
import { connect, createServer } from "node:tls";
import type { KeyPair } from "../../certs/source.ts";

/** Rejects unless a client that trusts only `ca` accepts the pair as `servername`. */
export async function handshake(pair: KeyPair, ca: string, servername: string) {
  const server = createServer(pair, (socket) => socket.on("error", () => {}).end()).listen(0, "127.0.0.1");
  await once(server, "listening");
  const socket = connect({ host: "127.0.0.1", port: (server.address() as AddressInfo).port, ca, servername });
  try {
    await once(socket, "secureConnect");
  } finally {
    socket.destroy();
    server.close();
  }
}
