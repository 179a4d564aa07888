// Plays fault schedules outside jest, in one process for each core.
//   node tests/faults/run.js 1-10000      prints the seeds that break a promise, and a total
//   node tests/faults/run.js 17           prints that seed's plan and log too
//   node tests/faults/run.js 1-50 PLAN    plays a plan, given as JSON, in place of each seed's own
import { fork } from "node:child_process";
import { once } from "node:events";
import { cpSync, mkdtempDisposableSync } from "node:fs";
import { availableParallelism, tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { build } from "esbuild";

const [range = "", planText] = process.argv.slice(2);
const [first, last = first] = range.split("-").map(Number);
if (!/^\d+(-\d+)?$/.test(range) || last < first) {
  console.error("usage: node tests/faults/run.js FIRST[-LAST] [PLAN]");
  process.exit(2);
}
const plan = planText && JSON.parse(planText);
const total = last - first + 1;
const stride = Math.min(availableParallelism(), total);
const here = (path) => fileURLToPath(new URL(path, import.meta.url));
using directory = mkdtempDisposableSync(join(tmpdir(), "stallwatch-faults-"));
const bundle = join(directory.path, "worker.mjs");
const tally = { played: 0, broken: 0, moved: 0, stopped: 0, cpu: 0 };

function note({ seed, plan, broken, cures, log, cpu }) {
  if (cpu !== undefined) return void (tally.cpu += cpu);
  tally.played++;
  tally.moved += cures.moved;
  tally.stopped += cures.stopped;
  if (log !== undefined) console.log(log);
  if (broken.length > 0) tally.broken++;
  if (broken.length > 0 || total === 1) console.log([`seed ${seed}: ${JSON.stringify(plan)}`, ...broken].join("\n  "));
}

async function work(offset) {
  const job = { first: first + offset, last, stride, plan, withLog: total === 1 };
  await once(fork(bundle, [JSON.stringify(job)]).on("message", note), "close");
}

await build({
  entryPoints: [here("worker.ts")],
  outfile: bundle,
  bundle: true,
  platform: "node",
  format: "esm",
  banner: { js: 'import { createRequire } from "node:module"; const require = createRequire(import.meta.url);' },
  logLevel: "error",
});
cpSync(here("../../sandbox/recordings"), join(directory.path, "recordings"), { recursive: true });
await Promise.all(Array.from({ length: stride }, (_, offset) => work(offset)));

const { played, broken, moved, stopped, cpu } = tally;
if (played < total) console.log(`a process ended early, and ${total - played} schedules were not played`);
console.log(`${moved} pods were moved, and ${stopped} had their sidecars stopped`);
console.log(`${broken} of ${played} schedules broke a promise (${Math.round(cpu / played)} ms of CPU each)`);
process.exitCode = broken > 0 || played < total ? 1 : 0;
