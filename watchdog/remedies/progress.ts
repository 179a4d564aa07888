import { type Failures, isGivenUp, withFailure } from "../../core/argo/give-up.ts";
import type { Enforcement, Move } from "../../core/argo/protocol.ts";
import type { KubeClient } from "../../kube/client.ts";
import type { MarkedPod } from "../cache/marked-pods.ts";

/** A move, or a read that moves depend on. */
export type Task = Move["kind"] | "readWorkflow" | "readPod";

/** What this process has done and seen of one enforcement. After a crash it is done or seen again. Times are by the local clock. */
export class Progress {
  /** What it waited for at the end of the last pass. */
  last: Move | undefined;
  /** Argo's activity when the node was first seen finished. Undefined while the node is unfinished. */
  baseline: number | undefined;
  /** Argo has written the Workflow since, and kept the node finished. */
  accepted = false;
  /** `resumed` until the step has been seen unfinished: an earlier process may have reported it. */
  report: "resumed" | "owed" | "made" = "resumed";
  mayBeSealed = true;
  private sealedAt: number | undefined;
  private statusSetAt: number | undefined;
  private deleted = false;
  private readonly failures = new Map<Task, Failures>();

  constructor(private readonly client: KubeClient) {}

  /** As the protocol takes it, in the cluster's time. */
  enforcementOf({ pod, mark, template, gone }: MarkedPod): Enforcement {
    const offset = this.client.clock.now() - this.now();
    const { accepted, deleted, mayBeSealed, sealedAt, statusSetAt } = this;
    const refused = [...this.failures.keys()].flatMap((task) =>
      task !== "readWorkflow" && task !== "readPod" && this.hasGivenUp(task) ? task : [],
    );
    return {
      pod,
      mark,
      template,
      gone,
      accepted,
      deleted,
      mayBeSealed,
      refused,
      sealedAt: sealedAt && sealedAt + offset,
      statusSetAt: statusSetAt && statusSetAt + offset,
    };
  }

  noteMade(kind: Move["kind"]): void {
    if (kind === "seal" || kind === "unseal") this.sealedAt = kind === "seal" ? this.now() : undefined;
    if (kind === "unseal") this.mayBeSealed = false;
    if (kind === "setStatus") this.statusSetAt = this.now();
    if (kind === "adopt" || kind === "handOver") this.statusSetAt = undefined;
    if (kind === "adopt" || kind === "delete") this.deleted = kind === "delete";
  }

  noteSuccess(task: Task): void {
    this.failures.delete(task);
  }

  /** Returns whether it is worth reporting: the first refusal, or any other error once it has lasted. */
  noteFailure(task: Task, isRefusal: boolean): boolean {
    const known = this.failures.get(task);
    const wasGivenUp = known !== undefined && isGivenUp(task, known, known.last);
    this.failures.set(task, withFailure(known, this.now(), isRefusal));
    return !known?.refusals && !wasGivenUp && (isRefusal || this.hasGivenUp(task));
  }

  hasGivenUp(task: Task): boolean {
    const failures = this.failures.get(task);
    return failures !== undefined && isGivenUp(task, failures, this.now());
  }

  private now(): number {
    return this.client.localClock.now();
  }
}
