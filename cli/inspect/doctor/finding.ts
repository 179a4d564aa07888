import { hasStatus, messageOf } from "../../../kube/api-error.ts";

/** `skipped` means that the check could not be made, which says nothing about the installation. */
export type Result =
  { status: "ok"; message: string } | { status: "warn" | "fail" | "skipped"; message: string; fix: string };

export type Finding = Result & {
  check: string;
  /** `namespace/name`; null for a check of the whole cluster. */
  release: string | null;
};

export const ok = (message: string): Result => ({ status: "ok", message });
export const warn = (message: string, fix: string): Result => ({ status: "warn", message, fix });
export const fail = (message: string, fix: string): Result => ({ status: "fail", message, fix });
export const skipped = (message: string, fix: string): Result => ({ status: "skipped", message, fix });

/** One check that cannot be made does not stop the others. */
export async function attempt(check: () => Result[] | Promise<Result[]>): Promise<Result[]> {
  try {
    return await check();
  } catch (error) {
    return [
      hasStatus(error, 403)
        ? skipped(messageOf(error), "run stallwatch doctor as a cluster administrator")
        : fail(`could not be checked: ${messageOf(error)}`, "run stallwatch doctor again once the API server answers"),
    ];
  }
}

export function listOf(names: readonly string[], shown = 5): string {
  const rest = names.length - shown;
  return names.slice(0, shown).join(", ") + (rest > 0 ? ` and ${rest} more` : "");
}
