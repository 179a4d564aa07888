// One seeded run: a few workflows, a storm of faults, then calm. The same seed gives the same run.
import { writePause } from "../../core/decision/pause.ts";
import { sleep } from "../../sandbox/clock.ts";
import type { Transport } from "../../sandbox/transport.ts";
import { MINUTE, openRig, type Rig, type Run, SECOND } from "../support/rig.ts";
import { hasRun, isMark } from "../support/scene.ts";
import { appointCureReferee } from "./cure-referee.ts";
import { stageCures } from "./cure-stage.ts";
import { eitherWay, isLease, unreliable } from "./network.ts";
import { type Plan, planFor } from "./plan.ts";
import { stagePodless } from "./podless.ts";
import { type Random, seeded } from "./random.ts";
import { appointReferee, IN_FLIGHT } from "./referee.ts";
import { beginSpells } from "./spells.ts";
import { DEADLINE, policyWith, workloads } from "./workloads.ts";

const NAMESPACE = "team";
const STORM = 3 * MINUTE;
/** Two attempts, each with its settling, grace and give-up time, after the longest spell. Only a hang reaches it. */
const LIMIT = 40 * MINUTE;
/** The simulated kubelet tries a container's configuration at least every 15 s, and a request times out after 15. */
const KUBELET_RETRY = 14_900;
const NOTE_LIFE = 120 * MINUTE;
const WEBHOOK_DOWN = "with the webhook down";
/** These can outlast the storm, and put a failure off by minutes. */
const DELAYING = ["an API outage", "a shifted Date header"];

/** Returns the promises that were broken. */
export async function runSchedule(seed: number, plan = planFor(seed)) {
  const random = seeded(~seed);
  const realRandom = Math.random;
  Math.random = random.next; // The watchdog's jitter.
  try {
    return await play(random, plan);
  } finally {
    Math.random = realRandom;
  }
}

async function play(random: Random, plan: Plan) {
  const argo = {
    requeueDelay: random.pick([SECOND, 10 * SECOND]),
    maxWorkflowSize: random.pick([1, 2 ** 20, 2 ** 20]),
    statusFinalizer: plan.finalizer ?? false,
  };
  const rig = openRig(policyWith(DEADLINE), { argo });
  const { clock } = rig;
  const calmAt = clock.now() + STORM;
  const has = (fault: string) => clock.now() < calmAt && plan.faults.includes(fault);
  const rules = { deadline: DEADLINE, barred: new Set<string>() };
  const referee = appointReferee(rig, (name, age) => {
    const { story, deadline = rules.deadline } = workloads[name];
    if (story) return "though it was healthy, queued or recovering in time";
    if (age < deadline) return `after ${age} ms, before its deadline`;
    return [...rules.barred].find((bar) => bar !== WEBHOOK_DOWN);
  });
  const cureReferee = appointCureReferee(rig, {
    bar: (deed) => [...rules.barred].find((bar) => bar !== WEBHOOK_DOWN || deed === "moved"),
    isPunctual: !plan.watchDown && !plan.lastingError && !plan.faults.some((fault) => DELAYING.includes(fault)),
  });
  const spells = beginSpells(rig, random, plan);
  const scripts = new Map(plan.workloads.map((name) => [name, workloads[name].story?.(random, spells.times)]));
  rig.sandbox.kubelet.scriptFor = ({ metadata }) => scripts.get(metadata.ownerReferences[0].name);

  rig.setMode(NAMESPACE, "enforce");
  const { webhook, mending } = await stageCures(rig, random, plan);
  const raising = stagePodless(rig, NAMESPACE, random, plan.workloads);
  const runs = plan.workloads.map((name) =>
    rig.submit(NAMESPACE, name, workloads[name].spec, { labels: workloads[name].labels }),
  );
  const createSecret = (name: string) => rig.store.put("secrets", { metadata: { namespace: NAMESPACE, name } });
  for (const { name } of runs) {
    const { secret } = workloads[name];
    if (Array.isArray(secret)) clock.after(random.between(...secret), () => createSecret(name));
  }
  const recovering =
    (server: Transport): Transport =>
    async (request) => {
      const run = runs.find(
        ({ name }) => workloads[name].secret === "as it is marked" && request.path.includes(`/pods/${name}-`),
      );
      if (!run || !isMark(request)) return server(request);
      createSecret(run.name);
      await sleep(clock, KUBELET_RETRY + 2 * SECOND);
      // Like a real server, it carries out a request whose sender has given up.
      return server({ ...request, signal: new AbortController().signal });
    };

  const processes = [];
  let isRetired = false;
  function keepWatchdogRunning(skew: number) {
    if (isRetired) return;
    let isDead = false;
    const crash = () => {
      if (isDead) return;
      isDead = true;
      watchdog.kill();
      clock.after(random.between(0, 30 * SECOND), () => keepWatchdogRunning(skew));
    };
    const tampered = (server) => plan.tamper?.(server, crash) ?? server;
    const through = (server) => {
      const steady = tampered(
        raising(recovering(mending(spells.through(cureReferee.auditing(referee.auditing(server)))))),
      );
      const stormy = unreliable(steady, { rig, random, has, crash });
      // A new term could not tell that the Date header has shifted.
      return (request) =>
        (plan.faults.includes("a shifted Date header") && isLease(request) ? steady : stormy)(request);
    };
    const watchdog = rig.startWatchdog({ skew, lease: plan.lease, through });
    processes.push(watchdog);
    void watchdog.started.then((started) => started && spells.onStarted());
    void watchdog.exited.then(crash);
  }
  // With a Lease, the second is a replica that stands by.
  for (let leaders = has("two leaders") ? 2 : 1; leaders > 0; leaders--) {
    keepWatchdogRunning(has("a skewed clock") ? eitherWay(random, 10 * SECOND, 60 * MINUTE) : 0);
  }
  disturb(rig, runs, random, has, { rules, clusterTime: spells.clusterTime, webhook });
  // No real watch loses an event without breaking, and a break is what makes a client list again.
  if (has("dropped watch events")) clock.after(STORM + 30 * SECOND, () => relistEverything(rig));

  // A pause that is written in the minute before the watchdog follows a shift can last that much longer.
  const limit =
    LIMIT + (plan.faults.includes("a shifted Date header") && plan.faults.includes("a pause") ? 60 * MINUTE : 0);
  for (const end = clock.now() + limit; clock.now() < end && !referee.isOver(runs);) await clock.advance(10 * SECOND);
  // Long enough for a kubelet to pick up a Secret, and run a pod that was not properly stopped.
  await clock.advance(150 * SECOND);
  const expected = runs.map((run) => {
    const { endings, fallbackEndings } = workloads[run.name];
    return { run, endings, fallbackEndings: spells.mayForceFallback ? fallbackEndings : [] };
  });
  const broken = referee.verdict(expected);

  if (cureReferee.hasNotes()) {
    // Hours of renewing a Lease would cost more than the rest of the run, so a new process finds the notes expired.
    isRetired = true;
    for (const watchdog of processes) watchdog.kill();
    webhook.stop();
    // A note is dated by the Date header.
    await clock.advance(NOTE_LIFE + Math.max(spells.clusterTime() - clock.now(), 0));
    rig.startWatchdog({ through: (server) => plan.tamper?.(server, () => {}) ?? server });
    await clock.advance(MINUTE);
  }
  return { broken: [...broken, ...cureReferee.verdict(runs)], cures: cureReferee.cures, rig };
}

