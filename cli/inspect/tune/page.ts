import { plainText, shorten } from "../../../core/json/plain-text.ts";
import { duration, formatDuration, SECOND } from "../../../core/policy/duration.ts";
import { columns, suggestion } from "./view.ts";
import { tally, type Tuning } from "./tune.ts";

const [WIDTH, LEFT, RIGHT] = [880, 96, 850];
/** Heights in a plot: the curve from all to none, the two rows of single stalls, and the axis. */
const [TOP, BASE, RECOVERED, OTHERS, AXIS] = [44, 184, 204, 222, 250];
const TICKS = "1s 10s 1m 5m 15m 1h 6h 1d 7d 30d".split(" ").map(duration);

const STYLE = `
:root { color-scheme: light dark; --ink: #1c2128; --faint: #656d76; --rule: #d8dee4; --good: #0969da; --bad: #cf222e; --new: #1a7f37 }
@media (prefers-color-scheme: dark) { :root { --ink: #e6edf3; --faint: #9198a1; --rule: #3d444d; --good: #58a6ff; --bad: #ff7b72; --new: #56d364 } }
body { font: 15px/1.5 system-ui, sans-serif; color: var(--ink); max-width: ${WIDTH}px; margin: 2rem auto; padding: 0 1rem; overflow-wrap: break-word }
h2 { margin: 2rem 0 0; font-size: 1.15rem } p { margin: .3rem 0 } a { color: var(--good) } .faint { color: var(--faint); font-size: .9em }
.wide, pre { overflow-x: auto } pre { border: 1px solid var(--rule); padding: 1rem }
table { border-collapse: collapse; width: 100%; margin: 1rem 0; white-space: nowrap }
th, td { padding: .3rem .5rem; border-bottom: 1px solid var(--rule); text-align: right } tr > :first-child { text-align: left }
svg { width: 100%; font-size: 12px } text { fill: var(--faint) } path { fill: none; stroke: currentColor; stroke-linecap: round }
.grid { color: var(--rule) } .curve { color: var(--good); stroke-width: 2 }
.recovered { color: var(--good); stroke-width: 6 } .killed { color: var(--bad); stroke-width: 6 } .others { color: var(--faint); stroke-width: 6 }
.deadline { color: var(--bad) } .suggested { color: var(--new) } .suggested path { stroke-dasharray: 5 4 }
.deadline text, .suggested text { fill: currentColor; font-weight: 600 }`;

/** One page that needs no other file and runs no script. */
export function tuningPage(tunings: readonly Tuning[], notes: readonly string[], policy: string): string {
  const row = (tuning: Tuning): string => {
    const [name = "", ...cells] = columns.map((column) => escaped(column.cell(tuning)));
    return `<tr><td><a href="#${name}">${name}</a><td>${cells.join("<td>")}`;
  };
  return `<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>stallwatch: time to recover</title>
<style>${STYLE}</style>
<h1>Time to recover, against the deadline</h1>
${notes.map((note) => `<p>${escaped(note)}`).join("\n")}
<div class="wide"><table>
<tr><th>${columns.map(({ title }) => title).join("<th>")}
${tunings.map(row).join("\n")}
</table></div>
${columns.flatMap(({ title, meaning }) => (meaning ? [`<p class="faint"><b>${title}</b>: ${meaning}.`] : [])).join("\n")}
<p class="faint">Each curve is the estimated share of stalls that have cleared by then (Kaplan-Meier). Dots are single
stalls, red where one recovered after the deadline. Time is on a logarithmic scale.
${tunings.map(section).join("\n")}
<h2>The policy file</h2>
<pre>${policy.split("\n").map(markupAsText).join("\n")}</pre>
`;
}

function section(tuning: Tuning): string {
  const { cause, advice, stalls } = tuning;
  const subjects = tally(stalls.map(({ subject }) => subject))
    .slice(0, 3)
    .map(([subject, count]) => `${shorten(plainText(subject), 120)} (${count})`);
  return `<h2 id="${escaped(cause)}">${escaped(cause)}: ${suggestion(tuning)}</h2>
<p>${escaped(advice.reason.charAt(0).toUpperCase() + advice.reason.slice(1))}.
${subjects.length > 0 ? `<p class="faint">Mostly ${escaped(subjects.join(", "))}` : ""}
${plot(tuning)}`;
}

function plot({ cause, stalls, curve, deadline = Infinity, advice }: Tuning): string {
  const longest = stalls.reduce((most, { lasted }) => Math.max(most, lasted), 0);
  const end = 1.5 * Math.max(60 * SECOND, ...[longest, deadline, advice.deadline ?? 0].filter(Number.isFinite));
  const x = (at: number): number =>
    Math.round(LEFT + ((RIGHT - LEFT) * Math.log(Math.max(at / SECOND, 1))) / Math.log(end / SECOND));
  const y = (share: number): number => Math.round(BASE - share * (BASE - TOP));
  const label = (left: number, top: number, anchor: string, words: string): string =>
    `<text x="${left}" y="${top + 4}" text-anchor="${anchor}">${words}</text>`;
  // Marks that fall on one pixel are drawn once, so the page stays small however long the log.
  const path = (kind: string, moves: string[]): string => `<path class="${kind}" d="${[...new Set(moves)].join("")}"/>`;
  const dots = (kind: string, top: number, shown: typeof stalls): string =>
    path(
      kind,
      shown.map(({ lasted }) => `M${x(lasted)} ${top}h0`),
    );
  const marker = (kind: string, at: number | undefined, top: number): string =>
    at === undefined || at === Infinity
      ? ""
      : `<g class="${kind}"><path d="M${x(at)} ${top + 9}V${OTHERS + 10}"/>${label(x(at), top, x(at) > RIGHT - 40 ? "end" : "middle", `${kind} ${formatDuration(at)}`)}</g>`;

  const ticks = TICKS.filter((tick) => tick <= end);
  const shares = [0, 0.5, 1];
  const recovered = stalls.filter((stall) => stall.end === "recovered");
  return [
    `<svg viewBox="0 0 ${WIDTH} ${AXIS + 10}" role="img" aria-label="Share of ${escaped(cause)} stalls that have cleared, by time">`,
    path("grid", [
      ...ticks.map((tick) => `M${x(tick)} ${TOP}V${OTHERS + 10}`),
      ...shares.map((share) => `M${LEFT} ${y(share)}H${RIGHT}`),
    ]),
    ...ticks.map((tick) => label(x(tick), AXIS - 4, "middle", formatDuration(tick))),
    ...shares.map((share) => label(LEFT - 10, y(share), "end", `${share * 100}%`)),
    label(LEFT - 10, RECOVERED, "end", "recovered"),
    label(LEFT - 10, OTHERS, "end", "did not"),
    path("curve", [`M${LEFT} ${BASE}`, ...curve.map(({ at, share }) => `H${x(at)}V${y(share)}`), `H${x(longest)}`]),
    dots(
      "recovered",
      RECOVERED,
      recovered.filter(({ lasted }) => lasted <= deadline),
    ),
    dots(
      "killed",
      RECOVERED,
      recovered.filter(({ lasted }) => lasted > deadline),
    ),
    dots(
      "others",
      OTHERS,
      stalls.filter((stall) => stall.end !== "recovered"),
    ),
    marker("deadline", deadline, 28),
    marker("suggested", advice.deadline, 10),
    "</svg>",
  ].join("\n");
}

function escaped(text: string): string {
  return markupAsText(plainText(text));
}

function markupAsText(text: string): string {
  return text.replace(/[&<>"']/g, (character) => `&#${character.charCodeAt(0)};`);
}
