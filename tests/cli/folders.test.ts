import { mkdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join, relative } from "node:path";
import { expect, test } from "@jest/globals";
import { dump, load } from "js-yaml";
import { CHART_KEYS } from "../../cli/chart-values.ts";
import { filesOf, LOGS, MANIFESTS } from "../../cli/folders.ts";
import { actionsOf, failedNode, lines, workflow } from "../history/records.ts";
import { many } from "../tune/logs.ts";
import { caseItems, file, stallwatch, stepsOf } from "./command-line.ts";

function folder(files: Record<string, string | Buffer>) {
  const root = `${file("")}-folder`;
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(dirname(join(root, name)), { recursive: true });
    writeFileSync(join(root, name), content);
  }
  return root;
}

const named = (...names: string[]) => folder(Object.fromEntries(names.map((name) => [name, ""])));
const namesIn = async (root, type) => (await filesOf([root], type)).map(({ path }) => relative(root, path));
const findings = async (...args) => JSON.parse((await stallwatch("lint", ...args, "-o", "json")).out).findings;

test("a folder gives its manifests at any depth and in order, without hidden files or a loop", async () => {
  const root = named("b.YML", "a/z.json.gz", "a/README.md", ".git/x.yaml", "._b.yaml", "node_modules/x/y.json");
  symlinkSync(root, join(root, "a", "loop.yaml"));
  symlinkSync(join(root, ".git", "x.yaml"), join(root, "c.yaml"));
  expect(await namesIn(root, MANIFESTS)).toEqual(["a/z.json.gz", "b.YML", "c.yaml"]);
});

test("a folder of logs gives the rotated ones too", async () => {
  const logs = ["0.log", "0.log.20260101-120000.gz", "watchdog.log.1"];
  expect(await namesIn(named(...logs, "report.html"), LOGS)).toEqual(logs);
});

test("history reads a folder's logs and Workflows, and passes over its other files", async () => {
  const root = folder({
    "night/watchdog.log": lines.failed(3),
    "argo-get.yaml": dump({ ...workflow([failedNode("job(1)", 60)]), apiVersion: undefined, kind: undefined }),
    "values.yaml": "logLevel: info",
  });
  expect(await actionsOf("-f", root)).toMatchObject([{ step: "job(0)" }, { step: "job(1)" }]);
});

test("a misspelt policy in a folder is not passed over", async () => {
  const root = folder({ "policy.yaml": "deadline: { ImageNotFound: 5m }", "values.yaml": "policy: { heal: {} }" });
  expect(await findings(root)).toMatchObject([{ severity: "error" }, { severity: "error" }]);
});

test("a file that is named is read whatever it is called", async () => {
  expect(await filesOf(["-", "README.md"], MANIFESTS)).toEqual([
    { path: "-", isFromFolder: false },
    { path: "README.md", isFromFolder: false },
  ]);
});

test("a folder at the limit is read, and one past it, or with nothing to read, is refused", async () => {
  const root = named("a/1.yaml", "a/2.yaml");
  expect(await filesOf([root], MANIFESTS, 3)).toHaveLength(2);
  await expect(filesOf([root], MANIFESTS, 2)).rejects.toThrow("more than 2 files and folders");
  await expect(filesOf([named("notes.md")], MANIFESTS)).rejects.toThrow("holds no .yaml, .yml or .json file");
});

const others = {
  "package.json": '{ "name": "x", "version": "1.0.0" }',
  "chart/Chart.yaml": "apiVersion: v2\nname: x\n",
  "chart/values.yaml": "image: x\npolicy: { minAvailable: 1 }\n",
  "patch.yaml": "- { op: remove, path: /spec }\n",
  "words.json": '["a", "b"]',
  "empty.yaml": "",
};

test("explain and policy read a folder of dumps, and pass over other data", async () => {
  const [pod, ...events] = caseItems("tag-missing-with-override");
  const root = folder({ ...others, "pod.json": JSON.stringify(pod), "a/events.json": JSON.stringify(events) });
  const whole = file([pod, ...events]);
  for (const command of [["explain", "--at", "2026-01-01T00:04:00Z"], ["policy"]]) {
    const expected = await stallwatch(...command, "-f", whole);
    expect(await stallwatch(...command, "-f", root)).toEqual({ ...expected, status: 0 });
  }
  expect((await stallwatch("explain", "-f", folder(others))).err).toContain("no Kubernetes object in");
});

