// The built program serves the simulated cluster, and the docs, alerts and dashboard are held to what it exports.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { afterAll, beforeAll, expect, test } from "@jest/globals";
import { load } from "js-yaml";
import { serveOverHttps } from "../../sandbox/api/https-server.ts";
import { SpedUpClock } from "../../sandbox/clock.ts";
import { startSandbox } from "../../sandbox/sandbox.ts";
import { file } from "../cli/command-line.ts";
import { eventually } from "../support/eventually.ts";
import { loopbackIdentity } from "../support/identity.ts";
import { answer } from "../support/rig.ts";
import { createSecret, oneStep, steps, submit } from "../support/workflows.ts";
import { testWith } from "./programs.ts";

const { panels, templating } = JSON.parse(readFileSync("charts/stallwatch/files/dashboard.json", "utf8"));
const queries = panels.flatMap(({ targets }) => targets);
const { rules } = load(readFileSync("charts/stallwatch/files/alerts.yaml", "utf8")).groups[0];
const documented = [
  ...readFileSync("docs/operating.md", "utf8").matchAll(/^\| `(stallwatch_\w+)` \| (\w+) \| (.*?) \|/gm),
];

// A day behind the program's clock, so that it can run fast and never be ahead.
const clock = new SpedUpClock(10, Date.now() - 24 * 3_600_000);
const sandbox = startSandbox(clock);
const cluster = { client: sandbox.client, clock };
const children = [];
let api, address;

/** It hides its own time, and refuses Events so that there are API errors to count. */
async function transport(request) {
  if (request.method === "POST" && request.path.includes("/events")) return answer(500);
  const response = await sandbox.api.transport(request);
  return { ...response, headers: { ...response.headers, date: new Date().toUTCString() } };
}

/** Gives a function that waits for a pattern in the program's output. */
function start(program, args) {
  const child = spawn(program, args);
  children.push({ child, exit: once(child, "exit") });
  let output = "";
  for (const stream of [child.stdout, child.stderr]) stream.on("data", (chunk) => (output += chunk));
  return (pattern) => eventually(() => (expect(output).toMatch(pattern), pattern.exec(output)[1]));
}

const scrape = async () => (await fetch(`http://${address}/metrics`)).text();
const exported = (...lines) =>
  eventually(async () => {
    const text = await scrape();
    for (const line of lines) expect(text).toContain(`\nstallwatch_${line}\n`);
  });

beforeAll(async () => {
  const identity = await loopbackIdentity();
  const kubeconfig = file("");
  api = await serveOverHttps(transport, identity);
  await api.writeKubeconfig(kubeconfig);
  const tls = `${kubeconfig}-tls`;
  mkdirSync(tls);
  writeFileSync(`${tls}/tls.crt`, identity.cert);
  writeFileSync(`${tls}/tls.key`, identity.key);
  for (const name of ["enforce", "observe"])
    await cluster.client.create(
      { plural: "namespaces" },
      { metadata: { name, labels: { "stallwatch.io/mode": name } } },
    );
  const flags = ["--host=127.0.0.1", "--port=0", "--health-port=0", `--tls-dir=${tls}`, `--kubeconfig=${kubeconfig}`];
  const policy = file({ deadlines: { ImageNotFound: "0s", ConfigMissing: "0s" }, heals: { MainFinished: "1s" } });
  const said = start(process.execPath, ["dist/stallwatch.js", "serve", `--policy=${policy}`, ...flags]);
  address = `127.0.0.1:${await said(/"healthPort":(\d+)/)}`;

  const clientConfig = { url: `https://127.0.0.1:${await said(/"port":(\d+)/)}/mutate`, caBundle: btoa(identity.ca) };
  const rule = { operations: ["CREATE"], apiGroups: [""], apiVersions: ["v1"], resources: ["pods"] };
  const webhook = {
    name: "mutate.stallwatch.io",
    clientConfig,
    rules: [rule],
    sideEffects: "None",
    timeoutSeconds: 3000,
  };
  await submit(cluster, "enforce", oneStep(steps.missingImage));
  await exported('failures_total{namespace="enforce",cause="ImageNotFound"} 1');
  await cluster.client.create(
    { plural: "mutatingwebhookconfigurations" },
    { metadata: { name: "stallwatch" }, webhooks: [webhook] },
  );
  await submit(cluster, "observe", oneStep(steps.missingImage));
  await submit(cluster, "observe", oneStep(steps.secretVariable("late")), { name: "late" });
  await exported('would_fail_total{namespace="observe",cause="ConfigMissing"} 1');
  await createSecret(cluster, "observe", "late");
  await exported('recovery_seconds_count{cause="ConfigMissing"} 1');
}, 300_000);

