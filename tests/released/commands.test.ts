import { readdirSync } from "node:fs";
import { describe, expect, test } from "@jest/globals";
import { file, stallwatch, stepsOf } from "../cli/command-line.ts";
import { render, testWith } from "../monitoring/programs.ts";
import { RELEASE_0_1_0, RELEASES, withoutProse } from "./release.ts";

/** The usage line, each flag with its short form and its argument, each command, and each choice. */
const namesIn = (help: string) => [
  ...help.match(/^Usage: .*|^ {2}(?:-\w, )?--[\w-]+(?: [<[]\S+)?|^ {2}[a-z]+\b/gm),
  ...[...help.matchAll(/choices:([^)]*)/g)].flatMap(([, choices]) => choices.match(/"\w+"/g)),
];

describe.each(RELEASES)("$version", ({ directory, getPath, readText, readJson }) => {
  const commands = readText("commands.tsv")
    .trim()
    .split("\n")
    .map((row) => row.split("\t"));

  test.each(commands)("%s is still printed, with status %s", async (output, status, command) => {
    const [, ...words] = command.split(" ");
    const result = await stallwatch(...words.map((word) => (word.includes("/") ? getPath(word) : word)));
    const [printed, expected] = [JSON.parse(result.out.replaceAll(`${directory}/`, "")), readJson(output)];
    // `policy` lists every cause, and a release may add some.
    if (words[0] === "policy")
      printed.causes = expected.causes.map((old) => printed.causes.find(({ cause }) => cause === old.cause));
    expect(printed).toMatchObject(withoutProse(expected));
    expect(result.status).toBe(Number(status));
  });

  test.each(readdirSync(`${directory}/help`).filter((name) => name !== "version.txt"))(
    "all that help/%s names is still there",
    async (name) => {
      const command = name.replace(".txt", "");
      const { out } = await stallwatch(...(command === "stallwatch" ? [] : [command]), "--help");
      expect(namesIn(out)).toEqual(expect.arrayContaining(namesIn(readText(`help/${name}`))));
    },
  );

  testWith("helm", "the chart still takes its values", () => {
    const deployments = render("old", "--values", getPath("values.yaml")).filter(({ kind }) => kind === "Deployment");
    const limits = deployments
      .map(({ spec }) => spec.template.spec.containers[0])
      .map(({ name, resources }) => [name, resources.limits.memory]);
    expect(Object.fromEntries(limits)).toEqual({ webhook: "192Mi", watchdog: "384Mi" });
  });
});

// Only 0.1.0 has the samples that the remaining tests use.
const { getPath, readText, readJson } = RELEASE_0_1_0;

test("--version still prints the number alone", async () => {
  const form = /^\d+\.\d+\.\d+\n$/;
  expect([readText("help/version.txt"), (await stallwatch("--version")).out]).toEqual(
    Array(2).fill(expect.stringMatching(form)),
  );
});

test("its `stall ended` lines are all read", async () => {
  const { causes, skipped } = JSON.parse(
    (await stallwatch("tune", getPath("stored/stall-ended.log"), "-o", "json")).out,
  );
  expect(skipped).toMatchObject({ damaged: 0, otherVersion: 0 });
  expect(causes).toMatchObject([
    { cause: "ConfigMissing", recovered: 1, medianSeconds: 16.692 },
    { cause: "ImageNotFound", failed: 1 },
    { cause: "InvalidImageName", failed: 1 },
  ]);
});

const S = "stallwatch.io/";
const { items } = readJson("stored/dump.json");
const stored = readJson("stored/annotations.json");
const named = (kind: string, name: string) => items.find((one) => one.kind === kind && one.metadata.name === name);
const holding = (key: string) =>
  stored
    .filter(({ annotations }) => S + key in annotations)
    .map((one) => [one.name, JSON.parse(one.annotations[S + key]), one]);
const explain = (...objects: object[]) => stepsOf("explain", "-f", file(objects), "--at", "2026-12-26T08:53:10Z");

/** The dumped object, with just one of the annotations that were stored on it. */
function withOnly(key: string, { kind, name, annotations }) {
  const object = structuredClone(named(kind, name));
  const others = Object.entries(object.metadata.annotations).filter(([other]) => !other.startsWith(S));
  object.metadata.annotations = { ...Object.fromEntries(others), [S + key]: annotations[S + key] };
  return object;
}

/** A Workflow whose node says nothing of stallwatch, so that the cause can come only from what was stored. */
function wordless(workflow) {
  const copy = structuredClone(workflow);
  for (const node of Object.values(copy.status.nodes)) node.message = "";
  return copy;
}

test.each(holding("policy"))("the stamp on %s is read", async (_name, stamp, holder) => {
  const { causes } = JSON.parse((await stallwatch("policy", "-f", file(withOnly("policy", holder)), "-o", "json")).out);
  for (const cause of ["ImageNotFound", "NoCapacity", "VolumeSourceMissing", "InvalidImageName"]) {
    const terms = { cause, deadline: stamp.deadlines[cause], outcome: stamp.outcomes[cause] ?? "auto" };
    expect(causes.find((one) => one.cause === cause)).toMatchObject(terms);
  }
});

test.each(holding("stall").filter(([name]) => named("Pod", name).status.phase === "Pending"))(
  "the countdown on %s goes on from where it was, with no Event to go by",
  async (_name, { cause, since }, holder) => {
    expect(await explain(withOnly("stall", holder))).toMatchObject([{ cause, since: since.replace(".000", "") }]);
  },
);

test.each(holding("verdict"))("the verdict on %s is read", async (_name, { cause, message }, holder) => {
  expect(await explain(withOnly("verdict", holder))).toMatchObject([{ cause, message, verdict: "fail" }]);
});

test.each(holding("last-failure"))("the last failure of %s is read", async (name, { pod, cause, message }, holder) => {
  const steps = await stepsOf("explain", name, "-f", file(wordless(withOnly("last-failure", holder))));
  expect(steps).toMatchObject([{ pod, cause, message, verdict: "fail" }]);
});

const failures = readJson("stored/events.json").filter(
  ({ reason, involvedObject }) => reason === "StepFailed" && involvedObject.kind === "Pod",
);

test.each(failures.map((event) => [event.involvedObject.name, event]))(
  "the Event that says %s was failed is read",
  async (pod, { message }) => {
    const workflow = wordless(named("Workflow", named("Pod", pod).metadata.ownerReferences[0].name));
    delete workflow.metadata.annotations[`${S}last-failure`];
    const steps = await stepsOf(
      "explain",
      workflow.metadata.name,
      "-f",
      file([workflow, ...readJson("stored/events.json")]),
    );
    expect(steps).toMatchObject([{ pod, message, verdict: "fail" }]);
  },
);
