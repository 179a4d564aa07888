import { readdirSync, readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { afterAll, beforeAll, expect, jest, test } from "@jest/globals";
import { keys } from "../../core/argo/names.ts";
import { issueAuthority, issueServing } from "../../certs/issue.ts";
import { toBase64 } from "../../certs/pem.ts";
import { BUSYBOX, describeInLab, kubectl, removeNamespaces } from "../lab/lab.ts";
import { eventually } from "../support/eventually.ts";
import { createHome, doctor, getJson, install, leftovers, podsIn, servedBy, uninstall } from "./release.ts";
import * as work from "./workload.ts";

jest.setTimeout(400_000);
const HOUR = 3_600_000;
const policy = { deadlines: { ImageNotFound: "2s" } };

describeInLab("an installed release", () => {
  let home, team, argo;
  beforeAll(async () => {
    [home, team] = await Promise.all([createHome(), work.createTeam()]);
    argo = work.startArgoModel();
    await install(home, { policy });
    await eventually(async () => expect(await work.isStamped(team)).toBe(true));
  });
  afterAll(async () => {
    argo?.stop();
    await uninstall(home);
    await removeNamespaces(home, team);
  });

  const stored = async () => {
    const { data } = await getJson("-n", home, "secret/stallwatch-tls");
    return Object.fromEntries(Object.entries<string>(data).map(([key, value]) => [key, atob(value)]));
  };
  const store = (files) => {
    const data = Object.fromEntries(Object.entries<string>(files).map(([key, value]) => [key, toBase64(value)]));
    return kubectl("patch", "-n", home, "secret/stallwatch-tls", "--type=merge", "-p", JSON.stringify({ data }));
  };
  const untilServed = (isWanted) =>
    eventually(
      async () => {
        const now = await stored();
        expect(isWanted(now)).toBe(true);
        expect(await servedBy(home)).toEqual([now["tls.crt"], now["tls.crt"]]);
      },
      { interval: 1000 },
    );
  /** The API server keeps its connections, so only new pods make sure that it shakes hands again. */
  async function roll(round) {
    const old = (await podsIn(home, "webhook")).map(({ metadata }) => `pod/${metadata.name}`);
    await install(home, { policy, pods: { annotations: { round } } });
    await kubectl("wait", "-n", home, "--for=delete", "--timeout=90s", ...old);
  }
  async function expectNoGap(name, change) {
    const tally = await work.underStream(team, change);
    process.stderr.write(`${name}: ${JSON.stringify(tally)}\n`);
    expect(tally).toMatchObject({ refused: [], unstamped: [] });
    expect(tally.stamped).toBeGreaterThan(20);
  }

  test("a rolling upgrade leaves no pod refused or unstamped, and keeps the certificate", async () => {
    const before = await stored();
    await expectNoGap("rolling upgrade", () => roll("first"));
    expect(await stored()).toEqual(before);
  });

  test("so does the renewal of a certificate that has come of age", async () => {
    const before = await stored();
    const authority = { cert: before["ca.crt"], key: before["ca.key"] };
    const aged = await issueServing(
      authority,
      [`stallwatch-webhook.${home}.svc`],
      Date.now() - 2 * HOUR + 15_000,
      3 * HOUR,
    );
    await expectNoGap("leaf rotation", async () => {
      await store({ "tls.crt": aged.cert, "tls.key": aged.key });
      await untilServed((now) => now["tls.crt"] !== aged.cert && now["ca.crt"] === before["ca.crt"]);
      await sleep(3000);
    });
  });

  test("so does that of an authority, even when every pod is replaced straight after", async () => {
    const aged = await issueAuthority(Date.now() - 2 * HOUR + 25_000, 3 * HOUR);
    await expectNoGap("CA rotation", async () => {
      await store({ "ca.crt": aged.cert, "ca.key": aged.key });
      await untilServed((now) => now["ca.crt"] !== aged.cert);
      await roll("second");
    });
  });

  test("so does the replacement of a damaged Secret", async () => {
    await expectNoGap("damaged Secret", async () => {
      await store({ "ca.crt": "rubbish", "tls.key": "" });
      await untilServed((now) => now["ca.crt"] !== "rubbish");
      await sleep(3000);
    });
  });

  test("a caBundle that is wiped comes back", async () => {
    const wipe = JSON.stringify([{ op: "remove", path: "/webhooks/0/clientConfig/caBundle" }]);
    await kubectl("patch", "mutatingwebhookconfiguration/stallwatch", "--type=json", "-p", wipe);
    await eventually(() => expect(doctor().problems).toEqual([]));
  });

  test("when the leader is killed another takes over, and fails a waiting step at its first deadline", async () => {
    const deadline = 60_000;
    const annotations = { [`${keys.deadline}.ImageNotFound`]: `${deadline / 1000}s` };
    await work.submitLoop(team, "takeover", { items: 1, limit: 0, annotations });
    const { since } = await eventually(async () => {
      const [pod] = await work.podsOf(team, "takeover");
      expect(pod.metadata.annotations[keys.stall]).toContain("ImageNotFound");
      const about = `involvedObject.name=${pod.metadata.name},reason=Failed`;
      const { items } = await getJson("-n", team, "events", "--field-selector", about);
      return { since: Math.min(...items.map(({ firstTimestamp }) => Date.parse(firstTimestamp))) };
    });

    const lease = async () => (await getJson("-n", home, "lease/stallwatch-watchdog")).spec;
    const { holderIdentity } = await lease();
    const leader = (await podsIn(home, "watchdog")).find(({ metadata }) => holderIdentity.startsWith(metadata.name));
    const killedAt = Date.now();
    process.kill(processOf(leader), "SIGKILL"); // It gets no chance to give the Lease up.
    const next = await eventually(
      async () => {
        const spec = await lease();
        expect([holderIdentity, ""]).not.toContain(spec.holderIdentity);
        return spec;
      },
      { interval: 1000 },
    );

    await work.expectFailedAndRetried(team, "takeover", { attempts: 1 });
    const [pod] = await work.podsOf(team, "takeover");
    const takeover = Date.parse(next.acquireTime) - killedAt;
    const waited = Date.parse(JSON.parse(pod.metadata.annotations[keys.verdict]).at) - since;
    process.stderr.write(`takeover after ${takeover} ms; failed after ${waited} ms of ${deadline}\n`);
    expect(takeover).toBeLessThanOrEqual(20_000);
    expect(waited).toBeGreaterThanOrEqual(deadline);
    // A clock that began again at the takeover would run out no sooner than this.
    expect(waited).toBeLessThan(killedAt - since + deadline);
  });

  test("with every webhook replica down, pods are created and still enforced, and doctor says so", async () => {
    await install(home, { policy, pods: { annotations: { round: "second" } }, webhook: { replicas: 0 } });
    await eventually(async () => expect(await podsIn(home, "webhook")).toEqual([]), { interval: 1000 });
    await work.submitLoop(team, "unstamped");
    await work.expectFailedAndRetried(team, "unstamped", { stamped: false });
    const { problems, status } = doctor();
    expect(problems.map(({ check }) => check)).toEqual(["installed", "stamping", "validation"]);
    expect(status).toBe(1);
  });

  test("after an uninstall nothing is left, and workflows run on", async () => {
    await uninstall(home);
    await eventually(async () => expect(await leftovers(home)).toEqual([]));
    await work.submitLoop(team, "healthy", { image: BUSYBOX });
    expect(await work.ended(team, "healthy")).toMatchObject({ phase: "Succeeded" });
  });
});

/** The lab has a PID namespace of its own, so only its processes are in /proc. */
function processOf({ metadata }) {
  const read = (pid, file) => {
    try {
      return readFileSync(`/proc/${pid}/${file}`, "utf8").split("\0");
    } catch {
      return [];
    }
  };
  const isOurs = (pid) =>
    read(pid, "environ").includes(`HOSTNAME=${metadata.name}`) && read(pid, "cmdline").includes("serve");
  const found = readdirSync("/proc").filter((pid) => /^\d+$/.test(pid) && isOurs(pid));
  expect(found).toHaveLength(1);
  return Number(found[0]);
}
