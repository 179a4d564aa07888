import { Command } from "commander";
import manifest from "../package.json" with { type: "json" };
import { addExplain } from "./commands/explain.ts";
import { addHistory } from "./commands/history.ts";
import { addLint } from "./commands/lint.ts";
import { addPolicy } from "./commands/policy.ts";
import { addRecord } from "./commands/record.ts";
import { addReplay } from "./commands/replay.ts";
import { addDrain } from "./commands/drain.ts";
import { addPause } from "./commands/pause.ts";
import { addDemo } from "./commands/demo.ts";
import { addStatus } from "./commands/status.ts";
import { addTune } from "./commands/tune.ts";
import { addServe } from "./commands/serve.ts";
import { addDoctor } from "./commands/doctor.ts";

export function buildProgram(): Command {
  const program = new Command("stallwatch")
    .description("Fails Argo Workflows steps whose pods cannot start, so that retryStrategy fires.")
    .version(manifest.version)
    .exitOverride();
  addServe(program);
  addDemo(program);
  addDoctor(program);
  addExplain(program);
  addStatus(program);
  addHistory(program);
  addTune(program);
  addLint(program);
  addPolicy(program);
  addRecord(program);
  addReplay(program);
  addPause(program);
  addDrain(program);
  return program;
}
