import { type Diagnosis, type Fault, isPullStage, stages } from "../diagnosis/fault.ts";
import type { Cause } from "../policy/cause.ts";
import type { StallClock } from "./clocks.ts";

/** Events expire after an hour, and a restart loses the watchdog's copies. The clocks still know what those said. */
export function withRemembered(diagnosis: Diagnosis, clocks: readonly StallClock[], causes: readonly Cause[]): Fault[] {
  return diagnosis.faults.flatMap((shown) => {
    const { asOf } = shown;
    const fault = withSlowness(shown, clocks);
    if (asOf === undefined) return [fault];
    const newer = clocks.filter((clock) => clock.running && clock.seenAt > asOf && !diagnosis.passed(clock.stage));
    return fault.cause === "NoProgress" ? behindSilence(fault, newer, causes) : behindVagueError(fault, newer);
  });
}

/** Where the Events no longer say whether an error is slow work, it stays what it was. */
function withSlowness(fault: Fault, clocks: readonly StallClock[]): Fault {
  const isSlowStill =
    fault.slow === undefined &&
    clocks.some(({ slow, running, cause, stage }) => slow && running && cause === fault.cause && stage === fault.stage);
  return isSlowStill ? { ...fault, slow: true } : fault;
}

/** A time-out or a back-off shows that the error which was last proved at its stage goes on. */
function behindVagueError(fault: Fault, clocks: StallClock[]): Fault[] {
  const proved = clocks.filter(({ stage, doubted }) => stage === fault.stage && !doubted);
  if (proved.length === 0) return [fault];
  return proved.map(({ cause, evidence, subject, seenAt, slow }) => {
    const isSame = cause === fault.cause && Boolean(slow) === Boolean(fault.slow);
    const undated = isSame ? {} : { subject, began: undefined, interruptedAt: undefined, estimate: undefined };
    // A time-out that may be slow work proves no other error.
    const strength = fault.slow && !isSame ? "unconfirmed" : fault.strength;
    return { ...fault, cause, evidence, slow, strength, asOf: seenAt, ...undated };
  });
}

/** Work that only Events show goes on in silence. An error that only they showed is kept, and can fail nothing. */
function behindSilence(silence: Fault, clocks: StallClock[], causes: readonly Cause[]): Fault[] {
  const hidden = clocks
    .filter(({ stage }) => stage === stages.volumes || stage === stages.sandbox || isPullStage(stage))
    .map(({ cause, stage, evidence, subject, seenAt, slow, doubted }): Fault => {
      const isWork = causes.find(({ name }) => name === cause)?.normalAtFirst;
      const strength = isWork ? undefined : doubted === "lapsed" ? doubted : "unconfirmed";
      return { cause, stage, evidence, subject, slow, strength, reprieve: silence.reprieve, asOf: seenAt };
    });
  const [error] = hidden;
  if (!error || hidden.some(({ strength }) => !strength)) return error ? hidden : [silence];
  const evidence = `${silence.evidence}; the last error, which has not been seen again, was: ${error.evidence}`;
  const notBefore = Math.max(silence.notBefore ?? 0, ...hidden.map(({ asOf = 0 }) => asOf));
  return [...hidden, { ...silence, evidence, notBefore, relatedCauses: hidden.map(({ cause }) => cause) }];
}
