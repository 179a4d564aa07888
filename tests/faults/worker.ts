// One process of run.js: it plays every `stride`th seed, and sends each result to its parent.
import { planFor } from "./plan.ts";
import { logOf, runSchedule } from "./schedule.ts";

const { first, last, stride, plan: fixedPlan, withLog } = JSON.parse(process.argv[2]);
for (let seed = first; seed <= last; seed += stride) {
  const plan = fixedPlan ?? planFor(seed);
  const { broken, cures, rig } = await runSchedule(seed, plan);
  await new Promise((sent) => process.send({ seed, plan, broken, cures, log: withLog ? logOf(rig) : undefined }, sent));
}
const { user, system } = process.cpuUsage();
process.send({ cpu: (user + system) / 1000 }, () => process.exit(0));
