import { expect, test } from "@jest/globals";
import { load } from "js-yaml";
import { file, stallwatch } from "./command-line.ts";

const template = (annotation: string) => `apiVersion: argoproj.io/v1alpha1
kind: WorkflowTemplate
spec:
  templates:
    - name: train
      metadata:
        annotations:
          ${annotation}
`;
const typo = template("stallwatch.io/deadline.ImageNotFuond: 5");
const findings = async (...args) => JSON.parse((await stallwatch("lint", ...args, "-o", "json")).out).findings;

test("a bad key is reported with its file, line, path and the right spelling", async () => {
  const path = file(typo);
  const { out, status } = await stallwatch("lint", path);
  expect(status).toBe(1);
  expect(out).toContain(
    `${path}:8: error: spec.templates[0].metadata.annotations[stallwatch.io/deadline.ImageNotFuond]`,
  );
  expect(out).toContain("did you mean ImageNotFound?");
});

test.each([
  ["a later document", `# one\nkind: Service\n---\n${typo}`, [11]],
  ["CRLF", typo.replaceAll("\n", "\r\n"), [8]],
  ["JSON", JSON.stringify(load(typo), null, 2), [10]],
  ["a merged anchor", `x: &bad\n  stallwatch.io/mode: nope\n${template("<<: *bad")}`, [2]],
  ["an unquoted off", template("stallwatch.io/mode: off"), [8]],
  ["a policy file with a bad value and a bad name", "deadlines:\n  NoCapacity: 5\n  ImageNotFuond: 5m\n", [2, 3]],
  [
    "a policy file's list",
    "causes:\n  - name: A\n    family: FailedMount\n    deadline: 1m\n    pattern: (?=x)\n",
    [5],
  ],
  [
    "the chart's ConfigMap",
    "kind: ConfigMap\nmetadata: { labels: { app.kubernetes.io/name: stallwatch } }\ndata:\n  policy.yaml: |\n    version: 1\n    limit: {}\n",
    [6],
  ],
])("lines are right in %s", async (_name, content, lines) => {
  expect((await findings(file(content))).map(({ line }) => line)).toEqual(lines);
});

test("the status is 0 when clean, 0 for a warning unless strict, and 2 when a file is unreadable", async () => {
  const warned = file(template("stalwatch.io/mode: observe"));
  expect(
    await stallwatch("lint", file(template('stallwatch.io/mode: "off"')), file("breaker: { steps: 5 }")),
  ).toMatchObject({ status: 0, out: "No problems found.\n" });
  expect(await stallwatch("lint", warned)).toMatchObject({ status: 0, out: expect.stringContaining("warning") });
  expect(await stallwatch("lint", "--strict", warned)).toMatchObject({ status: 1 });
  expect(await stallwatch("lint", "absent.yaml", file(typo))).toMatchObject({
    status: 2,
    out: expect.stringContaining(":8:"),
  });
});

test("a cause of the policy file's own is known only with that file", async () => {
  const manifest = file(template("stallwatch.io/deadline.LicenceDown: 1h"));
  const policy = file("causes: [{ name: LicenceDown, family: FailedMount, pattern: licence, deadline: 45m }]");
  expect(await findings(manifest)).toHaveLength(1);
  expect(await findings(manifest, "--policy", policy)).toEqual([]);
});

test("a bad policy file after --policy gives one line with the file, the line and the cause", async () => {
  const path = file("# ours\ndeadlines: { ImageNotFound: 5 }");
  const { err, status } = await stallwatch("policy", "--policy", path);
  expect([status, err]).toEqual([2, `${path}, line 2: deadlines.ImageNotFound: 5 has no unit; write 5s, 5m or 5h`]);
});

const onTemplate = (key: string, value: string) => template(`stallwatch.io/${key}: ${value}`);

test.each([
  [
    onTemplate("heal.SandboxFaild", "1m"),
    /annotations\[stallwatch.io\/heal.SandboxFaild\]: .*did you mean SandboxFailed/,
  ],
  [onTemplate("heel.SandboxFailed", "1m"), /heel.SandboxFailed\]: .*did you mean stallwatch.io\/heal.SandboxFailed/],
  [onTemplate("heal.SandboxFailed", "nevr"), /heal.SandboxFailed\]: .*never/],
  [onTemplate("heal.SandboxFailed", '"5"'), /heal.SandboxFailed\]: 5 has no unit/],
  [onTemplate("heal", "never"), /heal\]: say which cause or family/],
  [onTemplate("afterstart", "fail"), /afterstart\]: .*did you mean stallwatch.io\/after-start/],
  [onTemplate("after-start", "fial"), /after-start\]: .*did you mean fail/],
  ["heals: { SandboxFaild: 1m }", /^heals.SandboxFaild: .*did you mean SandboxFailed/],
  ["heals: { SandboxFailed: 5 }", /^heals.SandboxFailed: 5 has no unit/],
  ["heal: { SandboxFailed: 1m }", /^heal: .*did you mean heals/],
  ["afterStart: reprot", /^afterStart: .*did you mean report/],
  ["after-start: fail", /after-start.*did you mean afterStart/],
])("a bad heal or after-start is refused with its path and what was meant (%#)", async (content, message) => {
  expect(await findings(file(content))).toMatchObject([{ severity: "error", message: expect.stringMatching(message) }]);
});

test.each([
  ["an annotation", onTemplate("heal.ImageNotFound", "1m"), 8],
  ["a policy file", "heals:\n  ErrImagePull: 1m\n  imagenotfound: 1m\n", 3],
  [
    "the chart's ConfigMap",
    "kind: ConfigMap\nmetadata: { labels: { app.kubernetes.io/name: stallwatch } }\ndata:\n  policy.yaml: |\n    heals:\n      ImageNotFound: 1m\n",
    6,
  ],
])("a heal for a cause that has no cure is a warning, in %s", async (_name, content, line) => {
  const message = expect.stringMatching(
    /heals?\.ImageNotFound\]?: ignored, since ImageNotFound has no cure; these do/i,
  );
  expect(await findings(file(content))).toMatchObject([{ severity: "warning", line, message }]);
});

test("good heals, by cause or by family, and after-start are clean", async () => {
  const files = [
    onTemplate("heal.FailedMount", "never"),
    onTemplate("after-start", "fail"),
    "heals: { MainFinished: 90s, ImagePullBackOff: never }\nafterStart: fail",
  ];
  expect(await findings(...files.map((content) => file(content)))).toEqual([]);
});
