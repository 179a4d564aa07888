import { copyFileSync, existsSync } from "node:fs";
import { Command, Option } from "commander";
import { issueAuthority, issueServing } from "../../certs/issue.ts";
import { messageOf } from "../../kube/api-error.ts";
import { type Result, table } from "./result.ts";
import { Rig, workerFile } from "./rig.ts";
import { churn } from "./rows/churn.ts";
import { floods } from "./rows/floods.ts";
import { creation, gated } from "./rows/in-lab.ts";
import { lateness, loop } from "./rows/lateness.ts";
import { nodes } from "./rows/nodes.ts";
import { outsized } from "./rows/outsized.ts";
import { quiet } from "./rows/quiet.ts";
import { largest, largeWorkflows, memory, startUp, waiting } from "./rows/scale.ts";
import { stamping } from "./rows/stamping.ts";
import { waits } from "./rows/waits.ts";

type Benchmark = (rig: Rig) => Promise<Result[]>;

/** One line after another. Those on one line time nothing, and so can share the machine. */
const stages: Record<string, Benchmark>[] = [
  { stamping },
  { outsized },
  { creation },
  { memory },
  { largest },
  { nodes },
  { "large-workflows": largeWorkflows },
  { gated },
  { "start-up": startUp },
  { lateness },
  { loop },
  ...Object.entries(floods).map(([name, run]) => ({ [name]: run })),
  { queued: waiting, quiet, churn, waits },
];

const flags = new Command("npm run bench --")
  .description("Measures the production bundle against its targets. See docs/performance.md.")
  .option("--json", "print the results as JSON")
  .addOption(new Option("--only <name...>", "run only these").choices([...stages.flatMap(Object.keys), "floods"]))
  .option("--flood-scale <share>", "make each flood this share of its size", Number, 1)
  .option("--full-hour", "run the hour of churn in real time")
  .option("--program <file>", "the bundle to measure", "dist/stallwatch.js")
  .parse()
  .opts<{ json?: boolean; only?: string[]; fullHour?: boolean; floodScale: number; program: string }>();

if (process.platform !== "linux") {
  console.error("The benchmarks read memory and CPU time from /proc, so they need Linux.");
  process.exit(2);
}
if (!existsSync(flags.program)) {
  console.error(`There is no bundle at ${flags.program}.`);
  process.exit(2);
}

// A copy, so that a build in the meantime changes nothing.
const program = workerFile("stallwatch");
copyFileSync(flags.program, program);
const authority = await issueAuthority(Date.now());
const identity = { ca: authority.cert, ...(await issueServing(authority, ["127.0.0.1"], Date.now())) };

for (const signal of ["SIGINT", "SIGTERM"]) process.on(signal, () => process.exit(1));

async function measure([name, run]: [string, Benchmark]): Promise<Result[]> {
  if (flags.only && !flags.only.includes(name) && !(name in floods && flags.only.includes("floods"))) return [];
  console.error(`Running ${name}...`);
  const rig = new Rig({ program, identity, fullHour: flags.fullHour ?? false, floodScale: flags.floodScale });
  const close = (): void => rig.close();
  process.once("exit", close);
  try {
    return await run(rig);
  } catch (error) {
    console.error(`Could not measure ${name}: ${messageOf(error)}`);
    process.exitCode = 1;
    return [];
  } finally {
    process.off("exit", close);
    close();
  }
}

const results: Result[] = [];
for (const stage of stages) results.push(...(await Promise.all(Object.entries(stage).map(measure))).flat());
if (flags.json) console.log(JSON.stringify({ results }, undefined, 2));
else if (results.length > 0) console.log(table(results));
