// The values in platforms/, against the rules that each vendor documents. Nothing here runs on those platforms.
import { readdirSync } from "node:fs";
import { expect, test } from "@jest/globals";
import { CHART, ofKind, podsOf, render, withHelm } from "./helm.ts";

const containersOf = (objects) => podsOf(ofKind(objects, /^Deployment$/)).flatMap(({ containers }) => containers);

const listensOn = (port: number) => (objects) => {
  const [webhook] = containersOf(objects);
  expect(webhook.args).toContain(`--port=${port}`);
  expect(webhook.ports).toContainEqual({ name: "https", containerPort: port, protocol: "TCP" });
};

const rules = {
  onKubeletsPort: listensOn(10250),
  offKubeletsPort(objects) {
    listensOn(10251)(objects);
    expect(JSON.stringify(objects)).not.toContain("10250");
  },
  linuxOnly(objects) {
    for (const pod of podsOf(objects)) expect(pod.nodeSelector).toEqual({ "kubernetes.io/os": "linux" });
  },
  nothingOfTheHost(objects) {
    expect(JSON.stringify(podsOf(objects))).not.toMatch(/"host(Network|Port|Path|PID)"|"privileged"/);
  },
  guaranteed(objects) {
    for (const { resources } of containersOf(objects)) {
      expect(resources.requests).toMatchObject({ cpu: expect.any(String), memory: expect.any(String) });
      expect(resources.limits).toEqual(resources.requests);
    }
  },
  autopilotsLeast(objects) {
    for (const { resources } of containersOf(objects))
      expect(resources.requests).toMatchObject({ cpu: "250m", memory: "512Mi" });
  },
  nothingForEveryAccount(objects) {
    const subjects = ofKind(objects, /Binding$/).flatMap(({ subjects }) => subjects);
    expect(new Set(subjects.map(({ kind }) => kind))).toEqual(new Set(["ServiceAccount"]));
  },
  noAdmissionsEnforcer(objects) {
    const configurations = ofKind(objects, /WebhookConfiguration$/);
    expect(configurations.map(({ metadata }) => metadata.annotations["admissions.enforcer/disabled"])).toEqual([
      "true",
      "true",
    ]);
  },
  assignedUser(objects) {
    for (const { securityContext } of podsOf(objects))
      expect(securityContext).toEqual({ runAsNonRoot: true, seccompProfile: { type: "RuntimeDefault" } });
  },
};

const platforms: [file: string, version: string, rules: (keyof typeof rules)[]][] = [
  ["aks.yaml", "v1.33.2", ["linuxOnly", "noAdmissionsEnforcer"]],
  ["eks-fargate.yaml", "v1.33.2-eks-0000000", ["offKubeletsPort", "guaranteed", "nothingOfTheHost"]],
  ["eks.yaml", "v1.33.2-eks-0000000", ["onKubeletsPort", "linuxOnly"]],
  [
    "gke-autopilot.yaml",
    "v1.33.2-gke.1000",
    ["onKubeletsPort", "nothingForEveryAccount", "guaranteed", "autopilotsLeast", "nothingOfTheHost"],
  ],
  ["gke.yaml", "v1.33.2-gke.1000", ["onKubeletsPort", "nothingForEveryAccount"]],
  ["openshift.yaml", "v1.33.2+0000000", ["assignedUser", "nothingOfTheHost"]],
];

test("every platform's file has rules", () => {
  expect(readdirSync(`${CHART}/platforms`).sort()).toEqual(platforms.map(([file]) => file));
});

withHelm("rendered (skipped without helm on the PATH or among the lab's tools)", () => {
  test.each(platforms)("%s on %s keeps to %j", (file, version, names) => {
    const objects = render("-f", `${CHART}/platforms/${file}`, `--kube-version=${version}`);
    expect(podsOf(objects)).toHaveLength(3);
    for (const name of names) rules[name](objects);
  });
});
