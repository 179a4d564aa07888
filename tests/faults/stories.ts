// Starts that no recording holds, for the simulated kubelet to play. Each ends with main running, and none may be failed.
import type { Frame, Script } from "../../sandbox/kubelet/script.ts";
import { timestamp } from "../../sandbox/objects.ts";
import { errors, IMAGE, T0 } from "../support/pods.ts";
import { MINUTE, SECOND } from "../support/rig.ts";
import type { Random } from "./random.ts";
import type { Times } from "./spells.ts";

export type Story = (random: Random, times: Times) => Script;

const waiting = (reason = "PodInitializing", message = undefined) => ({ waiting: { reason, message } });

/** A pod that has just been created. Each call adds to its script. */
function newPod(initNames = ["init"]) {
  const frames: Frame[] = [];
  const events = new Map<string, { id: string; count: number }>();
  const states = Object.fromEntries([...initNames, "wait", "main"].map((name) => [name, waiting()]));
  let offset = 0;
  let startTime;
  const now = () => timestamp(T0 + offset);
  const show = (status) => frames.push({ offset, isBound: Boolean(startTime), text: JSON.stringify(status) });

  const pod = {
    wait(span: number) {
      offset += span;
      return pod;
    },
    waitUntil: (time: number) => pod.wait(time - offset),
    tell(reason: string, message: string, container = "", component = "kubelet") {
      const words = `${reason} ${message} ${container}`;
      const { id, count } = events.get(words) ?? { id: `e${events.size}`, count: 0 };
      events.set(words, { id, count: count + 1 });
      const fieldPath = `spec.${initNames.includes(container) ? "initContainers" : "containers"}{${container}}`;
      const involvedObject = container ? { fieldPath } : {};
      const event = { reason, message, count: count + 1, source: { component }, firstTimestamp: now(), involvedObject };
      const about = { id, reason, isAboutMain: container === "main" };
      frames.push({ offset, isBound: Boolean(startTime), event: about, text: JSON.stringify(event) });
      return pod;
    },
    refuse(message: string) {
      show({
        phase: "Pending",
        conditions: [{ type: "PodScheduled", status: "False", reason: "Unschedulable", message }],
      });
      return pod.tell("FailedScheduling", message, "", "default-scheduler");
    },
    bind() {
      startTime = now();
      return pod.tell("Scheduled", "Successfully assigned the pod to lab-node", "", "default-scheduler").set({});
    },
    set(changes: object) {
      Object.assign(states, changes);
      const statuses = (names: string[]) => names.map((name) => ({ name, state: states[name] }));
      show({
        phase: states.main.running ? "Running" : "Pending",
        startTime,
        conditions: [{ type: "PodScheduled", status: "True", lastTransitionTime: startTime }],
        initContainerStatuses: statuses(initNames),
        containerStatuses: statuses(["main", "wait"]),
      });
      return pod;
    },
    run: (name: string) =>
      pod.tell("Started", `Started container ${name}`, name).set({ [name]: { running: { startedAt: now() } } }),
    finish: (name: string) =>
      pod.set({
        [name]: { terminated: { exitCode: 0, reason: "Completed", ...states[name].running, finishedAt: now() } },
      }),
    /** Argo's own containers come up. */
    prepare: () => pod.run("init").wait(SECOND).finish("init").run("wait"),
    beginPull: () => pod.tell("Pulling", `Pulling image "${IMAGE}"`, "main"),
    /** It ends at the kubelet's next sync, when the back-off shows. */
    failPull: () =>
      pod
        .wait(SECOND)
        .tell("Failed", `Failed to pull image "${IMAGE}": ${errors.notFound}`, "main")
        .set({ main: waiting("ErrImagePull", errors.notFound) })
        .wait(SECOND)
        .tell("BackOff", errors.backOff, "main")
        .wait(12 * SECOND)
        .set({ main: waiting("ImagePullBackOff", errors.backOff) }),
    start(): Script {
      pod.tell("Pulled", `Successfully pulled image "${IMAGE}"`, "main").run("main");
      return { frames, createdAt: T0 };
    },
  };
  return pod;
}

/** Several times the deadline of any error. */
const silence = (random: Random) => random.between(2 * MINUTE, 5 * MINUTE);

export const stories = {
  longPull: (random) => newPod().bind().prepare().beginPull().wait(silence(random)).start(),

  longSecondPull: (random) =>
    newPod().bind().prepare().beginPull().failPull().beginPull().wait(silence(random)).start(),

  slowVolume: (random) => newPod().bind().wait(silence(random)).prepare().start(),

  /** Only the lack of a repeat shows that the Secret has come, so it needs a deadline of minutes: five. */
  slowVolumeAfterError: (random) =>
    newPod()
      .bind()
      .tell("FailedMount", errors.noVolumeSecret)
      .wait(10 * SECOND)
      .tell("SuccessfulAttachVolume", 'AttachVolume.Attach succeeded for volume "pvc-0"', "", "attachdetach-controller")
      .wait(random.between(5.5 * MINUTE, 6.5 * MINUTE))
      .prepare()
      .start(),

  oneErrorThenSilence: (random) =>
    newPod().bind().tell("FailedMount", errors.noVolumeSecret).wait(silence(random)).prepare().start(),

  /** The Secret is missed for a few seconds, and nothing says that it has come. It too needs five minutes. */
  errorsThenSilence: (random) => {
    const pod = newPod().bind();
    for (const gap of [1, 2, 4, 8]) pod.tell("FailedMount", errors.noVolumeSecret).wait(gap * SECOND);
    return pod
      .wait(random.between(5.5 * MINUTE, 6.5 * MINUTE))
      .prepare()
      .start();
  },

  /** The init is within a deadline of three minutes, which it would not be if the queue counted. */
  longInit: (random) =>
    newPod(["init", "download"])
      .refuse(errors.full)
      .wait(random.between(100 * SECOND, 150 * SECOND))
      .bind()
      .run("init")
      .wait(SECOND)
      .finish("init")
      .run("download")
      .wait(random.between(100 * SECOND, 150 * SECOND))
      .finish("download")
      .run("wait")
      .start(),

  /** It leaves a cause and comes back while a watch may be down, and spends less than three minutes in it. */
  changesCause: (random, { watchDown: [from, to] }) =>
    newPod()
      .refuse(errors.noMatch)
      .waitUntil(from + 5 * SECOND)
      .refuse(errors.full)
      .waitUntil(to - 5 * SECOND)
      .refuse(errors.noMatch)
      .wait(random.between(100 * SECOND, 120 * SECOND))
      .bind()
      .prepare()
      .start(),

  /** Its pull fails just before the API server goes, and it starts while nobody can report that. */
  recoversUnreported: (random, { outage: [from, to] }) =>
    newPod()
      .refuse(errors.full)
      .waitUntil(from - random.between(17 * SECOND, 28 * SECOND))
      .bind()
      .prepare()
      .beginPull()
      .failPull()
      .waitUntil(random.between(from + SECOND, to - 10 * SECOND))
      .beginPull()
      .wait(2 * SECOND)
      .start(),
} satisfies Record<string, Story>;
