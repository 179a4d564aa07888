import { writeFile } from "node:fs/promises";
import { resolve } from "node:path";
import type { Command } from "commander";
import { StallLines } from "../inspect/tune/log.ts";
import { tunedPolicy, withAnalysis } from "../inspect/tune/policy.ts";
import { tune, type Tuning } from "../inspect/tune/tune.ts";
import { linesOf } from "../inspect/log-lines.ts";
import { messageOf } from "../../kube/api-error.ts";
import { formatDuration } from "../../core/policy/duration.ts";
import { LARGEST_POLICY } from "../../core/policy/policy-file.ts";
import { filesOf, LOGS } from "../folders.ts";
import { InputError } from "../input-error.ts";
import { addOutputFlag, type OutputFlags, print, printJson, warn } from "../output.ts";
import { addPolicyFlag, rulesFrom } from "../policy-flag.ts";
import { addNamespaceFlag } from "../step-flags.ts";
import { readsInputOnce } from "../step-source.ts";
import { nameOf, readText, textChunks } from "../text-file.ts";

interface TuneFlags extends OutputFlags {
  policy?: string;
  html?: string;
  namespace?: string;
}

/** Logs of any size are streamed, but each stall is held. */
const MOST_STALLS = 2_000_000;
const GET_LOGS = "kubectl logs -n stallwatch -l app.kubernetes.io/name=stallwatch --all-containers --tail=-1";

export function addTune(program: Command): void {
  const command = program
    .command("tune")
    .description("Suggest deadlines from the watchdog's logs, and print them as a policy file. Needs no cluster.")
    .argument(
      "[file...]",
      "logs as kubectl prints them, gzipped or not, or a folder of them; by default, standard input",
    )
    .option("--html <file>", "also write a page that plots time to recover against the deadline");
  addNamespaceFlag(command, "go by the stalls of this namespace alone");
  for (const add of [addPolicyFlag, addOutputFlag]) add(command);
  command.action(run);
}

async function run(files: string[], flags: TuneFlags): Promise<void> {
  if (files.length === 0 && process.stdin.isTTY) throw new InputError(`name a log file, or pipe in \`${GET_LOGS}\``);
  const named = files.length > 0 ? files : ["-"];
  const paths = (await filesOf(named, LOGS)).map(({ path }) => path);
  const { html, namespace } = flags;
  readsInputOnce([...paths, flags.policy]);
  if (html !== undefined && [...paths, flags.policy ?? "-"].some((path) => resolve(path) === resolve(html)))
    throw new InputError(`--html needs a file of its own, and ${html} is not one`);
  const source = flags.policy === undefined ? "" : await readText(flags.policy, LARGEST_POLICY);
  const rules = rulesFrom(source, nameOf(flags.policy ?? ""));
  const lines = await readLogs(paths, namespace);
  if (lines.stalls.length === 0) throw nothingIn(named, lines);

  const tunings = tune(lines.stalls, rules);
  const policy = tunedPolicy(source, rules, tunings);
  const warnings = [...skippedLines(lines), ...tunings.flatMap(otherDeadline)];
  const notes = [summary(lines), ...warnings.map((warning) => `Note: ${warning}.`)];
  if (html !== undefined) {
    const { tuningPage } = await import("../inspect/tune/page.ts");
    await writeFile(html, tuningPage(tunings, notes, policy)).catch((error: unknown) => {
      throw new InputError(`cannot write ${html}: ${messageOf(error)}`);
    });
  }
  warnings.forEach(warn);
  const { tuningJson, tuningLines } = await import("../inspect/tune/view.ts");
  if (flags.output === "json")
    printJson({ causes: tunings.map(tuningJson), skipped: lines.skipped, policy: `${policy}\n` });
  else print(withAnalysis(policy, [...notes, "", ...tuningLines(tunings)]));
}

async function readLogs(paths: string[], namespace: string | undefined): Promise<StallLines> {
  const lines = new StallLines(namespace);
  for (const path of paths) {
    for await (const batch of linesOf(textChunks(path))) {
      for (const line of batch) lines.read(line);
      if (lines.stalls.length > MOST_STALLS)
        throw new InputError(
          `the logs hold more than ${MOST_STALLS} stalls, which is the limit; take a shorter period`,
        );
    }
  }
  return lines;
}

function nothingIn(paths: string[], lines: StallLines): InputError {
  const where = paths.map(nameOf).join(", ");
  if (lines.elsewhere > 0)
    return new InputError(
      `found no stall of namespace ${lines.namespace} in ${where}, only ${lines.elsewhere} of others`,
    );
  const why = skippedLines(lines)[0] ?? `the watchdog writes one at level info for each stall; try \`${GET_LOGS}\``;
  return new InputError(`found no "stall ended" line to read in ${where}: ${why}`);
}

function summary({ stalls, namespace, elsewhere, skipped: { repeated } }: StallLines): string {
  const overridden = stalls.filter((stall) => stall.overridden).length;
  return [
    `Stalls ${namespace === undefined ? "" : `of namespace ${namespace} `}in the logs: ${stalls.length}.`,
    ...(elsewhere > 0 ? [`Lines of other namespaces: ${elsewhere}. A policy file applies to those too.`] : []),
    ...(overridden > 0 ? [`Left out because an annotation set their deadline: ${overridden}.`] : []),
    ...(repeated > 0 ? [`Repeated lines, counted once: ${repeated}.`] : []),
  ].join(" ");
}

function skippedLines({ skipped: { damaged, otherVersion } }: StallLines): string[] {
  return [
    ...(otherVersion > 0
      ? [`skipped ${otherVersion} line(s) in another release's format; use that release's tune`]
      : []),
    ...(damaged > 0
      ? [
          `skipped ${damaged} line(s) that were cut off or reformatted; each must be one JSON object, as \`jq -c\` writes them`,
        ]
      : []),
  ];
}

/** Output that was made from the wrong policy would undo the installed one's deadlines. */
function otherDeadline({ cause, deadline, loggedDeadline }: Tuning): string[] {
  if (deadline === undefined || loggedDeadline === undefined) return [];
  const [logged, given] = [loggedDeadline, deadline].map(formatDuration);
  return [
    `most ${cause} stalls ran under ${logged}, not ${given}; to keep the installed policy, pass it with --policy`,
  ];
}
