import type { Container, Pod, Reference } from "../objects.ts";
import type { Sickness } from "./machines.ts";
import { type Script, scriptOf } from "./script.ts";

/** The recording that a pod plays, and the words in it to replace with the pod's own. */
export interface Part {
  recording: string;
  words: Record<string, string | undefined>;
  /** Played in place of the recording's own. */
  script?: Script;
  /** For a fault that can clear: the Event that marks each new try, and the pace of tries once the recording is over. */
  retry?: { reason: string; every: number; longestGap?: number; stage: "pod" | "main" };
}

export interface Surroundings {
  exists(plural: "secrets" | "configmaps", name: string): boolean;
  canPull(image: string): boolean;
  scriptFor(pod: Pod): Script | undefined;
  /** Whether some machine has the labels that the pod selects. */
  hasMachine: boolean;
  sickness(): Sickness | undefined;
  /** How far the kubelet's clock is ahead of the API server's. */
  skew(): number;
  isCutOff(): boolean;
}

const MOUNT = { reason: "FailedMount", every: 122_000, stage: "pod" } as const;
const SANDBOX = { reason: "FailedCreatePodSandBox", every: 12_000, stage: "pod" } as const;
const CONFIG = { reason: "Pulled", every: 13_000, longestGap: 15_000, stage: "main" } as const;
const PULL = { reason: "Pulling", every: 300_000, stage: "main" } as const;

