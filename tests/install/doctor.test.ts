// The simulated API server has no Deployments, Services or RBAC, so these cases are canned answers. The lab tests run
// doctor against a real one.
import { expect, test } from "@jest/globals";
import { newMark } from "../../core/argo/mark.ts";
import { keys } from "../../core/argo/names.ts";
import { issueAuthority, issueServing } from "../../certs/issue.ts";
import { toBase64 } from "../../certs/pem.ts";
import { writePause } from "../../core/decision/pause.ts";
import { impersonating } from "../../kube/impersonation.ts";
import { examine, isProblem } from "../../cli/inspect/doctor/doctor.ts";
import { doctorReport } from "../../cli/inspect/doctor/report.ts";
import { KubeClient } from "../../kube/client.ts";
import { VirtualClock } from "../../sandbox/clock.ts";
import { readPermissions, writePermissions } from "../../watchdog/permissions.ts";

const DAY = 86_400_000;
const NOW = new VirtualClock().now();
const [authority, stranger] = await Promise.all([issueAuthority(NOW - 100 * DAY), issueAuthority(NOW)]);
const issued = async (age, host = "sw-webhook.home.svc") =>
  toBase64((await issueServing(authority, [host], NOW - age * DAY)).cert);
const [due, overdue, expired, misnamed] = await Promise.all([issued(60), issued(73), issued(90), issued(0, "a.b.svc")]);
const ago = (span) => new Date(NOW - span).toISOString();
const refusal = (code, message) => ({ code, message });
const notFound = (name) => ({ ...refusal(404, "not found"), kind: "Status", reason: "NotFound", details: { name } });
const labelled = (name, mode) => ({ metadata: { name, labels: { [keys.mode]: mode } } });
const running = (name, image) => [{ spec: { containers: [{ name, image }] } }];
const WORKFLOW_PODS = "workflows.argoproj.io/workflow,workflows.argoproj.io/completed!=true";
const WATCHDOG = "system:serviceaccount:home:sw-watchdog";
const mayNot = (verb) => refusal(403, `forbidden: User "me" cannot ${verb} resource "x" in API group ""`);
const SCC = refusal(403, 'pods "step" is forbidden: unable to validate against any security context constraint');

function healthy() {
  const metadata = (name) => ({ name, namespace: "home", labels: { "app.kubernetes.io/instance": "sw" } });
  const deployment = (name, args) => ({
    metadata: metadata(`sw-${name}`),
    spec: { replicas: 2, template: { spec: { serviceAccountName: `sw-${name}`, containers: [{ name, args }] } } },
    status: { availableReplicas: 2 },
  });
  const configuration = (...names) => {
    const clientConfig = { service: { namespace: "home", name: "sw-webhook" }, caBundle: toBase64(authority.cert) };
    return [{ metadata: metadata("sw"), webhooks: names.map((name) => ({ name, clientConfig: { ...clientConfig } })) }];
  };
  return {
    deployments: [
      deployment("webhook", ["--tls-secret=tls", "--webhook-configuration=sw", "--state=state"]),
      deployment("watchdog", ["--lease=lease", "--state=state"]),
    ],
    mutatingwebhookconfigurations: configuration("pods.stallwatch.io", "probe.stallwatch.io"),
    validatingwebhookconfigurations: configuration("namespaces.stallwatch.io"),
    namespaces: [labelled("team-a", "Enforce")],
    tls: { data: { "tls.crt": due } },
    lease: { spec: { holderIdentity: "sw-watchdog-1", leaseDurationSeconds: 15, renewTime: ago(15_000) } },
    state: { data: { pause: writePause(NOW) } },
    workflows: [],
    "app=workflow-controller": running("workflow-controller", "quay.io/argoproj/workflow-controller:v3.7.18"),
    "POST pods": () => ({ metadata: { annotations: { [keys.policy]: "{}" } } }),
    [WORKFLOW_PODS]: [{ metadata: { name: "step" } }],
    "PATCH step": (patch) => patch,
    "POST namespaces": () => refusal(400, 'admission webhook "namespaces.stallwatch.io" denied the request: no'),
    "POST subjectaccessreviews": () => ({ status: { allowed: true } }),
  };
}

