import type { Cause } from "./cause.ts";

/** A cause that shows in a Workflow and on no pod. It is only reported, so it takes no deadline. */
export type WaitCause = Pick<Cause, "name" | "sign" | "hint">;

export const waitCauses = [
  {
    name: "PodPostponed",
    sign: "Argo has not created the pod of a step, or the agent pod, and gives no reason that is known",
    hint: "read Argo's message; if it lasts, show it to the platform team",
  },
  {
    // Failing a waiter can give the lock to two steps at once.
    name: "WaitingForLock",
    sign: "a step or a workflow waits for a mutex or a semaphore",
    hint: "wait for the holder, or mend or stop it",
  },
  {
    // The step has no pod to stop, and a worker may claim its task at any time.
    name: "WaitingForPool",
    sign: "no worker has claimed a step whose template has a `pool`",
    hint: "read Argo's message, and check the pool's Deployment and its pods",
  },
  {
    name: "WorkflowQueued",
    sign: "the whole workflow is Pending for another reason, such as parallelism or a claim's quota",
    hint: "wait for its turn; if nothing moves, check Argo's parallelism limits and that its controller is running",
  },
  {
    name: "WorkflowIdle",
    sign: "Running, but for 10 minutes no step other than a daemon has been running, pending, suspended or backing off",
    hint: "read the workflow controller's log; look for an output of a skipped step, or daemons that use up parallelism",
  },
] as const satisfies readonly WaitCause[];

export type WaitName = (typeof waitCauses)[number]["name"];

export const waitNamed = Object.fromEntries(
  waitCauses.map((cause): [string, WaitCause] => [cause.name, cause]),
) as Record<WaitName, WaitCause>;
