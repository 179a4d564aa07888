// The simulated cluster that the product is measured against, in real time.
import { setTimeout as sleep } from "node:timers/promises";
import { keys } from "../../../core/argo/names.ts";
import { systemClock } from "../../../kube/clock.ts";
import { serveOverHttps, type ServingIdentity } from "../../../sandbox/api/https-server.ts";
import type { Pod } from "../../../sandbox/objects.ts";
import { startSandbox } from "../../../sandbox/sandbox.ts";
import { Crowd } from "../cluster/crowd.ts";
import { Fleet } from "../cluster/fleet.ts";
import { type Flood, floods } from "../cluster/floods.ts";
import { machine } from "../cluster/machines.ts";
import { overlay } from "../cluster/overlay.ts";
import { type Recording, stalls, Steps } from "../cluster/steps.ts";
import { Stopwatch, type Timing } from "../cluster/stopwatch.ts";
import { BYSTANDER, namespaceOf, NAMESPACES, NOT_OPTED_IN, stamped } from "../cluster/template.ts";
import { Traffic } from "../cluster/traffic.ts";
import { offer } from "../worker.ts";

const DAY = 86_400;

const { api, argo, client } = startSandbox(systemClock);
const { store } = api;
const [crowd, traffic, steps, stopwatch] = [new Crowd(), new Traffic(store), new Steps(store), new Stopwatch(store)];
const fleet = new Fleet();
const requests: string[] = [];

for (let serial = 0; serial < NAMESPACES; serial++)
  store.put("namespaces", { metadata: { name: namespaceOf(serial), labels: { [keys.mode]: "enforce" } } });
store.put("namespaces", { metadata: { name: BYSTANDER, labels: { [keys.mode]: "enforce" } } });
store.put("namespaces", { metadata: { name: NOT_OPTED_IN } });

const leaseWrites: number[] = [];
store.subscribe("leases", () => leaseWrites.push(Date.now()));

const cluster = {
  async listen(identity: ServingIdentity, kubeconfig: string): Promise<void> {
    const transport = overlay(api.transport, store, crowd, traffic, fleet);
    const server = await serveOverHttps((request) => {
      requests.push(`${request.method} ${request.path}`);
      return transport(request);
    }, identity);
    await server.writeKubeconfig(kubeconfig);
  },

  /** One pod in a hundred is stalled, and far from its deadline. The totals include those and their Events. */
  async populate(pods: number, events: number): Promise<void> {
    const stalled = pods / 100;
    await cluster.addSteps(Object.keys(stalls) as Recording[], stalled, DAY, 0);
    // The recordings show their faults within three seconds.
    await sleep(4000);
    crowd.sizes = { pods: pods - stalled, events: Math.max(events - store.list({ plural: "events" }).length, 0) };
  },

  /** Running Workflows, of which the first `withPods` have a running pod. */
  addFleet(size: number, nodes: number, withPods: number): void {
    fleet.become(size, nodes);
    crowd.sizes = { pods: withPods, events: withPods };
  },

  changeFleet: (waiting: number[], message: string): void => fleet.change(waiting, message),

  /** The names of the Workflows that have had an Event of this reason. */
  told: (reason: string): string[] =>
    store
      .list<{ metadata: { name: string }; reason: string; involvedObject: { name: string } }>({ plural: "events" })
      .flatMap((event) => (event.reason === reason ? event.involvedObject.name : [])),

  addMachines(count: number): void {
    for (let serial = 0; serial < count; serial++) store.put("nodes", machine(serial));
  },

  populateWaiting: (recording: string, pods: number): void => crowd.become({ recording }, pods),
  flood: (flood: Flood, pods: number, namespace?: string): void => crowd.become({ ...floods[flood], namespace }, pods),

  /** Gives every Workflow an annotation of that many bytes. */
  annotateWorkflows(key: string, bytes: number): void {
    argo.stop();
    for (const { metadata, ...rest } of store.list({ plural: "workflows" })) {
      const annotations = { ...metadata.annotations, [key]: metadata.name.padEnd(bytes, "x") };
      store.put("workflows", { ...rest, metadata: { ...metadata, annotations } });
    }
  },

  /** Takes the recordings in turn, `pause` milliseconds apart. Returns the pods' names. */
  async addSteps(
    recordings: Recording[],
    count: number,
    deadlineSeconds: number,
    pause: number,
    namespace?: string,
  ): Promise<string[]> {
    const names = [];
    for (
      const began = Date.now();
      names.length < count;
      await sleep(Math.max(began + names.length * pause - Date.now(), 0))
    )
      names.push(steps.add(recordings[names.length % recordings.length]!, deadlineSeconds, 0, namespace));
    return names;
  },

  /** One overdue step in each. The model of Argo is stopped: it would spend the machine on reading them. */
  async addLargeWorkflows(count: number, nodes: number): Promise<void> {
    argo.stop();
    for (let made = 0; made < count; made++) steps.add("mount-secret-missing", 1, nodes - 1);
    await sleep(4000);
  },

  /** A workflow named `loop`, whose pods the model of Argo makes. */
  async addLoop(namespace: string, items: number, deadlineSeconds: number): Promise<void> {
    const withItems = Array.from({ length: items }, (_, item) => item);
    const templates = [
      { name: "loop", steps: [[{ name: "item", template: "work", withItems }]] },
      { name: "work", container: { image: "registry.test/missing/app:1", command: ["true"] } },
    ];
    const annotations = stamped({ [`${keys.deadline}.ImageNotFound`]: `${deadlineSeconds}s` });
    const spec = { entrypoint: "loop", podMetadata: { annotations }, templates };
    await client.create(
      { plural: "workflows", namespace },
      { apiVersion: "argoproj.io/v1alpha1", kind: "Workflow", metadata: { name: "loop" }, spec },
    );
  },

  startTraffic: (perSecond: number): void => traffic.start(perSecond),
  /** In seconds, the time since the last write included. */
  longestLeaseGap: (): number =>
    Math.max(0, ...leaseWrites.map((at, index) => (leaseWrites[index + 1] ?? Date.now()) - at)) / 1000,
  timings: (): Timing[] => [...stopwatch.timings.values()],
  /** `METHOD PATH` of each request that came over HTTPS since the last call. */
  takeRequests: (): string[] => requests.splice(0),

  census(): { running: number; countdowns: number } {
    const pods = store.list<Pod>({ plural: "pods" });
    return {
      running: pods.filter(({ status }) => status?.phase === "Running").length,
      countdowns: pods.filter(({ metadata }) => metadata.annotations?.[keys.stall]).length,
    };
  },
};

export type SimulatedCluster = typeof cluster;
offer(cluster);
