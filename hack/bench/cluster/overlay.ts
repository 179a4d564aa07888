import { PassThrough, Readable } from "node:stream";
import { argoLabels } from "../../../core/argo/names.ts";
import { filterOf } from "../../../sandbox/api/selectors.ts";
import type { Store } from "../../../sandbox/api/store.ts";
import { type Address, addressOf } from "../../../sandbox/resources.ts";
import type { ApiRequest, ApiResponse, Transport } from "../../../sandbox/transport.ts";
import type { Crowd, Kind, Selection } from "./crowd.ts";
import type { Fleet } from "./fleet.ts";
import type { Traffic } from "./traffic.ts";

const TOKEN = "crowd:";
const CHUNK_SIZE = 2 ** 18;

/** Adds the crowd to the sandbox's lists, reads and patches, and the traffic to its watches. */
export function overlay(sandbox: Transport, store: Store, crowd: Crowd, traffic: Traffic, fleet: Fleet): Transport {
  function answerForCrowd({ method, body }: ApiRequest, address: Address): ApiResponse | undefined {
    if (method !== "GET" && method !== "PATCH") return undefined;
    let object = crowd.object(address);
    if (object && method === "PATCH") {
      const patch = JSON.parse(body!) as { metadata?: object };
      const metadata = { ...patch.metadata, resourceVersion: String(++store.version) };
      object = crowd.object(address, { ...patch, metadata })!;
      if (address.plural === "pods") traffic.publish("MODIFIED", object, JSON.stringify(object));
    }
    return object && answer([JSON.stringify(object)]);
  }

  async function watch(
    request: ApiRequest,
    kind: Kind,
    { namespace }: Address,
    query: URLSearchParams,
  ): Promise<ApiResponse> {
    const response = await sandbox(request);
    if (response.status !== 200) return response;
    const body = new PassThrough({ objectMode: true });
    const after = Number(query.get("resourceVersion"));
    const unfollow = traffic.follow(kind, filterOf(kind, namespace, query), after, (text) => body.write(text));
    const relay = async (): Promise<void> => {
      for await (const text of response.body) body.write(text);
    };
    relay()
      .finally(unfollow)
      .then(
        () => body.end(),
        () => body.destroy(),
      );
    return { ...response, body };
  }

  return async (request) => {
    const [path = "", search] = request.path.split("?");
    if (!/\/(pods|events|workflows)(\/|$)/.test(path)) return sandbox(request);
    const [address, query] = [addressOf(path), new URLSearchParams(search)];
    const ofFleet = fleet.size > 0 && address.plural === "workflows" && request.method === "GET";
    if (ofFleet) return answerForFleet(fleet, request, address, query) ?? sandbox(request);
    if (address.name) return answerForCrowd(request, address) ?? sandbox(request);
    const kind = address.plural;
    if (request.method !== "GET" || (kind !== "pods" && kind !== "events")) return sandbox(request);
    if (query.has("watch")) return watch(request, kind, address, query);

    // The crowd's pages come first, and then the sandbox's own.
    const token = query.get("continue") ?? "";
    if (token !== "" && !token.startsWith(TOKEN)) return sandbox(request);
    const offset = Number(token.slice(TOKEN.length));
    const selection = crowd.select(kind, address.namespace, query);
    if (offset < selection.size) return answer(page(kind, selection, offset, Number(query.get("limit")) || Infinity));
    query.delete("continue");
    return sandbox({ ...request, path: `${path}?${query.toString()}` });
  };
}

function answerForFleet(
  fleet: Fleet,
  { headers }: ApiRequest,
  { name }: Address,
  query: URLSearchParams,
): ApiResponse | undefined {
  if (name) {
    const object = fleet.object(name);
    return object === undefined ? undefined : answer([object]);
  }
  // The fleet is of running Workflows, with none of our labels.
  const running = { metadata: { name: "", labels: { [argoLabels.completed]: "false" } } };
  if (!filterOf("workflows", undefined, query)(running)) return undefined;
  const onlyMetadata = headers.accept?.includes("PartialObjectMetadataList") ?? false;
  return answer(fleet.list(onlyMetadata, Number(query.get("continue")), Number(query.get("limit")) || Infinity));
}

function answer(chunks: Iterable<string>): ApiResponse {
  return { status: 200, headers: { "content-type": "application/json" }, body: Readable.from(chunks) };
}

function* page(kind: Kind, selection: Selection, offset: number, limit: number): Generator<string> {
  const end = Math.min(offset + limit, selection.size);
  const metadata = JSON.stringify({ resourceVersion: "1", continue: `${TOKEN}${end}` });
  let chunk = `{"kind":"${kind === "pods" ? "Pod" : "Event"}List","apiVersion":"v1","metadata":${metadata},"items":[`;
  for (let at = offset; at < end; at++) {
    chunk += (at === offset ? "" : ",") + selection.item(at);
    if (chunk.length < CHUNK_SIZE) continue;
    yield chunk;
    chunk = "";
  }
  yield `${chunk}]}\n`;
}
