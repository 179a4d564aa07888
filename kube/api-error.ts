/** A request that the API server refused, or that never got an answer (status 0). */
export class ApiError extends Error {
  constructor(
    readonly status: number,
    message: string,
    /** How long the server asked us to stay away, in milliseconds. */
    readonly retryAfter = 0,
    /** The name of the object that the API server itself says does not exist. */
    readonly missing?: string,
  ) {
    super(message);
  }
}

export function hasStatus(error: unknown, ...statuses: number[]): error is ApiError {
  return error instanceof ApiError && statuses.includes(error.status);
}

/** An admission policy, a quota, a missing permission, an object too large: asking again soon will not help. */
export function isRefusal(error: unknown): boolean {
  return hasStatus(error, 400, 403, 413, 422);
}

/** For `.catch`: turns the given refusals into undefined, and throws anything else again. */
export function ignoring(...statuses: number[]): (error: unknown) => undefined {
  return (error) => {
    if (hasStatus(error, ...statuses)) return undefined;
    throw error;
  };
}

/**
 * Only a NotFound Status that names the object proves that it is gone. A proxy, or an API server that has not yet loaded
 * a CRD, answers 404 too.
 */
export function isGone(error: unknown, { name }: { name?: string }): boolean {
  return hasStatus(error, 404) && name !== undefined && error.missing === name;
}

/** For `.catch`: undefined if the object is gone, or for one of the given refusals. Anything else is thrown again. */
export function ifGone(target: { name?: string }, ...statuses: number[]): (error: unknown) => undefined {
  return (error) => (isGone(error, target) ? undefined : ignoring(...statuses)(error));
}

export function messageOf(error: unknown): string {
  // A host with several addresses fails with one error for each, under an empty message.
  const { errors, message } = Object(error) as { errors?: unknown[]; message?: string };
  return message || (errors?.[0] === undefined ? String(error) : messageOf(errors[0]));
}