async function findingsOf(change, namespace = undefined) {
  const cluster = healthy();
  change(cluster);
  const transport = async ({ method, path, body, headers }) => {
    const { pathname, searchParams } = new URL(path, "https://canned");
    const last = pathname.split("/").at(-1);
    if (method !== "GET" && last !== "subjectaccessreviews") expect(searchParams.get("dryRun")).toBe("All");
    const found = last === "pods" ? (cluster[searchParams.get("labelSelector")] ?? []) : cluster[last];
    const answer =
      (method === "GET" ? found : cluster[`${method} ${last}`](JSON.parse(body), path, headers["Impersonate-User"])) ??
      (last === "workflows" ? refusal(404, "") : notFound(last));
    async function* chunks() {
      yield JSON.stringify(Array.isArray(answer) ? { items: answer } : answer);
    }
    return { status: answer.code ?? 200, headers: {}, body: chunks() };
  };
  const permissions = [...readPermissions, ...writePermissions];
  const clock = new VirtualClock();
  const as = (user) => new KubeClient(impersonating(transport, user), clock);
  return examine({ client: new KubeClient(transport, clock), as }, { permissions, namespace });
}

function enforcing(age, podUid = "uid") {
  const how = { order: "fence-first", exitCode: "-1", endRetries: false, machineLost: false } as const;
  const mark = newMark({
    cause: "ImageNotFound",
    phase: "Failed",
    message: "stallwatch: ImageNotFound: no such tag",
    at: ago(age),
    podUid,
    nodeId: "n",
    ...how,
  });
  const marks = { labels: { [keys.enforcing]: "true" }, annotations: { [keys.verdict]: JSON.stringify(mark) } };
  return (cluster) =>
    (cluster[keys.enforcing] = [{ metadata: { namespace: "team-a", name: "p", uid: "uid", ...marks } }]);
}

const controller = (image) => (cluster) => (cluster["app=workflow-controller"] = running("controller", image));
const argsOf = (cluster, index) => cluster.deployments[index].spec.template.spec.containers[0].args;

test.each([
  ["a healthy installation, with a certificate that is just due", () => {}],
  ["a namespace that is switched off", (c) => c.namespaces.push(labelled("team-b", "off"))],
  ["an enforcement that has just begun", enforcing(60_000)],
  ["a submitter's imitation of an old enforcement", enforcing(DAY, "another-uid")],
  ["a controller pinned by digest behind a port", controller("localhost:5000/argo:v4.1.2-fips@sha256:abc")],
  [
    "a quota that is full in the first namespace and not the second",
    (c) => {
      const stamp = c["POST pods"];
      c.namespaces.push(labelled("team-b", "observe"));
      c["POST pods"] = (_, path) => (path.includes("team-a") ? refusal(403, "exceeded quota") : stamp());
    },
  ],
])("nothing is reported for %s", async (_name, change) => {
  expect((await findingsOf(change)).filter(({ status }) => status !== "ok")).toEqual([]);
});

