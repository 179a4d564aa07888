// `helm upgrade` from the chart and the program in PREVIOUS_RELEASE_DIR, with stalls under way.
// On real Argo if there is one, else on the model.
import { readFileSync } from "node:fs";
import { resolve } from "node:path";
import { afterEach, expect, test } from "@jest/globals";
import { keys } from "../../core/argo/names.ts";
import { systemClock } from "../../kube/clock.ts";
import { labCluster } from "../lab/lab-cluster.ts";
import { apply, describeInLab, kubeconfig, kubectl, removeNamespaces, run } from "../lab/lab.ts";
import { startArgo } from "../lab/real-argo.ts";
import { RELEASE_0_2_0 } from "../released/release.ts";
import { eventually } from "../support/eventually.ts";
import { oneStep, steps } from "../support/workflows.ts";
import { assembleImage, CHART, createHome, doctor, getJson, helm, logsOf, uninstall } from "./release.ts";
import * as work from "./workload.ts";

/** Longer than the upgrade takes. */
const DEADLINE = 150_000;
const POLICY = { deadlines: { ImageNotFound: "2s", VolumeSourceMissing: "1h" } };
const cleanUps = [];

const imageFlags = ({ repository, tag }) => ["--set", `image.repository=${repository},image.tag=${tag}`];
const annotationOf = (pod, key: string) => JSON.parse(pod.metadata.annotations[key]);
const firstPod = async (namespace: string, name: string) =>
  (await work.podsOf(namespace, name)).toSorted((a, b) =>
    a.metadata.creationTimestamp.localeCompare(b.metadata.creationTimestamp),
  )[0];

/** Returns the paths in PREVIOUS_RELEASE_DIR, which must be the unpacked npm package of 0.2.0. */
function findPreviousRelease() {
  const getPath = (name: string) => resolve(process.env.PREVIOUS_RELEASE_DIR, name);
  const chart = getPath("charts/stallwatch");
  expect(readFileSync(resolve(chart, "Chart.yaml"), "utf8")).toContain(`\nversion: ${RELEASE_0_2_0.version}\n`);
  return { program: getPath("dist/stallwatch.js"), chart };
}

async function upgradeWithStalls(flagsAfter: (values: string[]) => string[]) {
  const old = findPreviousRelease();
  const [home, team, paused] = await Promise.all([createHome(), work.createTeam(), work.createTeam()]);
  cleanUps.push(() => uninstall(home).then(() => removeNamespaces(home, team, paused)));
  const argo = process.env.ARGO_BIN_DIR ? await startArgo({ DEFAULT_REQUEUE_TIME: "1s" }) : work.startArgoModel();
  cleanUps.push(() => argo.stop());

  const values = ["-f", RELEASE_0_2_0.getPath("values.yaml"), "--set-json", `policy=${JSON.stringify(POLICY)}`];
  const deploy = async (chart: string, program: string, flags: string[]) =>
    helm(
      ...["upgrade", "--install", "stallwatch", chart, "-n", home, "--wait", "--timeout=180s"],
      ...flags,
      ...imageFlags(await assembleImage(program)),
    );
  const command = (program: string, ...args: string[]) =>
    run(process.execPath, [program, ...args, "--kubeconfig", kubeconfig]);
  await deploy(old.chart, old.program, values);
  await eventually(async () => expect(await work.isStamped(team)).toBe(true));
  await command(old.program, "pause", "-n", paused, "--reason", "a migration");

  // Every countdown that either release writes on the first attempt.
  const deadlines = new Set();
  const cluster = await labCluster("none");
  cleanUps.push(() => cluster.stop());
  const note = ({ metadata: { annotations = {} } }) => {
    if (annotations["workflows.argoproj.io/node-name"]?.match(/^soon.*\(0\)$/) && annotations[keys.stall])
      deadlines.add(JSON.parse(annotations[keys.stall]).deadline);
  };
  void cluster.client.follow(systemClock, { plural: "pods", namespace: team }, {}, { onList() {}, onChange: note });

  const overrides = { [`${keys.deadline}.ImageNotFound`]: `${DEADLINE / 1000}s` };
  await work.submitLoop(team, "soon", { items: 1, annotations: overrides });
  await work.submitLoop(paused, "held", { items: 1, limit: 0 });
  for (const name of ["late", "mended"]) {
    const metadata = { namespace: team, name };
    await apply({
      apiVersion: "argoproj.io/v1alpha1",
      kind: "Workflow",
      metadata,
      spec: oneStep(steps.secretVolume(name)),
    });
  }
  const stored = async () => {
    const [late, secret, state, policy] = await Promise.all([
      firstPod(team, "late"),
      ...["secret/stallwatch-tls", "configmap/stallwatch-state", "configmap/stallwatch-policy"].map((name) =>
        getJson("-n", home, name),
      ),
    ]);
    const { cause, since, deadline } = annotationOf(late, keys.stall);
    const stamp = late.metadata.annotations[keys.policy];
    return {
      late: { uid: late.metadata.uid, stamp, cause, since, deadline },
      data: [secret.data, state.data, policy.data],
    };
  };
  const before = await eventually(stored);
  const soon = await eventually(async () => annotationOf(await firstPod(team, "soon"), keys.stall));
  await eventually(async () => annotationOf(await firstPod(team, "mended"), keys.stall));
  const oldPods = (await kubectl("get", "pods", "-n", home, "-o", "name")).trim().split("\n");

  const tally = await work.underStream(team, async () => {
    await deploy(CHART, "dist/stallwatch.js", flagsAfter(values));
    await kubectl("wait", "-n", home, "--for=delete", "--timeout=90s", ...oldPods);
  });
  expect(tally).toMatchObject({ refused: [], unstamped: [] });
  expect(tally.stamped).toBeGreaterThan(20);
  expect(Date.now()).toBeLessThan(Date.parse(soon.deadline));
  await kubectl("create", "secret", "generic", "mended", "-n", team);

  await eventually(async () => expect(await work.podsOf(team, "soon")).toHaveLength(2), { timeout: DEADLINE + 60_000 });
  const { at, cause } = annotationOf(await firstPod(team, "soon"), keys.verdict);
  expect([cause, deadlines]).toEqual(["ImageNotFound", new Set([soon.deadline])]);
  expect(Date.parse(at)).toBeGreaterThanOrEqual(Date.parse(soon.deadline));
  expect(await work.ended(team, "mended")).toMatchObject({ phase: "Succeeded", attempts: [{ phase: "Succeeded" }] });
  expect(await stored()).toEqual(before);
  expect((await firstPod(paused, "held")).metadata.annotations[keys.verdict]).toBeUndefined();
  expect(await logsOf(home)).not.toMatch(/HTTP 403/);

  await command("dist/stallwatch.js", "resume", "-n", paused);
  await eventually(() => expect(doctor().problems).toEqual([]));
}

describeInLab("an upgrade from 0.2.0", () => {
  afterEach(async () => {
    for (const cleanUp of cleanUps.splice(0).reverse()) await cleanUp();
  }, 300_000);

  const testUpgrade = process.env.PREVIOUS_RELEASE_DIR
    ? test
    : (title: string, body: () => Promise<void>) =>
        test.skip(`${title} (skipped: PREVIOUS_RELEASE_DIR is not set)`, body);
  const kept = "keeps the deadlines, the stamps, the pause, the policy and the certificate, and stamps throughout";
  testUpgrade(`with its values file ${kept}`, () => upgradeWithStalls((values) => values), 900_000);
  testUpgrade(`with --reuse-values ${kept}`, () => upgradeWithStalls(() => ["--reuse-values"]), 900_000);
});
