// The shape that the product sends its requests in, declared again because the sandbox imports no product code.
export interface ApiRequest {
  method: "GET" | "POST" | "PUT" | "PATCH" | "DELETE";
  /** With its query string. */
  path: string;
  headers: Record<string, string>;
  body?: string;
  signal: AbortSignal;
}

export interface ApiResponse {
  status: number;
  headers: Record<string, string | string[] | undefined>;
  body: AsyncIterable<string>;
}

export type Transport = (request: ApiRequest) => Promise<ApiResponse>;

export async function readAll(chunks: AsyncIterable<string>): Promise<string> {
  let all = "";
  for await (const chunk of chunks) all += chunk;
  return all;
}

/** A refusal, as the server raises it and as the client sees it. Code 0 means that there was no answer. */
export class StatusError extends Error {
  constructor(
    readonly code: number,
    readonly reason: string,
    message: string,
    /** The object that it is about. `kind` is the resource's plural, as on a real server. */
    readonly details?: { name?: string; group?: string; kind: string },
  ) {
    super(message);
  }

  toJSON(): object {
    const { code, reason, message, details } = this;
    return { kind: "Status", apiVersion: "v1", metadata: {}, status: "Failure", message, reason, details, code };
  }
}
