import type { V1DeleteOptions, V1SelfSubjectAccessReview } from "@kubernetes/client-node";
import { type Json, parseJson, record, text } from "../core/json/fields.ts";
import { ApiError, hasStatus, ifGone, messageOf } from "./api-error.ts";
import { backoff, type Clock, sleep } from "./clock.ts";
import { ClusterClock } from "./cluster-clock.ts";
import { readListPage } from "./list-page.ts";
import { resourceAttributes } from "./permission.ts";
import { RateLimiter } from "./rate-limiter.ts";
import { accessReviews, pathOf, type Query, type Target } from "../core/objects/resources.ts";
import type { ApiRequest, ApiResponse, Transport } from "./transport.ts";

export interface ClientOptions {
  /** Applies to everything but lists and watches. Namespaces take turns. */
  requestsPerSecond?: number;
  /** Told of every request that failed, with status 0 when there was no answer. */
  onError?: (method: string, status: number) => void;
}

export interface CallOptions {
  query?: Query;
  timeout?: number;
  signal?: AbortSignal;
  /** It is sent now or not at all: it skips the rate limit, and is not sent again after a 429 or a 401. */
  urgent?: boolean;
  /** Nothing is late for want of it, so at the rate limit it lets other requests go first. */
  canWait?: boolean;
  /** For a patch: lists such as a pod's containers are merged by name, and not replaced. */
  isStrategic?: boolean;
  /** For a list: the API server leaves out all but each object's metadata. */
  onlyMetadata?: boolean;
  /** Told the length of the answer's JSON. */
  onSize?: (size: number) => void;
}

/** Takes in a response's body. Undefined means that it is not JSON. */
type Reader = (chunks: AsyncIterable<string>) => Promise<unknown>;

export const DEFAULT_REQUESTS_PER_SECOND = 100;
const TIMEOUT = 15_000;
const LIST_TIMEOUT = 65_000;
const PAGE_SIZE = 500;
const THROTTLED_TRIES = 4;
const METADATA_LIST = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";

/** Requests in raw JSON, each with a time-out. Failures are ApiErrors. */
export class KubeClient {
  /** The API server's time, as nearly as it can be known. */
  readonly clock: ClusterClock;
  private readonly limiter: RateLimiter;

  constructor(
    private readonly transport: Transport,
    /** Monotonic, for durations. */
    readonly localClock: Clock,
    private readonly options: ClientOptions = {},
  ) {
    this.clock = new ClusterClock(localClock);
    this.limiter = new RateLimiter(localClock, options.requestsPerSecond ?? DEFAULT_REQUESTS_PER_SECOND);
  }

  /** Waits for the rate limit on behalf of an `urgent` request, for a caller that must not wait once it has decided. */
  turn(namespace: string, canWait = false): Promise<void> {
    return this.limiter.turn(namespace, canWait);
  }

  /** A live read; undefined when there is no such object. */
  get(target: Target, options?: CallOptions): Promise<Json | undefined> {
    return this.limited("GET", target, undefined, options).catch(ifGone(target));
  }

  create(target: Target, object: Json, options?: CallOptions): Promise<Json> {
    return this.limited("POST", target, object, options);
  }

  replace(target: Target, object: Json, options?: CallOptions): Promise<Json> {
    return this.limited("PUT", target, object, options);
  }

  /** A JSON merge patch. With `metadata.resourceVersion` it fails with 409 if the object has changed. */
  patch(target: Target, patch: Json, options?: CallOptions): Promise<Json> {
    return this.limited("PATCH", target, patch, options);
  }

  /** Deletes this object and never a namesake. It is no error if it is already gone. */
  async delete(target: Target, uid: string, gracePeriodSeconds?: number): Promise<void> {
    const body = {
      apiVersion: "v1",
      kind: "DeleteOptions",
      preconditions: { uid },
      gracePeriodSeconds,
    } satisfies V1DeleteOptions;
    await this.limited("DELETE", target, body).catch(ifGone(target, 409));
  }

  /** Removes an object at once, with no grace period. It fails with 409 if the object has changed, and 404 if it is gone. */
  async forceDelete(
    target: Target,
    preconditions: { uid: string; resourceVersion: string },
    options?: CallOptions,
  ): Promise<void> {
    const body = {
      apiVersion: "v1",
      kind: "DeleteOptions",
      preconditions,
      gracePeriodSeconds: 0,
    } satisfies V1DeleteOptions;
    await this.limited("DELETE", target, body, options);
  }

  /** A live list, handed over as it arrives and never held whole. It waits for an `onItem` that returns a promise.
   * Returns the version to watch from. */
  async list(target: Target, onItem: (item: Json) => unknown, options: CallOptions = {}): Promise<string> {
    const read: Reader = (chunks) => readListPage(chunks, onItem);
    let next = "";
    for (;;) {
      const query = { limit: PAGE_SIZE, ...options.query, continue: next };
      const metadata = await this.call("GET", target, undefined, { timeout: LIST_TIMEOUT, ...options, query }, read);
      next = text(metadata.continue);
      if (next === "") return text(metadata.resourceVersion);
    }
  }

  async listAll(target: Target, query?: Query): Promise<Json[]> {
    const items: Json[] = [];
    await this.list(target, (item) => items.push(item), { query });
    return items;
  }

  /** Whether the caller's own account may do this. */
  async may(verb: string, target: Target): Promise<boolean> {
    const review = {
      apiVersion: accessReviews.apiVersion,
      kind: "SelfSubjectAccessReview",
      spec: { resourceAttributes: resourceAttributes({ verb, ...target }) },
    } satisfies V1SelfSubjectAccessReview;
    return record((await this.create({ resource: accessReviews }, review)).status).allowed === true;
  }