test("lint finds a folder's manifests, policy files and values, and leaves out Helm's templates", async () => {
  const root = folder({
    ...others,
    "chart/templates/a.yaml": "{{- if .Values.on }}\nkind: X\n{{- end }}\n",
    "policy.yaml": "deadlines: { ImageNotFound: 5 }",
    "prod.yaml": "policy:\n  deadlines: { ImageNotFound: 5 }",
    "templates/a.yaml": "kind: Workflow\nmetadata:\n  annotations: { stallwatch.io/mode: of }",
  });
  expect((await findings(root)).map(({ file, line }) => `${relative(root, file)}:${line}`)).toEqual([
    "policy.yaml:1",
    "prod.yaml:2",
    "templates/a.yaml:3",
  ]);
  expect(await stallwatch("lint", root)).toMatchObject({ status: 1, err: expect.stringContaining("1 Helm template") });
});

test.each(["apiVersion: argoproj.io/v1alpha1\n", "a: [\n"])(
  "%j in a folder is named, and hides nothing",
  async (cut) => {
    const { status, err, out } = await stallwatch("lint", folder({ "a.yaml": cut, "b.yaml": "breaker: { steps: 1 }" }));
    expect([status, err, out]).toEqual([
      2,
      expect.stringContaining("a.yaml, line"),
      expect.stringContaining("b.yaml:1"),
    ]);
  },
);

test("replay runs each recording of a folder", async () => {
  const recording = (name) => readFileSync(`sandbox/recordings/${name}.jsonl.gz`);
  const root = folder({ "a.jsonl.gz": recording("pvc-missing"), "b.jsonl.gz": recording("image-not-found") });
  expect(await stepsOf("replay", root)).toMatchObject([{ cause: "VolumeClaimMissing" }, { cause: "ImageNotFound" }]);
});

test("tune reads a folder of logs, and with -n only one namespace's stalls", async () => {
  const other = many(2, 500, "recovered", { namespace: "other" });
  const root = folder({ "a.log": many(3, 20).join("\n"), "b/c.log": other.join("\n") });
  const causes = async (...flags) => JSON.parse((await stallwatch("tune", root, ...flags, "-o", "json")).out).causes;
  expect(await causes()).toMatchObject([{ recovered: 5 }]);
  expect(await causes("-n", "other")).toMatchObject([{ recovered: 2, medianSeconds: 500 }]);
  expect((await stallwatch("tune", root, "-n=team")).out).toContain("Stalls of namespace team in the logs: 3.");
  expect(await stallwatch("tune", root, "-n", "nobody")).toMatchObject({
    status: 2,
    err: `found no stall of namespace nobody in ${root}, only 5 of others`,
  });
});

test("the chart's own values are clean, and every key of theirs is known", async () => {
  const path = "charts/stallwatch/values.yaml";
  expect(await findings(path, "charts/stallwatch/ci/locked-down-values.yaml")).toEqual([]);
  expect(CHART_KEYS).toEqual(expect.arrayContaining(Object.keys(load(readFileSync(path, "utf8")))));
});

test.each([
  ["logLevel: info\npolicy:\n  deadlines:\n    ImageNotFound: 5\n", 4, "policy.deadlines.ImageNotFound: 5 has no unit"],
  ["policy:\n  after-start: fail\n", 2, "policy[after-start]: there is no such key"],
  ["policy:\n  heals:\n    ImageNotFound: 1m\n", 3, "policy.heals.ImageNotFound: ignored"],
  ["logLevel: info\npolicy: strict\n", 2, "policy: this should be a mapping"],
  ["stallwatch:\n  policy:\n    breaker: { steps: 1 }\n", 3, "stallwatch.policy.breaker.steps: an outage"],
  ["policy:\ndeadlines: {}\n", 2, "deadlines: the chart has no such value; move it under policy"],
  ["logLevel: info\npolcy: {}\n", 2, "polcy: the chart has no such value; did you mean policy?"],
  ["deadlines: {}\nnamespaces: [a]\n", 2, "namespaces: there is no such key"],
])("in %j the problem is on line %i", async (content, line, message) => {
  const found = await findings(file(content));
  expect(found.map((one) => [one.line, one.message.slice(0, message.length)])).toEqual([[line, message]]);
});

test("values after --policy are told from a policy file", async () => {
  const { status, err } = await stallwatch("policy", "--policy", "charts/stallwatch/values.yaml");
  expect([status, err]).toEqual([2, expect.stringContaining("holds the chart's values")]);
});
