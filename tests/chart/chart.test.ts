import { readdirSync, readFileSync } from "node:fs";
import { expect, test } from "@jest/globals";
import { load, loadAll } from "js-yaml";
import { SCOPE, SIGNPOST } from "../../cli/inspect/installed-policy.ts";
import { keys } from "../../core/argo/names.ts";
import { CHART, helm, ofKind, podsOf, render, template, webhooksOf, withHelm } from "./helm.ts";

const manifest = JSON.parse(readFileSync("package.json", "utf8"));

test("the chart's versions are the package's", () => {
  const chart = load(readFileSync(`${CHART}/Chart.yaml`, "utf8"));
  expect(chart).toMatchObject({ version: manifest.version, appVersion: manifest.version });
});

withHelm("rendered (skipped without helm on the PATH or among the lab's tools)", () => {
  const variants = readdirSync(`${CHART}/ci`).sort();
  const rendered = new Map();
  const variant = (name) => rendered.get(name) ?? rendered.set(name, render("-f", `${CHART}/ci/${name}`)).get(name);

  // A snapshot that holds on every run also shows that nothing in the chart is random.
  test("the defaults match their snapshot", () => {
    const objects = variant("default-values.yaml").filter(({ kind }) => kind !== "Pod");
    expect(outline(objects).join("\n")).toMatchSnapshot();
  });

  test.each(variants.filter((name) => name !== "default-values.yaml"))("%s changes what its snapshot says", (name) => {
    const [before, after] = ["default-values.yaml", name].map((one) => outline(variant(one)));
    const only = (lines, others, sign) => lines.filter((line) => !others.includes(line)).map((line) => sign + line);
    expect([...only(before, after, "- "), ...only(after, before, "+ ")].join("\n")).toMatchSnapshot();
  });

  test.each([
    ["namespaces={team-a}", ["ClusterRole"]],
    ["watchdog.readNodes=null", ["ClusterRole"]],
    ["watchdog.readNodes=false", []],
  ])("with %s, Nodes are granted by %j", (value, kinds) => {
    const roles = render("--set", value).filter(({ rules }) => rules?.some((one) => one.resources.includes("nodes")));
    expect(roles.map(({ kind }) => kind)).toEqual(kinds);
  });

  test.each([
    ["logLevel=info", []],
    ["watchdog.workflowMessage=null", []],
    ["watchdog.workflowMessage=false", ["watchdog"]],
    ["watchdog.workflowMessage=false,watchdog.sidecar=true", ["watchdog"]],
  ])("with %s, --no-workflow-message goes to %j", (value, names) => {
    const containers = podsOf(render("--set", value)).flatMap((pod) => pod.containers);
    expect(containers.filter(({ args }) => args?.includes("--no-workflow-message")).map(({ name }) => name)).toEqual(
      names,
    );
  });

  const forTenants = (objects) => objects.filter(({ metadata }) => metadata.name === "stallwatch-tenant");
  test.each([
    ["tenants.enabled=true", ["ClusterRole", "Role", "RoleBinding"], ["system:authenticated"]],
    ["tenants=null", ["ClusterRole", "Role", "RoleBinding"], ["system:authenticated"]],
    ['tenants.policyReaders=["a","007"]', ["ClusterRole", "Role", "RoleBinding"], ["a", "007"]],
    ["tenants.policyReaders=[]", ["ClusterRole"], []],
    ["tenants.enabled=false", [], []],
  ])("with %s, tenants get %j, and %j may read the policy file", (value, kinds, groups) => {
    const objects = forTenants(render("--set-json", value));
    expect(objects.map(({ kind }) => kind).sort()).toEqual(kinds);
    expect(objects.flatMap(({ subjects = [] }) => subjects.map(({ name }) => name))).toEqual(groups);
  });

  test.each(variants)("%s lets tenants only read, and of the release's objects only the policy file", (name) => {
    const [[shared], [own]] = [/^ClusterRole$/, /^Role$/].map((kind) => ofKind(forTenants(variant(name)), kind));
    expect(shared.metadata.labels["rbac.authorization.k8s.io/aggregate-to-view"]).toBe("true");
    expect(["get", "list"]).toEqual(expect.arrayContaining(shared.rules.flatMap(({ verbs }) => verbs)));
    const byName = (one) => [{ apiGroups: [""], resources: ["configmaps"], resourceNames: [one], verbs: ["get"] }];
    expect(shared.rules.filter(({ resources }) => /configmaps|secrets/.test(resources.join()))).toEqual(
      byName(`${SIGNPOST}guard/stallwatch-policy`),
    );
    expect([own.metadata.namespace, own.rules]).toEqual(["guard", byName("stallwatch-policy")]);
  });

  test("a release that keeps to some namespaces names them on its policy file", () => {
    const { metadata } = variant("locked-down-values.yaml").find((one) => one.metadata.name === "stallwatch-policy");
    expect(metadata.annotations).toEqual({ [SCOPE]: "team-a,team-b" });
  });

  test.each(variants)("%s fails open, ships no key and runs without privileges", (name) => {
    const objects = variant(name);
    expect(webhooksOf(objects)).toHaveLength(5);
    for (const webhook of webhooksOf(objects)) {
      expect(webhook).toMatchObject({ failurePolicy: "Ignore", timeoutSeconds: 3, sideEffects: "None" });
      expect(webhook.clientConfig.caBundle).toBeUndefined();
    }
    for (const secret of ofKind(objects, /^Secret$/)) expect(secret.data ?? secret.stringData).toBeUndefined();
    for (const pod of podsOf(objects)) {
      expect(pod.securityContext).toMatchObject({ runAsNonRoot: true, seccompProfile: { type: "RuntimeDefault" } });
      for (const { securityContext } of pod.containers)
        expect(securityContext).toEqual({
          allowPrivilegeEscalation: false,
          readOnlyRootFilesystem: true,
          capabilities: { drop: ["ALL"] },
        });
    }
    for (const rule of ofKind(objects, /Role$/).flatMap(({ rules }) => rules)) {
      expect(JSON.stringify(rule)).not.toContain("*");
      if (/secrets|configmaps|configurations/.test(rule.resources.join())) expect(rule.resourceNames).toHaveLength(1);
    }
  });

  test("with a list of namespaces, nothing of a workflow's can be read or written elsewhere", () => {
    const objects = variant("locked-down-values.yaml");
    const touchesWork = ({ rules }) => rules.some(({ resources }) => /pods|events|workflow/.test(resources.join()));
    const roles = ofKind(objects, /Role$/).filter(touchesWork);
    const isListed = ({ metadata }) => ["team-a", "team-b"].includes(metadata.namespace);
    expect(new Set(roles.filter(isListed).map(({ metadata }) => metadata.namespace)).size).toBe(2);
    // Kubernetes keeps the Events of Nodes there.
    expect(roles.filter((role) => !isListed(role)).map(({ metadata, rules }) => [metadata.namespace, rules])).toEqual([
      ["default", [{ apiGroups: [""], resources: ["events"], verbs: ["create", "patch"] }]],
    ]);
  });

  test.each([
    ["namespaces={team-a}", ["Role", "RoleBinding"]],
    ["namespaces={default}", []],
    ["namespaces={team-a},watchdog.readNodes=false", []],
    ["logLevel=info", []],
  ])("with %s, the Events of Nodes need %j of their own", (value, kinds) => {
    const objects = render("--set", value).filter(({ metadata }) => metadata.name.endsWith("-node-events"));
    expect(objects.map(({ kind }) => kind)).toEqual(kinds);
  });

  test.each(variants)("%s lets the webhook read the notes of moves, and not write them", (name) => {
    const objects = variant(name);
    const roles = ofKind(objects, /Role$/).filter(({ metadata }) => metadata.name.includes("webhook"));
    expect(roles.flatMap(({ rules }) => rules).filter(({ resources }) => resources.includes("configmaps"))).toEqual([
      { apiGroups: [""], resources: ["configmaps"], resourceNames: ["stallwatch-state"], verbs: ["list", "watch"] },
    ]);
    const serving = podsOf(ofKind(objects, /^Deployment$/)).flatMap(({ containers }) => containers);
    expect(serving.map(({ args }) => args.includes("--state=stallwatch-state"))).toEqual([true, true]);
  });

  test.each(variants)("%s sends the webhook only those updates of pods that are probes", (name) => {
    const [creations, probe] = ofKind(variant(name), /^MutatingWebhookConfiguration$/)[0].webhooks;
    expect(creations.rules).toMatchObject([{ operations: ["CREATE"] }]);
    expect(probe).toMatchObject({
      name: "probe.stallwatch.io",
      rules: [{ operations: ["UPDATE"], resources: ["pods"] }],
      objectSelector: { matchExpressions: [{ key: keys.probe, operator: "Exists" }] },
    });
    expect([probe.clientConfig, probe.namespaceSelector]).toEqual([
      creations.clientConfig,
      creations.namespaceSelector,
    ]);
  });

  test("given a caBundle, the webhook may not touch its configurations", () => {
    const pem = "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n";
    const objects = render("--set-json", `certificates=${JSON.stringify({ existingSecret: "tls", caBundle: pem })}`);
    expect(JSON.stringify(ofKind(objects, /Role$/))).not.toMatch(/webhookconfigurations|secrets/);
    for (const { clientConfig } of webhooksOf(objects)) expect(atob(clientConfig.caBundle)).toBe(pem);
  });

  test.each([
    ["1.29.0", "logLevel=info", 1],
    ["1.29.0", "watchdog.flowSchema=null", 1],
    ["1.29.0", "watchdog.flowSchema=false", 0],
    ["1.28.9", "logLevel=info", 0],
  ])("on %s with %s, there is %i FlowSchema", (version, value, count) => {
    expect(ofKind(render(`--kube-version=${version}`, "--set", value), /^FlowSchema$/)).toHaveLength(count);
  });

  test.each(variants)("%s gives priority to all that the watchdog may do with its Lease, and no more", (name) => {
    const [{ subjects, resourceRules }] = ofKind(variant(name), /^FlowSchema$/)[0].spec.rules;
    const rules = ofKind(variant(name), /Role$/).flatMap(({ rules }) => rules);
    const verbs = rules.filter(({ resources }) => resources.includes("leases")).flatMap(({ verbs }) => verbs);
    expect(subjects.map(({ serviceAccount }) => serviceAccount)).toEqual([
      { namespace: "guard", name: "stallwatch-watchdog" },
    ]);
    expect(resourceRules).toMatchObject([{ resources: ["leases"], namespaces: ["guard"] }]);
    expect(resourceRules[0].verbs.toSorted()).toEqual(verbs.toSorted());
  });

  test("a cluster from before match conditions gets none", () => {
    expect(JSON.stringify(render("--kube-version=1.26.0"))).not.toMatch(/matchConditions|unhealthyPodEvictionPolicy/);
  });

  test("the longest release name still gives valid, distinct names", () => {
    const { stdout } = helm("template", "r".repeat(53), CHART, "--kube-version=1.34.0");
    const objects = loadAll(stdout).filter(Boolean);
    expect(new Set(objects.map(({ kind, metadata }) => `${kind}/${metadata.name}`)).size).toBe(objects.length);
    for (const { metadata } of ofKind(objects, /^Service$/)) expect(metadata.name).toMatch(/^[a-z][-a-z]{0,62}$/);
  });

  test.each([
    ["a tag that is all digits", "image.tag=20260101", '"image":"stallwatch:20260101"'],
    ["a registry with a port", "image.repository=localhost:5000/sw", '"image":"localhost:5000/sw:0'],
    ["a namespace that is all digits", "namespaces={a,007}", '"namespace":"007"'],
    ["a memory limit in gigabytes", "webhook.resources.limits.memory=0.5Gi", "--max-old-space-size=352"],
    ["no resources", "webhook.resources=null", '"command":["node","/app/stallwatch.mjs"]'],
    ["a deadline", "policy.deadlines.ImageNotFound=5m", "ImageNotFound: 5m"],
    ["a heal", "policy.heals.MainFinished=never", "MainFinished: never"],
    ["afterStart", "policy.afterStart=fail", "afterStart: fail"],
    ["a family's alias in lower case", "policy.deadlines.imagepullbackoff=never", "imagepullbackoff: never"],
    [
      "a limit on a cause of one's own",
      "policy.limits.Mine.max=1h,policy.causes[0].name=Mine,policy.causes[0].family=FailedMount," +
        "policy.causes[0].pattern=x,policy.causes[0].deadline=1m",
      "name: Mine",
    ],
    [
      "a folder for the dashboard",
      "monitoring.dashboard.enabled=true,monitoring.dashboard.annotations.grafana_folder=Argo",
      '"annotations":{"grafana_folder":"Argo"}',
    ],
    ["a parent chart's globals", "global.team=a", "stallwatch-webhook"],
  ])("%s is accepted", (_name, setting, expected) => {
    expect(JSON.stringify(render("--set", setting))).toContain(expected);
  });

  test.each([
    ["a misspelt key", "watchdog.sidcar=true", /sidcar/],
    ["a misspelt key in the policy", "policy.deadline.ImageNotFound=5m", /deadline/],
    ["a misspelt cause", "policy.limits.ImageNotFuond.max=5m", /policy.limits.ImageNotFuond is not a cause/],
    ["a deadline with no unit", "policy.deadlines.ImageNotFound=5", /ImageNotFound/],
    ["a misspelt heal", "policy.heals.SandboxFaild=1m", /policy.heals.SandboxFaild .* did you mean SandboxFailed\?/],
    ["two letters swapped", "policy.deadlines.imagenotfuond=1m", /did you mean ImageNotFound\?/],
    ["a name that is like no cause", "policy.heals.x=1m", /policy.heals.x is not a cause or a family; `stallwatch/],
    ["a heal with no unit", "policy.heals.SandboxFailed=5", /policy.heals.SandboxFailed/],
    ["a misspelt afterStart", "policy.afterStart=fial", /policy.afterStart.*report.*fail/],
    ["a tag in the repository", "image.repository=example.com/sw:1", /repository/],
    ["a switch in words", "watchdog.workflowMessage=off", /workflowMessage/],
    ["running as root", "pods.runAsUser=0", /runAsUser/],
    ["a switch that only a parent chart can act on", "enabled=false", /needs `condition: stallwatch.enabled`/],
    ["a namespace given twice", "namespaces={a,a}", /namespaces/],
    ["kube-system", "namespaces={kube-system}", /cannot include kube-system/],
    ["two sources of certificates", "certificates.certManager.enabled=true,certificates.existingSecret=a", /set one/],
    ["an issuer without cert-manager", "certificates.certManager.issuerRef.name=a", /needs certificates.certManager/],
    ["a caBundle without a Secret", "certificates.caBundle=a", /needs certificates.existingSecret/],
    ["a caBundle in base64", "certificates.existingSecret=a,certificates.caBundle=LS0t", /must be PEM/],
    ["one port for two jobs", "webhook.metricsPort=10250", /must differ/],
    ["one port for two containers", "watchdog.sidecar=true,watchdog.metricsPort=8080", /share a pod/],
    ["a sidecar with no pod", "watchdog.sidecar=true,webhook.replicas=0", /stops the watchdog too/],
    ["the kubelet's port on the host", "webhook.hostNetwork=true", /10250 is the kubelet's/],
    ["network rules that would be ignored", "networkPolicy.egress[0].ports[0].port=443", /need networkPolicy.enabled/],
  ])("%s is refused", (_name, setting, message) => {
    expect(template("--set", setting)).toMatchObject({ status: 1, stderr: expect.stringMatching(message) });
  });
});

/** A line for each short part of each object, so that a snapshot's diff says where it is. */
function outline(objects) {
  const lines = (value, path) => {
    const whole = JSON.stringify(value);
    if (typeof value !== "object" || whole.length <= 130) return [`${path}: ${whole}`];
    return Object.entries(value).flatMap(([key, item]) => lines(item, `${path}.${item?.name ?? key}`));
  };
  const isRelease = (key) => /^(helm\.sh\/chart|app\.kubernetes\.io\/(version|managed-by))$/.test(key);
  // Helm 3 and 4 order the kinds differently.
  const ordered = objects.toSorted((a, b) => a.kind.localeCompare(b.kind, "en"));
  const source = JSON.stringify(ordered, (key, value) => (isRelease(key) ? undefined : value));
  // Not where it is only a part of an address, such as 192.0.2.0.
  const version = new RegExp(`(?<![\\d.])${manifest.version.replaceAll(".", "\\.")}`, "g");
  return JSON.parse(source.replace(version, "VERSION")).flatMap(({ kind, metadata, ...rest }) => {
    const { name, namespace, ...marks } = metadata;
    return lines({ ...marks, ...rest }, [kind, namespace, name].filter(Boolean).join("/"));
  });
}
