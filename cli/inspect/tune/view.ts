import type { Json } from "../../../core/json/fields.ts";
import { formatDuration, formatRoughly, SECOND } from "../../../core/policy/duration.ts";
import { table } from "../terminal.ts";
import { recoveredBy } from "./curve.ts";
import type { EndedStall } from "./log.ts";
import type { Tuning } from "./tune.ts";

const ended = ({ stalls }: Tuning, how: EndedStall["end"]): number => stalls.filter(({ end }) => end === how).length;
const roughly = (span: number | undefined): string => (span === undefined ? "-" : formatRoughly(span));

export function suggestion({ advice: { verdict, deadline } }: Tuning): string {
  return deadline !== undefined ? formatDuration(deadline) : verdict === "keep" ? "keep" : "too few to say";
}

/** The table, for the terminal and the page alike. */
export const columns: { title: string; meaning?: string; cell(tuning: Tuning): string }[] = [
  { title: "Cause", cell: ({ cause }) => cause },
  { title: "Stalls", cell: ({ stalls }) => String(stalls.length) },
  { title: "Recovered", cell: (tuning) => String(ended(tuning, "recovered")) },
  {
    title: "Median",
    meaning: "time to recover, allowing for stalls that were healed, were failed or vanished first",
    cell: ({ curve }) => roughly(recoveredBy(curve, 0.5)),
  },
  { title: "Slowest", cell: ({ curve }) => roughly(curve.at(-1)?.at) },
  { title: "Deadline", cell: ({ deadline }) => (deadline === undefined ? "-" : formatDuration(deadline)) },
  {
    title: "Killed",
    meaning: "stalls that recovered after the deadline, and that enforcing it could have killed",
    cell: ({ killed }) => String(killed),
  },
  {
    title: "Saved",
    meaning: "waiting past the deadline, by stalls that never recovered, that enforcing it would have saved",
    cell: ({ saved }) => roughly(saved),
  },
  { title: "Suggested", cell: suggestion },
];

export function tuningLines(tunings: readonly Tuning[]): string[] {
  return [
    ...table([
      columns.map(({ title }) => title.toUpperCase()),
      ...tunings.map((tuning) => columns.map((column) => column.cell(tuning))),
    ]),
    "",
    ...columns.flatMap(({ title, meaning }) => (meaning ? [`${title.toUpperCase()}: ${meaning}.`] : [])),
    "",
    ...tunings.map(({ cause, advice }) => `${cause}: ${advice.reason}.`),
  ];
}

/** One entry of `-o json`. Its fields are public interface. */
export function tuningJson(tuning: Tuning): Json {
  const { cause, stalls, curve, deadline, killed, saved, advice } = tuning;
  const seconds = (span: number | undefined): number | null => (span === undefined ? null : span / SECOND);
  const written = (span: number | undefined): string | null => (span === undefined ? null : formatDuration(span));
  return {
    cause,
    stalls: stalls.length,
    recovered: ended(tuning, "recovered"),
    healed: ended(tuning, "healed"),
    failed: ended(tuning, "failed"),
    wouldHaveFailed: ended(tuning, "would-have-failed"),
    vanished: ended(tuning, "vanished"),
    medianSeconds: seconds(recoveredBy(curve, 0.5)),
    slowestSeconds: seconds(curve.at(-1)?.at),
    deadline: written(deadline),
    killed,
    savedSeconds: seconds(saved),
    verdict: advice.verdict,
    suggested: written(advice.deadline),
    reason: advice.reason,
  };
}
