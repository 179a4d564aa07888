import { safeText } from "../../core/decision/message.ts";
import { messageOf } from "../../kube/api-error.ts";
import type { Context } from "../context.ts";

/** A reflector's `onError`. */
export function watchFailed(
  { log }: Pick<Context, "log">,
  watch: string,
  namespace?: string,
): (error: unknown) => void {
  return (error) => log.warn({ watch, namespace, error: safeText(messageOf(error)) }, "a watch failed; trying again");
}
