import type { Command } from "commander";
import { Replay } from "../inspect/replay.ts";
import type { Report } from "../inspect/report.ts";
import { filesOf, RECORDINGS } from "../folders.ts";
import { InputError } from "../input-error.ts";
import { addOutputFlag, type OutputFlags, printReports } from "../output.ts";
import { addPolicyFlag } from "../policy-flag.ts";
import { readRecording } from "../recording-file.ts";
import { addScopeFlags, addTimeFlag, selectionOf } from "../step-flags.ts";
import { givenPolicy, readsInputOnce, type SourceFlags } from "../step-source.ts";

export function addReplay(program: Command): void {
  const command = program
    .command("replay")
    .description("Run a recording against any policy, and show which steps would have been healed or failed.")
    .argument("[file]", "a recording, gzipped or not, or a folder of them; - is standard input")
    .option("-f, --filename <file>", "the same, as a flag");
  addTimeFlag(command, "stop at this time, and not at the recording's end");
  for (const add of [addPolicyFlag, addOutputFlag, addScopeFlags]) add(command);
  command.action(replay);
}

async function replay(
  file: string | undefined,
  flags: Omit<SourceFlags, "filename"> & OutputFlags & { filename?: string },
): Promise<void> {
  const [path, another] = [file, flags.filename].filter((given) => given !== undefined);
  if (path === undefined || another !== undefined) throw new InputError("name one recording: stallwatch replay FILE");
  readsInputOnce([path, flags.policy]);
  const { rules } = await givenPolicy(flags.policy);
  const reports: Report[][] = [];
  // A folder's recordings may be of different clusters or overlap in time, so each is run on its own.
  for (const recording of await filesOf([path], RECORDINGS)) {
    const run = new Replay({ rules, until: flags.at, selection: selectionOf(undefined, flags) });
    await readRecording(recording.path, (change) => run.feed(change));
    reports.push(run.finish());
  }
  await printReports(reports.flat(), flags);
}
