import type { Container } from "../objects/pod.ts";
import { MINUTE } from "../policy/duration.ts";
import { describeExit } from "./containers.ts";
import { type Diagnosis, type DiagnosisContext, type Fault, stages } from "./fault.ts";
import { eventsOf, firstSeen } from "./history.ts";
import type { Step } from "./step.ts";

/** An agent that ran for this long was doing its work, whatever ended it. */
const GOOD_RUN = MINUTE;
/** Twice the time between a throttled kubelet's Events. An agent that has run since then has stopped crashing. */
const SETTLED = 10 * MINUTE;
/** One clock for all its containers. */
const STAGE = stages.start("agent");

/** Unlike a step's, an agent pod's containers are restarted. Before that, it is diagnosed like any other. */
export function withAgentCrashes(step: Step, usual: Diagnosis, { now, causes }: DiagnosisContext): Diagnosis {
  const { pod } = step;
  const events = eventsOf(pod, step.events);
  const backOff = events.find(({ reason, message }) => reason === "BackOff" && /restarting/i.test(message));
  const settlesAt = backOff ? Math.max(...events.map(({ lastAt }) => lastAt)) + SETTLED : 0;
  const crashing = pod.containers.filter(
    (container) => hasCrashed(container) && (container.state !== "running" || now < settlesAt),
  );
  const isUp = (name: string): boolean => pod.containers.some((one) => one.name === name && one.state === "running");
  const culprit = crashing.find(({ name }) => !isUp(name)) ?? crashing[0];
  // What the usual diagnosis says of ended containers supposes that they stay ended.
  const others = usual.faults.filter(
    ({ stage, container = "" }) => stage !== stages.running && stage !== stages.start(container),
  );
  const passed = (stage: string): boolean => (stage === STAGE ? !culprit && isUp("main") : usual.passed(stage));
  const isNamed = causes.some(({ name, custom }) => name === "AgentCrashLoop" && !custom);
  if (!culprit || !isNamed) return { ...usual, faults: others, passed };

  const last = culprit.state === "terminated" ? culprit : culprit.lastExit;
  // The agent is Argo's own program, and its last words say what it lacks.
  const lastWords = culprit.name === "main" && last?.reason === "Error" && last.message ? `: ${last.message}` : "";
  const fault: Fault = {
    cause: "AgentCrashLoop",
    stage: STAGE,
    container: culprit.name,
    evidence: describeExit(culprit) + lastWords,
    // The Event may date from an earlier bout, with good work between.
    estimate: backOff ? firstSeen(backOff) : pod.acknowledgedAt,
    reprieve: isUp(culprit.name) ? "trying" : isUp("main") ? "user-code" : undefined,
  };
  const changesAt = Math.min(usual.changesAt ?? Infinity, now < settlesAt ? settlesAt : Infinity);
  return { ...usual, faults: [fault, ...others], passed, changesAt };
}

/** Its last run was short, and ended badly. */
function hasCrashed({ state, exitCode, startedAt = NaN, finishedAt = NaN, lastExit }: Container): boolean {
  const last = state === "terminated" ? { exitCode, ranFor: finishedAt - startedAt } : lastExit;
  return last !== undefined && (last.exitCode ?? 0) !== 0 && !((last.ranFor ?? 0) >= GOOD_RUN);
}
