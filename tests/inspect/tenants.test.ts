// What `policy` and `explain` give someone who may read one namespace, and in stallwatch's own at most the policy file.
import { afterAll, beforeAll, expect, test } from "@jest/globals";
import { SCOPE, SIGNPOST } from "../../cli/inspect/installed-policy.ts";
import { serveOverHttps } from "../../sandbox/api/https-server.ts";
import { file, stallwatch } from "../cli/command-line.ts";
import { loopbackIdentity } from "../support/identity.ts";
import { answer, MINUTE, openRig } from "../support/rig.ts";
import { oneStep, steps } from "../support/steps.ts";

const rig = openRig();
const kubeconfig = file("");
const inTeam = ["--kubeconfig", kubeconfig, "-n", "team"];
const [OURS, THEIRS, USUAL] = ["guard/sw-policy", "other/sw-policy", "stallwatch/stallwatch-policy"];
const THIRD = "third/sw-policy";
let access: { signposts?: string[]; readable?: string[]; isAdmin?: boolean };
let api;

async function transport(request) {
  const { signposts = [], readable = [], isAdmin } = access;
  const [path] = request.path.split("?");
  if (path.endsWith("/selfsubjectrulesreviews")) {
    const names = JSON.parse(request.body).spec.namespace === "team" ? signposts : [];
    const resourceRules = [{ verbs: ["get"] }, ...names.map((name) => ({ resourceNames: [SIGNPOST + name] }))];
    return { status: 201, headers: {}, body: [JSON.stringify({ status: { resourceRules } })] };
  }
  const isReadable = readable.some((name) => path.endsWith(`/namespaces/${name.replace("/", "/configmaps/")}`));
  return isAdmin || isReadable || /\/namespaces\/team(\/|$)/.test(path)
    ? rig.sandbox.api.transport(request)
    : answer(403);
}

beforeAll(async () => {
  rig.setMode("team", "enforce", { "stallwatch.io/deadline.ConfigMissing": "42m" });
  const labels = { "app.kubernetes.io/name": "stallwatch", "app.kubernetes.io/component": "policy" };
  for (const [place, deadline, scope] of [
    [OURS, "1h", "team,more"],
    [THEIRS, "2h", "team-b"],
    [THIRD, "2h", "team-c"],
    [USUAL, "3h", "elsewhere,team"],
  ]) {
    const [namespace, name] = place.split("/");
    // The last is hidden from a list, so that an administrator finds one release for the namespace.
    const metadata = { namespace, name, labels: place === USUAL ? {} : labels, annotations: { [SCOPE]: scope } };
    rig.store.put("configmaps", { metadata, data: { "policy.yaml": `deadlines: { ImageNotFound: ${deadline} }` } });
  }
  rig.submit("team", "typo", oneStep(steps.missingImage));
  await rig.advance(MINUTE);
  api = await serveOverHttps(transport, await loopbackIdentity());
  await api.writeKubeconfig(kubeconfig);
});

afterAll(async () => {
  rig.sandbox.stop();
  await api.close();
});

async function policy() {
  const { out, err } = await stallwatch("policy", ...inTeam, "-o", "json");
  const { causes, ...rest } = JSON.parse(out);
  return { ...rest, err, ...Object.fromEntries(causes.map(({ cause, deadline }) => [cause, deadline])) };
}

test.each([
  ["a tenant", { signposts: [OURS, OURS], readable: [OURS] }, OURS, "1h"],
  ["a tenant among two releases", { signposts: [THEIRS, OURS], readable: [OURS, THEIRS] }, OURS, "1h"],
  ["a tenant who may not read the other release's", { signposts: [THEIRS, OURS], readable: [OURS] }, OURS, "1h"],
  ["someone without the role, of the usual release", { readable: [USUAL] }, USUAL, "3h"],
  ["an administrator among two releases", { isAdmin: true }, OURS, "1h"],
])("%s gets the installed deadlines and the namespace's", async (_name, given, place, deadline) => {
  access = given;
  expect(await policy()).toMatchObject({
    policyFile: `ConfigMap ${place}`,
    policyFileProblem: null,
    ImageNotFound: deadline,
    ConfigMissing: "42m",
    err: "",
  });
  expect((await stallwatch("explain", "typo", ...inTeam)).out).toContain(`${deadline}, set by the policy file`);
});

test.each([
  [
    "who is not among its readers",
    { signposts: [OURS] },
    `may not read the cluster's policy file in ConfigMap ${OURS}`,
  ],
  ["with no role", {}, "may not read the cluster's policy file"],
  ["whose role names no ConfigMap", { signposts: ["../secrets/x"] }, "may not read the cluster's policy file"],
  [
    "whom no release serves",
    { signposts: [THEIRS, THIRD], readable: [THEIRS, THIRD] },
    "no release of stallwatch works in namespace team",
  ],
  ["who may read only another release's", { signposts: [OURS, THEIRS], readable: [THEIRS] }, `in ConfigMap ${OURS}`],
])("a tenant %s is told that the deadlines may not be true", async (_name, given, problem) => {
  access = given;
  const warning = expect.stringContaining(`${problem}, so these deadlines may not be the true ones`);
  expect(await policy()).toMatchObject({
    policyFile: null,
    policyFileProblem: expect.stringContaining(problem),
    ImageNotFound: "3m",
    err: warning,
  });
  expect((await stallwatch("policy", ...inTeam)).out).toContain("Policy file: not read (");
  expect((await stallwatch("explain", "typo", ...inTeam)).err).toEqual(warning);
});
