/** The API server also takes this for the manager of the fields that a request writes. */
export const USER_AGENT = "stallwatch";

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
  /** Names are in lower case. */
  headers: Record<string, string | string[] | undefined>;
  /** Text, in chunks of any size. */
  body: AsyncIterable<string>;
}

/** Carries one request to an API server. It rejects, or the body throws, when the connection fails or the signal aborts. */
export interface Transport {
  (request: ApiRequest): Promise<ApiResponse>;
  /** Only where credentials can be renewed. It fetches them, or returns undefined if they are at hand. */
  logIn?: (signal?: AbortSignal) => Promise<unknown> | undefined;
}
