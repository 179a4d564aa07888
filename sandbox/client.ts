import { MERGE_PATCH } from "./api/patches.ts";
import { type Clock, sleep } from "./clock.ts";
import type { KubeObject } from "./objects.ts";
import { type Address, pathOf } from "./resources.ts";
import { type ApiRequest, readAll, StatusError, type Transport } from "./transport.ts";

/** The plainest client of a Kubernetes API, simulated or real: no time-outs and no retries. */
export class Client {
  private readonly closing = new AbortController();

  constructor(private readonly transport: Transport) {}

  get<T = KubeObject>(address: Address): Promise<T> {
    return this.call("GET", address);
  }

  async list<T = KubeObject>(address: Address, query: Record<string, string> = {}): Promise<T[]> {
    return (await this.call<{ items: T[] }>("GET", address, undefined, query)).items;
  }

  create<T = KubeObject>(address: Address, object: object): Promise<T> {
    return this.call("POST", address, object);
  }

  replace<T = KubeObject>(address: Address, object: object): Promise<T> {
    return this.call("PUT", address, object);
  }

  patch<T = KubeObject>(address: Address, patch: object, type = MERGE_PATCH): Promise<T> {
    return this.call("PATCH", address, patch, {}, type);
  }

  delete<T = KubeObject>(address: Address, options: object = {}): Promise<T> {
    return this.call("DELETE", address, options);
  }

  async call<T>(
    method: ApiRequest["method"],
    address: Address,
    body?: object,
    query = {},
    patchType = MERGE_PATCH,
  ): Promise<T> {
    // Each request has its own signal, since a listener for each would pile up on a shared one.
    const chunks = await this.open(method, address, query, new AbortController().signal, body, patchType);
    return JSON.parse(await readAll(chunks).catch(unanswered)) as T;
  }

  /** Ends when the server ends the watch or the client is closed. */
  async *watch<T = KubeObject>(address: Address, query: object): AsyncGenerator<{ type: string; object: T }> {
    let rest = "";
    try {
      for await (const chunk of await this.open("GET", address, { ...query, watch: "true" }, this.closing.signal)) {
        const lines = (rest + chunk).split("\n");
        rest = lines.pop() ?? "";
        for (const line of lines) yield JSON.parse(line) as { type: string; object: T };
      }
    } catch (error) {
      if (!this.closing.signal.aborted) throw error;
    }
  }

  /** Reports every object and every change until the client is closed. After a break it lists again. */
  async follow<T extends KubeObject>(
    clock: Clock,
    address: Address,
    selectors: object,
    handlers: { onList(objects: T[]): void; onChange(object: T, isGone: boolean): void },
  ): Promise<void> {
    while (!this.closing.signal.aborted) {
      try {
        const list = await this.call<KubeObject & { items: T[] }>("GET", address, undefined, selectors);
        handlers.onList(list.items);
        const query = { ...selectors, resourceVersion: list.metadata.resourceVersion };
        for await (const { type, object } of this.watch<T>(address, query)) {
          if (type !== "ERROR") handlers.onChange(object, type === "DELETED");
        }
      } catch {
        // Whatever broke, the cure is a new list.
      }
      if (!this.closing.signal.aborted) await sleep(clock, 1000);
    }
  }

  close(): void {
    this.closing.abort();
  }

  private async open(
    method: ApiRequest["method"],
    address: Address,
    query: Record<string, string>,
    signal: AbortSignal,
    body?: object,
    patchType = MERGE_PATCH,
  ): Promise<AsyncIterable<string>> {
    const search = new URLSearchParams(query).toString();
    const path = pathOf(address) + (search && `?${search}`);
    const headers = { "content-type": method === "PATCH" ? patchType : "application/json" };
    const request = { method, path, headers, signal, body: body && JSON.stringify(body) };
    const response = await this.transport(request).catch(unanswered);
    if (response.status < 300) return response.body;
    const text = await readAll(response.body);
    const { reason = "", message = text } = (text.startsWith("{") ? JSON.parse(text) : {}) as Record<string, string>;
    throw new StatusError(response.status, reason, message);
  }
}

function unanswered(error: unknown): never {
  throw new StatusError(0, "NoAnswer", String(error));
}

export const ignoring =
  (...codes: number[]) =>
  (error: unknown): undefined => {
    if (error instanceof StatusError && codes.includes(error.code)) return undefined;
    throw error;
  };
