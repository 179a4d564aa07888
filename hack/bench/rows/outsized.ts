// `outsized`: One webhook with the chart's heap limit is sent manifests at and past its limits, pods of Workflows with
// a 250 KB annotation and 30 unfinished 7 MB bodies, while ordinary pods keep coming.
import { request } from "node:https";
import { setTimeout as sleep } from "node:timers/promises";
import { PREFIX } from "../../../core/argo/names.ts";
import { readAll } from "../../../sandbox/transport.ts";
import { atMost, reported, type Result } from "../result.ts";
import { CHART, cpuSeconds, peakMemory, type Rig } from "../rig.ts";
import { reviews } from "./stamping.ts";

const WORKFLOWS = 388;
/** The API server waits 3 s. */
const SLOWEST_MS = 1000;

const times = <T>(count: number, make: (at: number) => T): T[] => Array.from({ length: count }, (_, at) => make(at));
const typo = { metadata: { annotations: { [`${PREFIX}deadline.ImageNotFund`]: "1m" } } };

function review(object: object, oldObject?: object): string {
  const operation = oldObject ? "UPDATE" : "CREATE";
  return JSON.stringify({ request: { uid: "u", operation, kind: { kind: "Workflow" }, object, oldObject } });
}

/** Each with what its answer must say. */
function manifests(): [name: string, body: string, expected: string][] {
  const parameters = times(10, () => ({ name: "x", value: "1" }));
  const tasks = times(4900, (at) => ({ name: `t${at}`, template: "work", arguments: { parameters } }));
  const large = { spec: { templates: [{ dag: { tasks } }] } };
  const annotations = Object.fromEntries(times(25_000, (at) => [`${PREFIX}deadlin.${at}`, "1m"]));
  const templates = (all: object[]): string => review({ spec: { templates: [...all, typo] } });
  return [
    ["an update of a dense 1.5 MB Workflow", review({ ...large, ...typo }, large), "did you mean"],
    ["100,000 empty templates", templates(times(100_000, () => ({}))), "did you mean"],
    ["25,000 misspelt keys", review({ metadata: { annotations } }), "more than 256"],
    ["8 MB of nesting", "[".repeat(4e6) + "]".repeat(4e6), "JSON values"],
    // The costliest that are just inside the limits.
    ["10,000 templates with a typo each", templates(times(9999, () => typo)), "did you mean"],
    [
      "100,000 templates of 29,000 shapes",
      templates(times(100_000, (at) => ({ [`a${at % 236}`]: {}, [`b${Math.floor(at / 236) % 122}`]: 0 }))),
      "did you mean",
    ],
  ];
}

/** One webhook with the chart's heap limit meets each load in turn, while ordinary pods keep coming. */
export async function outsized(rig: Rig): Promise<Result[]> {
  const { call: cluster, kubeconfig } = await rig.cluster();
  await cluster.addSteps(["healthy"], WORKFLOWS + 1, 0, 0);
  const [ordinary = "", ...annotated] = reviews(WORKFLOWS + 1);
  await cluster.annotateWorkflows(`${PREFIX}deadline.Queued`, 250_000);
  const { child, port } = await rig.serve("webhook", kubeconfig, { nodeFlags: CHART.webhook.nodeFlags, isQuiet: true });
  const target = { host: "127.0.0.1", port, ca: rig.settings.identity.ca, method: "POST" };
  const headers = { "content-type": "application/json" };

  async function timed(path: string, body: string, expected: string): Promise<number> {
    const began = performance.now();
    const answer = await new Promise<string>((resolve, reject) => {
      const sent = request({ ...target, path, headers }, (response) => resolve(readAll(response.setEncoding("utf8"))));
      sent.on("error", reject).end(body);
    });
    if (!answer.includes(expected)) throw new Error(`the webhook answered ${answer.slice(0, 200)}`);
    return performance.now() - began;
  }
  const stamp = (body: string): Promise<number> => timed("/mutate", body, '"patch":"');

  const results: Result[] = [];
  const waits = [await stamp(ordinary)];
  async function beside(load: Promise<unknown>): Promise<void> {
    const ended = load.then(() => true);
    do waits.push(await stamp(ordinary));
    while (!(await Promise.race([ended, sleep(10, false)])));
  }

  for (const [name, body, expected] of manifests()) {
    const before = cpuSeconds(child);
    const load = (async () => [await timed("/validate", body, expected), await timed("/validate", body, expected)])();
    await beside(load);
    results.push(
      atMost(`Webhook, ${name}: time to answer`, "ms", Math.max(...(await load)), SLOWEST_MS),
      reported(`Webhook, ${name}: CPU time`, "ms", ((cpuSeconds(child) - before) * 1000) / 2),
      reported(`Webhook, ${name}: peak RSS so far`, "MiB", peakMemory(child)),
    );
  }
  const senders = times(16, async () => {
    for (let body; (body = annotated.pop());) await stamp(body);
  });
  await beside(Promise.all(senders));
  results.push(
    reported(
      `Webhook, the pods of ${WORKFLOWS} Workflows with a 250 KB annotation: peak RSS so far`,
      "MiB",
      peakMemory(child),
    ),
  );

  const unfinished = times(30, () => request({ ...target, path: "/mutate", headers, agent: false }));
  const blanks = Buffer.alloc(7e6, " ");
  for (const one of unfinished) one.on("error", () => {}).write(blanks);
  await beside(sleep(3000));
  for (const one of unfinished) one.destroy();

  const all = "all of those and 30 unfinished 7 MB bodies";
  return [
    ...results,
    atMost(`Webhook, ${all}: slowest stamp of an ordinary pod`, "ms", Math.max(...waits), SLOWEST_MS),
    atMost(`Webhook, ${all}: peak RSS`, "MiB", peakMemory(child), CHART.webhook.memory),
  ];
}
