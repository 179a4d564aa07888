import type { Template } from "../argo/template.ts";
import type { Blocked, Diagnosis, DiagnosisContext, Fault } from "./fault.ts";
import { hasEnded, type Progress } from "./progress.ts";
import { SLOWEST_REPEAT } from "./proof.ts";

/**
 * What becomes of other containers' faults once user code has started in those of `users` that are `started`. One that
 * seldom clears is enforced if all that is left of that code waits for it, or if that was asked for.
 */
export function afterStart(
  faults: Fault[],
  users: Progress[],
  started: Progress[],
  context: DiagnosisContext,
): Pick<Diagnosis, "faults" | "changesAt" | "blocked"> {
  const { now, seenUntil = now, afterStart: asked } = context;
  const interrupts = !started.every(hasEnded);
  const blocked = !interrupts && !users.every(hasEnded) ? blockedBy(started, context) : undefined;
  // The code that has run may have pushed the image or made the Secret, so only what follows its end counts.
  const retriedBy = (blocked?.since ?? 0) + SLOWEST_REPEAT;

  const judged = faults.map((fault): Fault => {
    if (!isLasting(fault, context) || !(blocked || asked === "fail")) return { ...fault, reprieve: "user-code" };
    if (!blocked) return { ...fault, interrupts };
    const isRetried =
      !fault.seen || seenUntil >= retriedBy || fault.seen.events.some(({ lastAt }) => lastAt > blocked.since);
    return { ...fault, notBefore: blocked.since, reprieve: fault.reprieve ?? (isRetried ? undefined : "unproven") };
  });
  const isWaiting = blocked && faults.length > 0 && now < retriedBy;
  return { faults: judged, blocked, changesAt: isWaiting ? retriedBy : undefined };
}

/** A containerSet member is given time until those that it depends on have run: they may push its image or make its Secret. */
export function afterDependencies(
  faults: Fault[],
  all: Progress[],
  template: Template | undefined,
  context: DiagnosisContext,
): Fault[] {
  const members = template?.members;
  if (!members || context.afterStart === "fail") return faults;
  // The step has failed then, and the members that follow may wait for ever.
  if (all.some((one) => Object.hasOwn(members, one.container.name) && hasEnded(one) && one.container.exitCode !== 0))
    return faults;
  const isLeft = (name: string): boolean => all.some((one) => one.container.name === name && !hasEnded(one));
  return faults.map((fault) => {
    const { container = "" } = fault;
    const isWaiting = Object.hasOwn(members, container) && members[container]?.some(isLeft);
    const cannotClear = context.causes.find(({ name }) => name === fault.cause)?.cannotClear;
    return isWaiting && isLasting(fault, context) && !cannotClear ? { ...fault, reprieve: "dependency" } : fault;
  });
}

function isLasting({ cause }: Fault, { causes }: DiagnosisContext): boolean {
  return causes.some(({ name, clearsByItself }) => name === cause && !clearsByItself);
}

/** A kubelet's clock may be wrong, so the end is dated by when it was seen. Only a single look goes by the kubelet. */
function blockedBy(ended: Progress[], { blocked, mayEstimate, now }: DiagnosisContext): Blocked {
  if (blocked?.ended === ended.length) return blocked;
  const reportedAt = Math.max(...ended.map(({ container }) => container.finishedAt ?? 0));
  return { ended: ended.length, since: mayEstimate ? Math.min(reportedAt, now) : now };
}