  /** Opens a request and leaves its body to the caller, who also sets its time limit. */
  async open(
    method: ApiRequest["method"],
    path: string,
    signal: AbortSignal,
    body?: Json,
    { isStrategic, onlyMetadata }: CallOptions = {},
  ): Promise<ApiResponse["body"]> {
    const headers: Record<string, string> = { accept: onlyMetadata ? METADATA_LIST : "application/json" };
    const patchType = `application/${isStrategic ? "strategic-" : ""}merge-patch+json`;
    if (body) headers["content-type"] = method === "PATCH" ? patchType : "application/json";
    try {
      const sentAt = this.localClock.now();
      const response = await this.transport({ method, path, headers, signal, body: body && JSON.stringify(body) });
      this.clock.align(Date.parse(text(response.headers.date)), this.localClock.now() - sentAt);
      if (response.status < 300) return response.body;
      throw refusal(response, await readAll(response.body));
    } catch (error) {
      throw this.failure(method, error, signal);
    }
  }

  private failure(method: string, error: unknown, signal?: AbortSignal): ApiError {
    const failure = error instanceof ApiError ? error : unanswered(error, signal);
    this.options.onError?.(method, failure.status);
    return failure;
  }

  private async limited(
    method: ApiRequest["method"],
    target: Target,
    body?: Json,
    options?: CallOptions,
  ): Promise<Json> {
    if (!options?.urgent) await this.limiter.turn(target.namespace ?? "", options?.canWait);
    options?.signal?.throwIfAborted();
    return this.call(method, target, body, options);
  }

  /** Only a 429, and a 401 once, are tried again here: they alone prove that the request had no effect. */
  private async call(
    method: ApiRequest["method"],
    target: Target,
    body?: Json,
    options: CallOptions = {},
    read: Reader = (chunks) => readWhole(chunks, options),
  ): Promise<Json> {
    let mayLogInAgain = this.transport.logIn !== undefined && !options.urgent;
    for (let tries = 1; ; tries++) {
      // A person may take minutes to log in, so that comes before the time limit starts.
      const login = options.urgent ? undefined : this.transport.logIn?.(options.signal);
      if (login) await login.catch((error: unknown) => Promise.reject(this.failure(method, error)));
      try {
        return await this.callOnce(method, pathOf(target, options.query), body, options, read);
      } catch (error) {
        if (mayLogInAgain && hasStatus(error, 401)) {
          mayLogInAgain = false;
          continue;
        }
        if (!hasStatus(error, 429) || options.urgent || tries >= THROTTLED_TRIES) throw error;
        await sleep(this.clock, Math.max(error.retryAfter, backoff(tries, 250, 2000)), options.signal);
      }
    }
  }

  private callOnce(
    method: ApiRequest["method"],
    path: string,
    body: Json | undefined,
    options: CallOptions,
    read: Reader,
  ): Promise<Json> {
    return withTimeLimit(this.clock, options.timeout ?? TIMEOUT, options.signal, async (signal) => {
      const parsed = await read(answering(await this.open(method, path, signal, body, options), signal));
      if (parsed === undefined) throw new ApiError(0, "the answer is not JSON; is this a Kubernetes API server?");
      return record(parsed);
    });
  }
}

/** Runs work under a signal that aborts when the time is up, when the outer signal does, or when the work throws. */
export async function withTimeLimit<T>(
  clock: Clock,
  limit: number,
  outer: AbortSignal | undefined,
  work: (signal: AbortSignal) => Promise<T>,
): Promise<T> {
  const controller = new AbortController();
  const stop = (): void => controller.abort(new ApiError(0, "cancelled"));
  const cancelTimer = clock.after(limit, () => controller.abort(new ApiError(0, `no answer in ${limit / 1000}s`)));
  if (outer?.aborted) stop();
  outer?.addEventListener("abort", stop);
  try {
    return await work(controller.signal);
  } catch (error) {
    stop();
    throw error;
  } finally {
    cancelTimer();
    outer?.removeEventListener("abort", stop);
  }
}

/** A body that breaks off is a request with no answer. What its reader throws is left as it is. */
async function* answering(chunks: AsyncIterable<string>, signal: AbortSignal): AsyncGenerator<string> {
  try {
    for await (const chunk of chunks) yield chunk;
  } catch (error) {
    throw unanswered(error, signal);
  }
}

async function readWhole(chunks: AsyncIterable<string>, { onSize }: CallOptions): Promise<unknown> {
  const answer = await readAll(chunks);
  onSize?.(answer.length);
  return parseJson(answer);
}

async function readAll(chunks: AsyncIterable<string>): Promise<string> {
  let all = "";
  for await (const chunk of chunks) all += chunk;
  return all;
}

function refusal({ status, headers }: ApiResponse, body: string): ApiError {
  const answer = record(parseJson(body));
  const message = text(answer.message) || body.trim().slice(0, 200);
  const retryAfter = Math.min(Number(headers["retry-after"]) || 0, 60) * 1000;
  const isNotFound = answer.kind === "Status" && answer.reason === "NotFound";
  const missing = text(record(answer.details).name) || /^[\w.]+ "([^"]+)" not found$/.exec(message)?.[1];
  return new ApiError(status, `HTTP ${status}: ${message}`, retryAfter, isNotFound ? missing : undefined);
}

function unanswered(error: unknown, signal?: AbortSignal): ApiError {
  return new ApiError(0, messageOf(signal?.aborted ? signal.reason : error));
}