/** As with the lab's registry, an image's name says how its pull goes. Any other image is there. */
const pullFaults: [sign: RegExp, recording: string, recordedImage: string][] = [
  [/^[^:@]*[A-Z{]/, "image-invalid-name", "Example/App:1"],
  [/\/missing\/|:missing$/, "image-not-found", "127.0.0.1:5000/missing/app:1"],
  [/\/private\//, "image-unauthorized", "127.0.0.1:5000/private/app:1"],
  [/\/limited\//, "image-rate-limited", "127.0.0.1:5000/limited/app:1"],
  [/\/broken\//, "image-registry-503", "127.0.0.1:5000/broken/app:1"],
  [/\/slow\//, "image-pull-hangs", "127.0.0.1:5000/slow/app:1"],
  [/^registry\.invalid\//, "image-registry-dns", "registry.invalid/app:1"],
];

const PROGRAMS = ["true", "false", "sleep", "sh", "echo"];

export const mainOf = ({ spec }: Pod): Container =>
  spec.containers.find(({ name }) => name === "main") ?? spec.containers[0]!;

export const sidecarsOf = (pod: Pod): Container[] =>
  pod.spec.containers.filter((container) => container !== mainOf(pod) && container.name !== "wait");

/** The user's own command: Argo puts its wrapper in front, up to a `--`. */
export function commandOf({ command = [], args = [] }: Container): string[] {
  return [...command.slice(command.indexOf("--") + 1), ...args];
}

/** Messages are matched inside JSON text, where their quotes are escaped. */
const quoted = (from: string, to = from): Part["words"] => ({ [`\\"${from}\\"`]: `\\"${to}\\"` });

/** The first thing that a real cluster would trip over. */
export function partFor(pod: Pod, around: Surroundings): Part {
  const script = around.scriptFor(pod);
  if (script) return { recording: "healthy", words: {}, script };
  return (
    unscheduled(pod, around) ??
    unmounted(pod, around) ??
    unnetworked(around) ??
    uninitialised(pod) ??
    unstarted(pod, around) ?? { recording: "healthy", words: {} }
  );
}

function unscheduled(pod: Pod, around: Surroundings): Part | undefined {
  const { spec } = pod;
  if (spec.nodeName) return undefined;
  const claim = spec.volumes?.find((volume) => volume.persistentVolumeClaim)?.persistentVolumeClaim?.claimName;
  if (spec.schedulingGates?.length) return { recording: "scheduling-gated", words: {} };
  if ((spec.schedulerName ?? "default-scheduler") !== "default-scheduler") {
    return { recording: "scheduler-absent", words: {} };
  }
  if (claim) return { recording: claim === "unbound" ? "pvc-unbound" : "pvc-missing", words: quoted("absent", claim) };
  if (!around.hasMachine) return { recording: "unschedulable-selector", words: {} };
  if (Number(mainOf(pod).resources?.requests?.cpu) > 64) return { recording: "unschedulable-cpu", words: {} };
  return undefined;
}

function unmounted({ spec }: Pod, around: Surroundings): Part | undefined {
  for (const { name, secret, configMap, csi, hostPath } of spec.volumes ?? []) {
    const volume = quoted("v", name);
    if (secret && !secret.optional && !around.exists("secrets", secret.secretName)) {
      const words = { ...volume, ...quoted("absent", secret.secretName) };
      return { recording: "mount-secret-missing", words, retry: MOUNT };
    }
    if (configMap && !configMap.optional && !around.exists("configmaps", configMap.name)) {
      const words = { ...volume, ...quoted("absent", configMap.name), " : secret ": " : configmap " };
      return { recording: "mount-secret-missing", words, retry: MOUNT };
    }
    if (csi) {
      const words = { ...volume, "csi.example.com": csi.driver };
      return { recording: "mount-csi-driver-missing", words, retry: MOUNT };
    }
    if (hostPath?.type === "Directory") {
      return { recording: "mount-hostpath-type", words: { ...volume, "/no/such/dir": hostPath.path }, retry: MOUNT };
    }
  }
  return spec.runtimeClassName ? { recording: "sandbox-runtime-missing", words: {} } : undefined;
}

/** Another refused sandbox up to its first error, in the words of a network plugin. */
function unnetworked(around: Surroundings): Part | undefined {
  if (around.sickness() !== "sandbox") return undefined;
  const recording = "sandbox-runtime-missing";
  const { frames, createdAt } = scriptOf(recording);
  const firstError = frames.findIndex(({ event }) => event?.reason === SANDBOX.reason);
  const words = {
    'failed to get sandbox runtime: no runtime for \\"gvisor\\" is configured':
      'failed to setup network for sandbox \\"5d1c\\": plugin type=\\"bridge\\" failed (add): the network agent is not answering',
  };
  return { recording, words, script: { frames: frames.slice(0, firstError + 1), createdAt }, retry: SANDBOX };
}

function uninitialised({ spec }: Pod): Part | undefined {
  const container = spec.initContainers?.find(({ name }) => name !== "init");
  if (!container) return undefined;
  const [program = "true"] = commandOf(container);
  const { name } = container;
  const words = { hello: name, download: name, proxy: name, ...quoted("abcd", program) };
  if (!PROGRAMS.includes(program)) return { recording: "init-start-error-argo-3.4.5", words };
  if (program === "sleep") return { recording: "init-runs-long", words };
  if (program !== "false") return undefined;
  return { recording: container.restartPolicy === "Always" ? "native-sidecar-crash-loop" : "init-exit-1", words };
}

function unstarted(pod: Pod, around: Surroundings): Part | undefined {
  const main = mainOf(pod);
  const pulled = around.sickness() === "pull" ? "/broken/" : around.canPull(main.image) ? "" : main.image;
  const [, recording, recordedImage = ""] = pullFaults.find(([sign]) => sign.test(pulled)) ?? [];
  if (recording) {
    const words = { [recordedImage]: main.image, "127.0.0.1:5000": main.image.split("/")[0] };
    return { recording, words, retry: PULL };
  }

  const sources = [...(main.env ?? []).map(({ valueFrom = {} }) => valueFrom), ...(main.envFrom ?? [])];
  const missing = (plural: "secrets" | "configmaps", prefix: string): Reference | undefined =>
    sources
      .map((source) => source[`${prefix}KeyRef`] ?? source[`${prefix}Ref`])
      .find((reference) => reference && !reference.optional && !around.exists(plural, reference.name));
  const secret = missing("secrets", "secret");
  if (secret) return { recording: "env-secret-missing", words: quoted("absent", secret.name), retry: CONFIG };
  const configMap = missing("configmaps", "configMap");
  if (configMap) return { recording: "env-configmap-missing", words: quoted("absent", configMap.name), retry: CONFIG };

  if (main.securityContext?.runAsNonRoot) return { recording: "run-as-non-root", words: {} };
  // A working directory below a file cannot be made.
  if (main.workingDir?.startsWith("/bin/busybox/")) return { recording: "main-start-error-noexec", words: {} };
  return undefined;
}
