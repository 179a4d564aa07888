import type { Clock } from "../clock.ts";
import type { KubeObject } from "../objects.ts";
import { type Address, addressOf, notSimulated } from "../resources.ts";
import { type ApiRequest, type ApiResponse, StatusError, type Transport } from "../transport.ts";
import { Admission, type Caller, postOverTls, type WebhookPost } from "./admission.ts";
import { MERGE_PATCH, STRATEGIC_PATCH } from "./patches.ts";
import { Reads } from "./reads.ts";
import { Store } from "./store.ts";
import { type DeleteOptions, Writes } from "./writes.ts";

/** A simulated Kubernetes API server with only the verbs that stallwatch uses. Everyone may do everything. */
export class ApiServer {
  readonly store: Store;
  readonly writes: Writes;
  private readonly reads: Reads;
  /** Calls the server in this process, with no socket and no delay. */
  readonly transport = this.transportAs("admin");

  constructor(
    private readonly clock: Clock,
    postToWebhook: WebhookPost = postOverTls(clock),
  ) {
    this.store = new Store(clock);
    this.reads = new Reads(this.store, clock);
    this.writes = new Writes(this.store, clock, new Admission(this.store, clock, postToWebhook));
    this.store.put("namespaces", {
      metadata: { name: "default", labels: { "kubernetes.io/metadata.name": "default" } },
    });
  }

  /** The name is what webhooks are told. */
  transportAs(username: string): Transport {
    return async (request) => {
      request.signal.throwIfAborted();
      const [path = "", search] = request.path.split("?");
      const query = new URLSearchParams(search);
      const caller: Caller = { username, dryRun: query.has("dryRun"), warnings: [] };
      try {
        const address = addressOf(path);
        if (request.method === "GET" && !address.name && ["true", "1"].includes(query.get("watch") ?? "")) {
          return this.response(200, caller, this.reads.watch(address, query, request.signal));
        }
        const answer = await this.answer(request, address, query, caller);
        return this.response(request.method === "POST" ? 201 : 200, caller, whole(answer));
      } catch (error) {
        if (!(error instanceof StatusError)) throw error;
        return this.response(error.code, caller, whole(error));
      }
    };
  }

  /** Cuts every open watch. */
  resetWatches(): void {
    this.reads.resetWatches();
  }

  /** From now on, earlier versions and continue tokens get 410. */
  compact(): void {
    this.store.compact();
    this.reads.expireLists();
  }

  private answer(
    request: ApiRequest,
    address: Address,
    query: URLSearchParams,
    caller: Caller,
  ): object | Promise<object> {
    const { writes } = this;
    const type = request.headers["content-type"];
    switch (`${request.method} ${address.name ? "one" : "all"}`) {
      case "GET all":
        return this.reads.list(address, query, request.headers.accept?.includes("as=PartialObjectMetadataList"));
      case "GET one":
        return writes.existing(address);
      case "POST all":
        if (address.plural === "selfsubjectaccessreviews") return { ...bodyOf(request), status: { allowed: true } };
        return writes.create(address, caller, { metadata: {}, ...bodyOf(request) } as KubeObject);
      case "PUT one":
        return writes.replace(address, caller, { metadata: {}, ...bodyOf(request) } as KubeObject);
      case "PATCH one":
        if (type === STRATEGIC_PATCH && address.plural === "pods") {
          return writes.patchStrategically(address, caller, bodyOf(request));
        }
        if (type !== MERGE_PATCH) throw notSimulated(`patches of type ${type}`);
        return writes.patch(address, caller, bodyOf(request));
      case "DELETE one": {
        if (address.plural === "namespaces") throw notSimulated("the deletion of a namespace");
        const grace = query.get("gracePeriodSeconds");
        const options: DeleteOptions = { gracePeriodSeconds: grace ? Number(grace) : undefined, ...bodyOf(request) };
        return writes.delete(address, options, caller.dryRun);
      }
      default:
        throw notSimulated(`${request.method} ${request.path}`);
    }
  }

  private response(status: number, { warnings }: Caller, body: AsyncIterable<string>): ApiResponse {
    const headers = { "content-type": "application/json", date: new Date(this.clock.now()).toUTCString() };
    const warning = warnings.map((text) => `299 - ${JSON.stringify(text)}`).join(", ");
    return { status, headers: warning ? { ...headers, warning } : headers, body };
  }
}

function bodyOf({ body }: ApiRequest): object {
  try {
    return JSON.parse(body || "{}") as object;
  } catch {
    throw new StatusError(400, "BadRequest", "the body is not JSON");
  }
}

// eslint-disable-next-line @typescript-eslint/require-await -- a body is asynchronous even when it is all there
async function* whole(answer: object): AsyncGenerator<string> {
  yield JSON.stringify(answer);
}
