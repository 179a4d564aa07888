import type { Rules } from "../core/policy/rules.ts";
import type { ArgoActivity } from "./cache/argo-activity.ts";
import type { Controls } from "./cache/controls.ts";
import type { Coverage } from "./cache/coverage.ts";
import type { LivePods } from "./cache/live-pods.ts";
import type { MarkedPods } from "./cache/marked-pods.ts";
import type { StepCache } from "./cache/step-cache.ts";
import type { StepJudge } from "./cache/step-judge.ts";
import { WaitJudge } from "./cache/wait-judge.ts";
import { WorkflowIndex } from "./cache/workflow-index.ts";
import type { WorkflowReader } from "./cache/workflow-reader.ts";
import type { Context } from "./context.ts";
import { MissingPods } from "./missing-pods.ts";
import { FailPodless } from "./remedies/fail-podless.ts";
import { LatePods } from "./remedies/late-pods.ts";
import { WaitNotices } from "./report/wait-notices.ts";
import { Survey } from "./survey.ts";
import { Waits } from "./waits.ts";

export interface PodlessParts {
  rules: () => Rules;
  controls: Controls;
  coverage: Coverage;
  steps: StepCache;
  judge: StepJudge;
  live: LivePods;
  marked: MarkedPods;
  argo: ArgoActivity;
  reader: WorkflowReader;
  isWatched: (namespace: string) => boolean;
  caughtUpIn: (namespace: string) => number;
  onMessage: (key: string) => void;
}

export interface Podless {
  index: WorkflowIndex;
  survey: Survey;
  waits: Waits;
  missingPods: MissingPods;
  failPodless: FailPodless;
  latePods: LatePods;
}

/** Wires the part of the controller that follows what no pod shows. */
export function wirePodless(context: Context, parts: PodlessParts): Podless {
  const { controls, coverage, steps } = parts;
  const index = new WorkflowIndex();
  const missingPods = new MissingPods(context, {
    ...parts,
    isFollowed: (namespace) => controls.modeOf(namespace) !== "off",
    onChange: (key) => waits.invalidate(key),
  });
  const judge = new WaitJudge(context, {
    ...parts,
    index,
    isAbandoned: (key, node) => missingPods.isAbandoned(key, node),
  });
  const notices = new WaitNotices(context, steps, index);
  const knowsPods = (namespace: string): boolean => coverage.gapIn(namespace) === undefined;
  const waits: Waits = new Waits(context, { ...parts, index, judge, notices, missingPods, knowsPods });
  const latePods = new LatePods(context, { ...parts, bars: controls.bars });
  return {
    index,
    survey: new Survey(context, { ...parts, index, onMarks: (key) => latePods.resume(key) }),
    waits,
    missingPods,
    failPodless: new FailPodless(context, { ...parts, judge, latePods }),
    latePods,
  };
}
