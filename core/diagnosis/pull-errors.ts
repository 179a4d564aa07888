import type { Cause } from "../policy/cause.ts";
import { builtInCause, customCause } from "./classify.ts";

/** The kubelet lists one error for each credential that it tried, and CRI-O one for each mirror. */
const NEXT_TRY =
  /, (?=rpc error|failed to pull and unpack|failed to resolve|pull QPS|initializing source|unable to pull)|\]\): |\]\s\[/;

/** Any try that may yet succeed decides. */
const MAY_CLEAR = ["ImageRateLimited", "ImagePullFailed"];

/** The cause of a pull error, which may join the errors of several tries. */
export function pullCause(causes: readonly Cause[], message: string): string {
  const custom = customCause(causes, "ErrImagePull", message);
  if (custom) return custom;
  // CRI-O goes on to try the name as an OCI artifact, which says nothing of the image.
  const [error = ""] = message.split("; artifact err:");
  const tries = error.split(NEXT_TRY).map((one) => builtInCause(causes, "ErrImagePull", one));
  // A credential that got as far as "not found" shows that the others do not matter. A mirror that lacks the image
  // shows nothing of the one that refused.
  const lasting = /Mirrors also failed/i.test(error) ? "ImageAccessDenied" : "ImageNotFound";
  return [...MAY_CLEAR, lasting].find((cause) => tries.includes(cause)) ?? tries[0] ?? "ImagePullFailed";
}
