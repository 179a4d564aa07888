// Sends prepared requests down kept-alive connections, one at a time on each, as the API server does. It uses bare
// sockets because Node's HTTP client costs as much as the servers being compared, and would hide their difference.
import { once } from "node:events";
import { connect } from "node:tls";
import { offer } from "../worker.ts";

const CONNECTIONS = 16;

export interface Load {
  ca: string;
  port: number;
  bodies: string[];
  seconds: number;
  /** An answer counts only if it contains this. */
  expected: string;
}

const load = {
  /** Returns how many were answered, and in how long. */
  async send({ ca, port, bodies, seconds, expected }: Load): Promise<{ answers: number; seconds: number }> {
    const head = "POST /mutate HTTP/1.1\r\nhost: 127.0.0.1\r\ncontent-type: application/json\r\ncontent-length: ";
    const requests = bodies.map((body) => Buffer.from(`${head}${Buffer.byteLength(body)}\r\n\r\n${body}`));
    const sockets = Array.from({ length: CONNECTIONS }, () => connect({ host: "127.0.0.1", port, ca }));
    await Promise.all(sockets.map((socket) => once(socket.setNoDelay(), "secureConnect")));

    const began = performance.now();
    let [sent, answers] = [0, 0];
    for (const socket of sockets) {
      const next = (): unknown => socket.write(requests[sent++ % requests.length]!);
      let answer = "";
      socket.on("data", (chunk: Buffer) => {
        answer += chunk.toString("latin1");
        const headEnd = answer.indexOf("\r\n\r\n");
        if (headEnd < 0 || answer.length < headEnd + 4 + Number(/content-length: (\d+)/i.exec(answer)?.[1])) return;
        if (answer.startsWith("HTTP/1.1 200") && answer.includes(expected)) answers++;
        answer = "";
        if (performance.now() - began < seconds * 1000) next();
        else socket.destroy();
      });
      next();
    }
    await Promise.all(sockets.map((socket) => once(socket, "close")));
    return { answers, seconds: (performance.now() - began) / 1000 };
  },
};

export type LoadGenerator = typeof load;
offer(load);
