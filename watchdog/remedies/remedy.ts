import type { Workflow } from "../../core/argo/workflow.ts";
import type { MoveFacts } from "../../core/decision/cure-holds.ts";
import type { RemedyName } from "../../core/decision/holds.ts";
import type { Judgement } from "../../core/decision/judge.ts";
import type { Step } from "../../core/diagnosis/step.ts";
import type { Json } from "../../core/json/fields.ts";
import type { Permission } from "../../kube/permission.ts";
import type { TrackedStep } from "../cache/tracked-step.ts";

/** A step that has been judged from live reads, with no hold on it. */
export interface Decision {
  tracked: TrackedStep;
  step: Step;
  workflow: Workflow;
  judgement: Judgement;
  /** As the API server gave it, for a remedy that asks for that. */
  rawPod: Json | undefined;
  /** How often the API server has refused this remedy for this step. */
  refusals: number;
}

/** A reason not to act that has lasted. */
export interface Obstacle {
  reason: string;
  /** It is an error or a want of means, and no fact about the step. */
  isBlocked: boolean;
}

/** One way of getting a step going. `Commit` decides whether; the remedy knows how. */
export interface Remedy<Begun = never> {
  readonly name: RemedyName;
  readonly permissions: Permission[];
  isDue(tracked: TrackedStep): boolean;
  /** For a remedy that needs more of the pod than the cache keeps. It is called before the live reads. */
  lookUp?(tracked: TrackedStep, rawPod: Json, workflow: Workflow): Promise<MoveFacts | undefined>;
  /** Its first write holds only at the resourceVersion that was judged. A number asks to be judged again so much later. */
  begin(decision: Decision): Promise<Begun | number | undefined>;
  observe(decision: Decision): void;
  report(tracked: TrackedStep, obstacle: Obstacle): void;
}