afterAll(async () => {
  for (const { child } of children) child.kill("SIGKILL");
  await Promise.all(children.map(({ exit }) => exit));
  sandbox.stop();
  await clock.stop();
  await api.close();
});

test("the metrics count what happened", () =>
  exported(
    "leader 1",
    "lateness_seconds_count 1",
    'admission_seconds_count{route="mutate"} 2',
    'stalled_steps{namespace="observe",cause="ImageNotFound"} 1',
    'stalls_ended_total{namespace="enforce",cause="ImageNotFound",end="failed"} 1',
    'stalls_ended_total{namespace="observe",cause="ConfigMissing",end="recovered"} 1',
    'held_steps{reason="outage"} 0',
  ));

// On a busy machine the webhook may give up on a stamp, so only the sum is certain.
test("each of the three pods is counted as stamped or as unstamped", async () => {
  const counts = (await scrape()).matchAll(
    /^stallwatch_(?:unstamped_pods_total|admissions_total.*"stamped"\}) (\d+)$/gm,
  );
  expect([...counts].reduce((sum, [, count]) => sum + Number(count), 0)).toBe(3);
});

test("the docs list exactly what is exported", async () => {
  const types = [...(await scrape()).matchAll(/^# TYPE (stallwatch_(?!nodejs_|process_)\w+ \w+)$/gm)];
  expect(types.map(([, type]) => type).sort()).toEqual(documented.map(([, name, type]) => `${name} ${type}`).sort());
});

test("every alert and query names only those metrics, and labels that they have", () => {
  const labelsOf = new Map(documented.map(([, name, , labels]) => [name, labels.match(/\w+/g) ?? []]));
  for (const { expr } of [...rules, ...queries, { expr: templating.list[1].query }]) {
    const names = (expr.match(/stallwatch_\w+/g) ?? []).map((name) => name.replace(/_bucket$/, ""));
    expect([...labelsOf.keys()]).toEqual(expect.arrayContaining(names));
    const used = [...expr.matchAll(/by \((.*?)\)|(\w+)=~?"/g)].flatMap(([, list, one]) => one ?? list.split(", "));
    expect(["job", "le", ...names.flatMap((name) => labelsOf.get(name))]).toEqual(expect.arrayContaining(used));
  }
});

test("the dashboard shows healed beside failed", () => {
  const [failed, healed] = ["Steps failed", "Steps healed"].map((name) => panels.find(({ title }) => title === name));
  expect(healed.gridPos).toEqual({ ...failed.gridPos, x: failed.gridPos.w });
});

testWith(
  "prometheus",
  "a real Prometheus answers every query of the dashboard, with the labels of its legend",
  async () => {
    for (const namespace of ["enforce", "observe"])
      await submit(cluster, namespace, oneStep(steps.outlived()), { name: "outlived" });
    await exported(
      'heals_total{namespace="enforce",cause="MainFinished",cure="stop-sidecars"} 1',
      'would_heal_total{namespace="observe",cause="MainFinished",cure="stop-sidecars"} 1',
    );
    const job = {
      job_name: "stallwatch",
      scrape_interval: "1s",
      honor_labels: true,
      static_configs: [{ targets: [address] }],
    };
    const config = file({ scrape_configs: [job] });
    const said = start("prometheus", [
      `--config.file=${config}`,
      `--storage.tsdb.path=${config}-data`,
      "--web.listen-address=127.0.0.1:0",
    ]);
    const server = await said(/Listening on" address=(\S+)/);
    for (const { expr, legendFormat } of queries) {
      const query = expr.replaceAll("$namespace", ".*").replaceAll(/\$__(rate_)?interval/g, "5m");
      await eventually(async () => {
        const { data, error } = await (
          await fetch(`http://${server}/api/v1/query?${new URLSearchParams({ query })}`)
        ).json();
        const labels = [...legendFormat.matchAll(/\{\{(\w+)\}\}/g)].map(([, label]) => label);
        expect({ query, error, labels: data?.result[0] && Object.keys(data.result[0].metric) }).toEqual({
          query,
          labels,
        });
      });
    }
  },
);