test.each([
  ["one replica down", (c) => (c.deployments[0].status.availableReplicas = 1), /^warn installed: webhook: 1 of 2/],
  [
    "a missing watchdog",
    (c) => c.deployments.pop(),
    /^fail installed: the watchdog's Deployment.*helm upgrade -n home sw/,
  ],
  ["a missing configuration", (c) => c.validatingwebhookconfigurations.pop(), /^fail installed: the Validating/],
  [
    "a state ConfigMap that the watchdog may only read",
    (c) =>
      (c["POST subjectaccessreviews"] = ({ spec: { resourceAttributes: asked } }) => ({
        status: { allowed: asked.name !== "state" || asked.verb !== "patch" },
      })),
    /^fail permissions: the watchdog's account, sw-watchdog, may not patch configmaps/,
  ],
  [
    "a missing permission",
    (c) =>
      (c["POST subjectaccessreviews"] = ({ spec }) => ({
        status: { allowed: spec.resourceAttributes.resource !== "pods" || !spec.resourceAttributes.subresource },
      })),
    /^fail permissions: the watchdog's account, sw-watchdog, may not patch pods\/status;/,
  ],
  [
    "no permission on Nodes",
    (c) =>
      (c["POST subjectaccessreviews"] = ({ spec }) => ({
        status: { allowed: spec.resourceAttributes.resource !== "nodes" },
      })),
    /^warn permissions: .* may not get nodes, list nodes, so .*watchdog.readNodes=true/,
  ],
  [
    "no permission on task sets",
    (c) =>
      (c["POST subjectaccessreviews"] = ({ spec }) => ({
        status: { allowed: spec.resourceAttributes.resource !== "workflowtasksets" },
      })),
    /^fail permissions: .* may not get workflowtasksets.* patch workflowtasksets/,
  ],
  [
    "a webhook configuration from before there were moves",
    (c) => c.mutatingwebhookconfigurations[0].webhooks.pop(),
    /^warn steering: .* no entry probe.stallwatch.io, so no pod is moved; .*helm upgrade/,
  ],
  [
    "a webhook that may not read the state ConfigMap",
    (c) =>
      (c["POST subjectaccessreviews"] = ({ spec }) => ({
        status: { allowed: spec.user === WATCHDOG || spec.resourceAttributes.name !== "state" },
      })),
    /^warn steering: the webhook's account, sw-webhook, may not list configmaps.*watch configmaps.*no pod is moved/,
  ],
  [
    "a webhook that is not told of the state ConfigMap",
    (c) => argsOf(c, 0).pop(),
    /^warn steering: the webhook does not read the watchdog's ConfigMap, state,/,
  ],
  ["a renewal that is overdue", (c) => (c.tls.data["tls.crt"] = overdue), /^warn certificate: it expires soon.*logs/],
  ["an expired certificate", (c) => (c.tls.data["tls.crt"] = expired), /^fail certificate: it expired at 2030-01-01/],
  ["a certificate for another name", (c) => (c.tls.data["tls.crt"] = misnamed), /not for sw-webhook.home.svc/],
  ["an empty Secret", (c) => (c.tls = {}), /^fail certificate: .* no readable tls.crt/],
  ["a deleted Secret", (c) => delete c.tls, /^fail certificate: the Secret home\/tls is missing.*helm upgrade/],
  ["a Secret that may not be read", (c) => (c.tls = refusal(403, "forbidden")), /^skipped certificate.*administrator/],
  [
    "another's CA in a caBundle",
    (c) => (c.mutatingwebhookconfigurations[0].webhooks[0].clientConfig.caBundle = toBase64(stranger.cert)),
    /^fail certificate: its CA is not in the caBundle of pods.stallwatch.io;/,
  ],
  ["a pod that comes back unstamped", (c) => (c["POST pods"] = (pod) => pod), /^fail stamping: .*open port 10250/],
  ["a bad mode that is let through", (c) => (c["POST namespaces"] = (sent) => sent), /^fail validation/],
  [
    "a refusal that is another webhook's",
    (c) => (c["POST namespaces"] = () => refusal(400, 'admission webhook "x" denied the request: stallwatch.io/mode')),
    /^skipped validation/,
  ],
  [
    "admission that refuses the watchdog's patches and nobody else's",
    (c) => (c["PATCH step"] = (patch, _, user) => (user === WATCHDOG ? SCC : patch)),
    /^fail marking: .*labels and annotations on team-a\/step, as the watchdog's account, .*security context/,
  ],
  [
    "a quota that charges for the deadline",
    (c) => (c["PATCH step"] = (patch) => (patch.spec ? refusal(403, "exceeded quota: terminating") : patch)),
    /^warn marking: .*activeDeadlineSeconds .*exceeded quota/,
  ],
  [
    "a refused patch by someone who may not impersonate",
    (c) => (c["PATCH step"] = (_patch, _, user) => (user ? mayNot("impersonate") : SCC)),
    /^fail marking: .*with your own rights.*security context/,
  ],
  [
    "someone who may neither impersonate nor patch",
    (c) => (c["PATCH step"] = (_patch, _, user) => mayNot(user ? "impersonate" : "patch")),
    /^skipped marking: .*cannot patch.*administrator/,
  ],
  ["no pod to try a patch on", (c) => delete c[WORKFLOW_PODS], /^skipped marking: .*while a workflow runs/],
  ["a pod that goes before the patch", (c) => (c["PATCH step"] = () => undefined), /^skipped marking/],
  ["a Lease that nobody holds", (c) => (c.lease = {}), /^fail leader: no watchdog leads/],
  ["a leader that has gone quiet", (c) => (c.lease.spec.renewTime = ago(16_000)), /^fail leader: .* 16 s ago/],
  [
    "a misspelt mode",
    (c) => c.namespaces.push(labelled("b", "enforse")),
    /^warn namespaces: b counts as off.*enforce\?/,
  ],
  [
    "a namespace outside the release's list",
    (c) => argsOf(c, 1).push("--only-namespaces=team-a") && c.namespaces.push(labelled("team-b", "enforce")),
    /^warn namespaces: team-b has opted in, and no release covers it/,
  ],
  [
    "a pause everywhere",
    (c) => (c.state.data.pause = writePause(NOW + DAY)),
    /anywhere until 2030-01-02.*; stallwatch resume$/,
  ],
  [
    "a pause with no end",
    (c) => (c.state.data["pause.b"] = writePause(Infinity)),
    /in b until it is resumed; .* -n b$/,
  ],
  ["an Argo that is too old", controller("argo:v3.3.10"), /^warn argo: Argo Workflows 3.3.10 is not among/],
  ["an Argo that is too new", controller("argo:v4.10.0"), /^warn argo: Argo Workflows 4.10.0 is not among/],
  ["an Argo with no version", controller("10.0.0.1:5000/argo:latest"), /^skipped argo/],
  ["no Argo", (c) => delete c.workflows, /^fail argo: the cluster has no Workflow kind/],
  ["a half-finished enforcement", enforcing(6 * 60_000), /^fail enforcements: .*team-a\/p.*stallwatch drain/],
])("%s is the one thing reported, with its fix", async (_name, change, expected) => {
  const findings = (await findingsOf(change)).filter(({ status }) => status !== "ok");
  expect(findings.map((one) => `${one.status} ${one.check}: ${one.message}; ${one["fix"]}`)).toEqual([
    expect.stringMatching(expected),
  ]);
});

test("after an uninstall, even a new enforcement is a leftover", async () => {
  const findings = await findingsOf((cluster) => {
    enforcing(1000)(cluster);
    Object.assign(cluster, { deployments: [], mutatingwebhookconfigurations: [], validatingwebhookconfigurations: [] });
  });
  expect(findings.filter(isProblem).map(({ check }) => check)).toEqual(["installed", "enforcements"]);
});

test.each([
  ["home", 0],
  ["team-a", 0],
  ["elsewhere", 1],
])("with -n %s there are %d problems", async (namespace, count) => {
  expect((await findingsOf(() => {}, namespace)).filter(isProblem)).toHaveLength(count);
});

test("the report puts each fix under its finding, and no escape from the cluster reaches it", async () => {
  const findings = await findingsOf((cluster) => {
    cluster.namespaces = [];
    cluster.lease.spec.holderIdentity = "a\u001b[2Jb";
  });
  const report = doctorReport(findings);
  expect(report).toContain("  ok       leader        a [2Jb leads\n\nCluster\n");
  expect(report).toMatch(/WARN +namespaces +no namespace has opted in\n +fix: kubectl label /);
  expect(report).toMatch(/\n1 problem found\. 2 checks could not be made\.$/);
});
