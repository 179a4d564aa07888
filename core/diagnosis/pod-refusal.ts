import { barredFor } from "../argo/bar.ts";
import { parseQuantity } from "../objects/quantity.ts";
import type { Cause } from "../policy/cause.ts";
import type { CauseName } from "../policy/causes.ts";
import { type WaitCause, waitNamed } from "../policy/waits.ts";
import { customCause } from "./classify.ts";

/** Why Argo has not created a pod. It leaves a node Pending only for an error that it takes to be transient. */

const EXCEEDED = /exceeded quota: ([^\s,]+), requested: (\S+), used: \S+, limited: (\S+)/;
const OTHER_QUOTA =
  /exceeded quota|status unknown for quota|resource quota evaluation timed out|cannot be fulfilled on resourcequota/;
const WEBHOOK = /(?:failed calling|admission) webhook "([^"\s]*)"/;
/** What Argo copies from a pod that exists: a reason such as `ErrImagePull`, alone or before its message. */
const POD_STATUS = /^(Unschedulable|(?:[A-Z][a-z]*){2,})(: |$)/;

export interface PodRefusal {
  cause: Cause | WaitCause;
  /** The quota or the webhook. */
  subject: string | undefined;
}

/** Takes a Pending node's message. Undefined if there is none, or it speaks of a pod that was created. */
export function refusalIn(message: string, causes: readonly Cause[]): PodRefusal | undefined {
  const known = knownRefusal(message.replace(/\s/g, " "));
  if (!known) return undefined;
  const matchedName = barredFor(message) ?? customCause(causes, "PodNotCreated", message);
  const cause = causes.find(({ name, family, custom }) =>
    matchedName === undefined ? name === known.name && !custom : name === matchedName && family === "PodNotCreated",
  );
  return { cause: cause ?? waitNamed.PodPostponed, subject: known.subject };
}

function knownRefusal(message: string): { name: CauseName | undefined; subject: string | undefined } | undefined {
  const [, quota, requested = "", limited = ""] = EXCEEDED.exec(message) ?? [];
  if (message === "" || (quota === undefined && POD_STATUS.test(message))) return undefined;
  if (OTHER_QUOTA.test(message)) {
    const limits = amounts(limited);
    const isTooSmall = [...amounts(requested)].some(([resource, amount]) => amount > (limits.get(resource) ?? NaN));
    return { name: isTooSmall ? "QuotaTooSmall" : "QuotaFull", subject: quota };
  }
  const webhook = WEBHOOK.exec(message)?.[1];
  return { name: webhook === undefined ? undefined : "AdmissionUnavailable", subject: webhook };
}

/** From `pods=1,requests.cpu=500m`. */
function amounts(list: string): Map<string, number> {
  return new Map(
    list.split(",").map((pair) => {
      const [resource = "", amount] = pair.split("=");
      return [resource, parseQuantity(amount)];
    }),
  );
}
