// What was written for another release keeps its meaning, or else stops us acting.
import { expect, test } from "@jest/globals";
import { refusalIn } from "../../core/diagnosis/pod-refusal.ts";
import { modeOf, policyOf, stampFor } from "../../core/policy/policy.ts";
import { parsePolicyFile } from "../../core/policy/policy-file.ts";
import { defaultRules } from "../../core/policy/rules.ts";
import { summary, watch } from "../decision/watcher.ts";
import { event, settingUpPod, stepOf, unscheduledPod } from "../support/pods.ts";

const own = (name: string) => `causes: [{ name: ${name}, family: FailedMount, pattern: nvidia, deadline: 1m }]`;
const failing = (reason: string, message: string) => stepOf(settingUpPod(), event(reason, message));
const noDevice = failing("FailedPrepareDynamicResources", "Failed to prepare dynamic resources: no driver");

test("a file's own cause keeps a name that has since been built in, and takes no other steps", () => {
  const policy = policyOf(parsePolicyFile(own("DeviceFailed")), {});
  expect(summary(watch([[0, failing("FailedMount", "nvidia")]], policy))).toEqual(["wait", "DeviceFailed", 60_000]);
  expect(summary(watch([[0, noDevice]], policy))).toEqual(["wait", "NoProgress", 7_200_000]);
});

test("a custom cause that replaces PodUnsupported leaves the steps that it does not match waiting", () => {
  const policy = policyOf(parsePolicyFile(own("PodUnsupported")), {});
  const unsupported = stepOf(unscheduledPod("Pod not supported on Fargate: fields not supported"));
  expect(summary(watch([[0, failing("FailedMount", "nvidia")]], policy))).toEqual(["wait", "PodUnsupported", 60_000]);
  expect(summary(watch([[0, unsupported], [120_000]], policy)).slice(0, 2)).toEqual(["wait", "NoCapacity"]);
});

test.each(["InvalidImageName", "NoProgress", "volumesourcemissing", "Queued", "FailedMount", "FailedScheduling"])(
  "a custom cause cannot be named %s, whose steps would lose their overrides",
  (name) => expect(() => parsePolicyFile(own(name))).toThrow("is taken"),
);

test("two custom causes cannot have the same name", () => {
  const entry = (name: string) => `{ name: ${name}, family: FailedMount, pattern: x, deadline: 1m }`;
  expect(() => parsePolicyFile(`causes: [${entry("Vault")}, ${entry("vault")}]`)).toThrow("vault is taken");
});

const stamp = JSON.parse(stampFor(policyOf(defaultRules, {})));
const stamped = (changes) =>
  policyOf(defaultRules, { pod: { "stallwatch.io/policy": JSON.stringify({ ...stamp, ...changes }) } });

test("a stamp that lacks a cause leaves it to the live policy", () => {
  expect(summary(watch([[0, noDevice]], stamped({ deadlines: {} })))).toEqual(["wait", "DeviceFailed", 1_800_000]);
});

test.each([{ version: 2 }, { outcomes: { ImageNotFound: "quarantine" } }])(
  "a stamp with %j is reported, and only observed",
  (changes) => {
    expect(modeOf(stamped(changes), "enforce")).toBe("observe");
    expect(stamped(changes).problems).toMatchObject([{ message: expect.stringContaining("does not understand") }]);
  },
);

test.each([
  ["QuotaFull", "FailedMount"],
  ["QuotaFull", "PodNotCreated"],
  ["PodNotCreated", "FailedMount"],
])(
  "a file's own cause named %s, in the family %s, keeps the name, and gives no refused pod its deadline",
  (name, family) => {
    const { causes } = parsePolicyFile(`causes: [{ name: ${name}, family: ${family}, pattern: nvidia, deadline: 1s }]`);
    const message = "exceeded quota: team, requested: pods=1, used: pods=1, limited: pods=1";
    expect([causes[0].name, refusalIn(message, causes).cause.name]).toEqual([name, "PodPostponed"]);
  },
);
