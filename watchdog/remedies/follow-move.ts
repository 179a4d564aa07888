import { awaitsPod, type FollowUp, followUp, LOOK_EVERY, LOOK_RARELY } from "../../core/decision/follow-up.ts";
import { expiryOf, isOpen, type PodMove, sickMachines, withChange } from "../../core/decision/move-note.ts";
import type { Pod } from "../../core/objects/pod.ts";
import { NEVER, type Reconciler, type Requeue } from "../../kube/work-queue.ts";
import type { MoveNotes } from "../cache/move-notes.ts";
import type { StepCache } from "../cache/step-cache.ts";
import { stepKey } from "../cache/tracked-step.ts";
import type { WorkflowReader } from "../cache/workflow-reader.ts";
import type { Context } from "../context.ts";
import { reportHealEnd, reportMoved, reportSickMachine } from "../report/heals.ts";
import { MovedStep } from "./moved-step.ts";

/** Takes each noted move to its end, whichever watchdog began it. Its key is a step. */
export class FollowMove implements Reconciler {
  readonly workers = 16;

  readonly expiry: Reconciler = {
    workers: 1,
    reconcile: async () => {
      const { clock } = this.context.client;
      await this.notes.remove((note) => expiryOf(note) <= clock.now());
      return Math.min(...[...this.notes.all()].map(expiryOf)) - clock.now();
    },
  };

  constructor(
    private readonly context: Context,
    private readonly steps: StepCache,
    private readonly notes: MoveNotes,
    private readonly reader: WorkflowReader,
  ) {}

  async reconcile(step: string): Promise<Requeue> {
    const { client } = this.context;
    const { key, note } = this.notes.ofStep(step) ?? {};
    if (!key || !note) return NEVER;
    const { namespace } = note;
    const moves = note.moves.filter(({ pod }) => stepKey({ namespace, name: pod }) === step);
    const move = moves.find((one) => isOpen(one) || one.taskResult);
    if (!move) return NEVER;
    const next = moves[moves.indexOf(move) + 1];

    // A replacement that is followed and has not started needs no read.
    const tracked = this.steps.current(step);
    const isWaiting = tracked && !tracked.state?.userCodeStarted && tracked.step.pod.phase === "Pending";
    if (isWaiting && move.progress === "moved" && !next) return LOOK_EVERY;

    const moved = new MovedStep(client, note, move);
    const pod = await moved.pod();
    let todo = followUp(move, next, pod, client.clock.now());
    if (todo.kind === "overdue") {
      const isAwaited = await this.reader.with(moved.workflow, { canWait: true }, ({ workflow }) =>
        awaitsPod(workflow, move),
      );
      if (isAwaited) return LOOK_RARELY;
      // The new pod may have come and ended since it was looked for.
      if (await moved.pod()) return 0;
      todo = { kind: "ended", result: "vanished" };
    }
    if (todo.kind === "wait") return todo.delay;
    await this.carryOut(todo, key, moved, pod);
    return 0;
  }

  private async carryOut(
    todo: Exclude<FollowUp, { kind: "wait" | "overdue" }>,
    key: string,
    moved: MovedStep,
    pod: Pod | undefined,
  ): Promise<void> {
    const { context, notes } = this;
    const { client } = context;
    const { workflow, move } = moved;
    // A move that has been noted again meanwhile is another.
    const change = (to: Partial<PodMove> | undefined): Promise<void> =>
      notes.update(key, (note) =>
        note?.moves.some(({ podUid, at }) => podUid === move.podUid && at === move.at)
          ? withChange(note, move.podUid, to)
          : note,
      );

    switch (todo.kind) {
      case "undo":
        await moved.keep(todo.pod);
        return change(undefined);
      case "moved": {
        await change({ progress: "moved" });
        reportMoved(context, workflow, move);
        const steps = sickMachines(notes.all(), client.clock.now()).get(move.machine);
        return steps === undefined ? undefined : reportSickMachine(context, move.machine, steps);
      }
      case "ended":
        await change({ progress: todo.result });
        return reportHealEnd(
          context,
          pod ?? { namespace: workflow.namespace, name: move.pod, uid: "" },
          workflow,
          "move",
          todo.result,
        );
      case "note-reopening":
        // So that whoever comes after a crash seals it again. That can take seconds, so the pod is then read afresh.
        return change({ taskResult: "reopening" });
      case "reopen":
        await moved.reopen();
        return change({ taskResult: { reopened: Math.floor(client.clock.now()) } });
      case "seal":
        await moved.seal();
        return change({ taskResult: undefined });
      case "leave":
        return change({ taskResult: undefined });
    }
  }
}