/** What the watchdog logged and wrote, in order. */
export function logOf(rig: Rig): string {
  const lines = [...rig.logs, ...rig.writes().filter((request) => !isLease(request))].sort((a, b) => a.at - b.at);
  return lines
    .map(({ at, ...line }) => `${new Date(at).toISOString().slice(14, 23)} ${JSON.stringify(line)}`)
    .join("\n");
}

function relistEverything({ store, sandbox }: Rig) {
  store.put("secrets", { metadata: { namespace: NAMESPACE, name: "later-than-every-watch" } });
  sandbox.api.compact();
  sandbox.api.resetWatches();
}

function disturb(
  rig: Rig,
  runs: Run[],
  random: Random,
  has: (fault: string) => boolean,
  { rules, clusterTime, webhook },
) {
  const { clock, sandbox } = rig;
  const sometime = (work: () => unknown) => clock.after(random.between(0, STORM / 2), work);
  const forAWhile = (bar: string | undefined, begin: () => unknown, end: () => unknown) =>
    sometime(() => {
      const lasts = random.between(5 * SECOND, 90 * SECOND);
      begin();
      if (bar && lasts > IN_FLIGHT) clock.after(IN_FLIGHT, () => rules.barred.add(bar));
      clock.after(lasts, () => {
        rules.barred.delete(bar);
        end();
      });
    });

  if (has("observe for a while"))
    forAWhile(
      "in observe mode",
      () => rig.setMode(NAMESPACE, "observe"),
      () => rig.setMode(NAMESPACE, "enforce"),
    );
  if (has("a pause"))
    forAWhile(
      "during a pause",
      () => rig.setState({ pause: writePause(Infinity) }),
      () => rig.setState({ pause: writePause(clusterTime()) }),
    );
  if (has("the webhook down")) forAWhile(WEBHOOK_DOWN, webhook.stop, webhook.start);
  if (has("Argo down"))
    clock.after(15 * SECOND, () =>
      forAWhile(
        undefined,
        () => sandbox.argo.pause(),
        () => sandbox.argo.resume(),
      ),
    );
  if (has("a longer deadline")) {
    sometime(() => {
      rig.setPolicy(policyWith(2 * DEADLINE));
      clock.after(IN_FLIGHT, () => (rules.deadline = 2 * DEADLINE));
    });
  }
  for (const run of has("pods re-created") ? runs.filter(({ name }) => workloads[name].staysPending) : []) {
    for (let times = 0; times < 3; times++) {
      sometime(() => {
        const pod = random.pick(run.pods());
        if (pod && !hasRun(pod)) rig.store.remove("pods", pod);
      });
    }
  }
}
