import { readFileSync } from "node:fs";
import { expect, test } from "@jest/globals";
import { Snapshot } from "../../cli/inspect/snapshot.ts";
import { statusOf } from "../../cli/inspect/status.ts";
import { missingOf } from "../../core/diagnosis/missing.ts";
import { expectations } from "../cli/command-line.ts";

test.each([
  ["cases", "tag-missing", { kind: "Image", name: "registry.example.com/example/app:1.0" }],
  ["cases", "env-secret-missing", { kind: "Secret", name: "example-secret" }],
  ["cases", "volume-secret-missing", { kind: "Secret", name: "example-secret" }],
  ["cases", "secret-provider-class-missing", { kind: "SecretProviderClass", name: "example" }],
  ["cases", "claim-missing", { kind: "PersistentVolumeClaim", name: "data" }],
  ["cases", "selector-matches-nothing", undefined],
  ["waits", "wf-mutex", { kind: "Lock", name: expect.stringMatching(/^[\w-]+\/Mutex\/[\w-]+$/) }],
  ["waits", "quota-full", { kind: "ResourceQuota", name: expect.stringMatching(/^[\w-]+$/) }],
])("in %s/%s the step lacks %j", (folder, name, missing) => {
  const snapshot = new Snapshot();
  for (const item of JSON.parse(readFileSync(`tests/fixtures/${folder}/${name}.json`, "utf8")).items)
    snapshot.add(item.kind, item);
  const now = Date.parse(expectations(folder).findLast((row) => row.name.replace(".json", "") === name).at);
  const { steps } = statusOf(snapshot, { rules: undefined, selection: {}, now }, []);
  expect(steps.map((step) => step.missing)).toContainEqual(missing);
});

test.each([
  ["ConfigMissing", 'configmap "settings" not found', ["ConfigMap", "settings"]],
  ["ConfigMissing", "couldn't find key user in Secret team-a/db", ["Secret", "db", "user"]],
  ["ConfigMissing", "couldn't find key url in ConfigMap team-a/app.v2", ["ConfigMap", "app.v2", "url"]],
  [
    "VolumeSourceMissing",
    'MountVolume.SetUp failed for volume "tls" : secret references non-existent secret key: ca.crt',
    ["Volume", "tls", "ca.crt"],
  ],
  [
    "VolumeSourceMissing",
    'MountVolume.SetUp failed for volume "tls" : references non-existent secret key: ca.crt',
    ["Volume", "tls", "ca.crt"],
  ],
  ["VolumeSourceMissing", "hostPath type check failed: /mnt/data is not a directory", ["HostPath", "/mnt/data"]],
  ["VolumeClaimMissing", 'could not find v1.PersistentVolumeClaim "team-a/data"', ["PersistentVolumeClaim", "data"]],
  ["DeviceClaimMissing", 'resourceclaimtemplate.resource.k8s.io "gpu" not found', ["ResourceClaimTemplate", "gpu"]],
  ["DeviceClaimMissing", "request gpu: device class big does not exist.", ["DeviceClass", "big"]],
  ["VolumeMountFailed", 'rpc error: secret "of-the-driver" not found', []],
])("%s with %j", (name, evidence, parts) => {
  expect(Object.values(missingOf({ cause: { name }, evidence }) ?? {}).filter(Boolean)).toEqual(parts);
});

test("an unbound claim is named only if the pod has no other", () => {
  const shortage = { cause: { name: "VolumeClaimUnbound" }, evidence: "pod has unbound immediate claims" };
  expect([missingOf(shortage, ["a"])?.name, missingOf(shortage, ["a", "b"])]).toEqual(["a", undefined]);
});
