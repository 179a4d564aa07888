import { readdirSync, readFileSync } from "node:fs";
import { expect, test } from "@jest/globals";
import { load } from "js-yaml";
import { file, stallwatch } from "../cli/command-line.ts";
import { render, testWith } from "../monitoring/programs.ts";
import { MINUTE, openRig } from "../support/rig.ts";

const names = readdirSync("examples").filter((name) => /\.(yaml|py)$/.test(name));
const read = (name) => readFileSync(`examples/${name}`, "utf8");
const valuesOf = (application) => load(load(application).spec.source.helm.values);

/** The part of an example that is stallwatch's to check. */
function lintable(name, source) {
  if (name.startsWith("argo-cd")) return valuesOf(source).policy;
  if (name.endsWith(".yaml")) return source;
  const pairs = [...source.matchAll(/"(stallwatch\.io\/.*?)": "(.*?)"/g)].map(([, key, value]) => [key, value]);
  return { kind: "Workflow", spec: { podMetadata: { annotations: Object.fromEntries(pairs) } } };
}

const lint = (name, source) => stallwatch("lint", "--strict", file(lintable(name, source)));

test.each(names)("%s passes lint, and is in the README", async (name) => {
  expect(await lint(name, read(name))).toMatchObject({ status: 0, out: "No problems found.\n" });
  expect(read("README.md")).toContain(`(${name})`);
});

test.each(names.filter((name) => /deadline/.test(read(name))))("a slip in %s would be caught", async (name) => {
  expect((await lint(name, read(name).replaceAll("deadline", "dedline"))).status).toBe(1);
});

testWith("helm", "the chart takes the Application's values", () => {
  const values = valuesOf(read("argo-cd-application.yaml"));
  const { data } = render("stallwatch", "-f", file(values)).find((object) => object.data?.["policy.yaml"]);
  expect(load(data["policy.yaml"])).toMatchObject(values.policy);
});

test("the Kueue example waits a day behind its gate, and is then failed with no retry", async () => {
  const rig = openRig();
  rig.setMode("team", "enforce");
  const watchdog = rig.startWatchdog();
  const { spec } = load(read("kueue.yaml"));
  spec.templates[0].podSpecPatch = JSON.stringify({ schedulingGates: [{ name: "kueue.x-k8s.io/admission" }] });
  const run = rig.submit("team", "queued", spec);
  await rig.advance((24 * 60 - 1) * MINUTE);
  expect(run.failed()).toEqual([]);
  await rig.advance(3 * MINUTE);
  watchdog.kill();
  rig.sandbox.stop();
  expect(run.attempts()).toMatchObject([{ message: expect.stringMatching(/^stallwatch: Queued:/) }]);
  expect(run.phase()).toBe("Failed");
}, 180_000);
