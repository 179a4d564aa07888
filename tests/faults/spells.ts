// The faults that last for minutes, or for good, and so outlast the storm.
import type { ApiRequest, Transport } from "../../sandbox/transport.ts";
import { answer, MINUTE, type Rig, SECOND } from "../support/rig.ts";
import { isImagePatch, isMark, isPodDeletion, isSeal, isWorkflowWrite } from "../support/scene.ts";
import { eitherWay, hang, misdated } from "./network.ts";
import type { Plan } from "./plan.ts";
import type { Random } from "./random.ts";

const isPodPatch = ({ method, path }: ApiRequest) => method === "PATCH" && path.includes("/pods/");

export const writeKinds = {
  "the seal": isSeal,
  "the node write": isWorkflowWrite,
  "the mark": isMark,
  "the pod's deadline": (request) => isPodPatch(request) && request.body.includes("activeDeadlineSeconds"),
  "the pod's status": (request) => isPodPatch(request) && /\/status(\?|$)/.test(request.path),
  "every pod patch": isPodPatch,
  Events: ({ method, path }) => method !== "GET" && path.includes("/events"),
};

/** Those that only a cure makes. */
export const cureWriteKinds = {
  "the note": ({ method, path }) => method === "PATCH" && path.includes("/configmaps"),
  "the probe": ({ path }) => path.includes("dryRun"),
  "the deletion": isPodDeletion,
  "the sidecar's image": isImagePatch,
};

export const writeErrors = {
  "500": () => answer(500, "failed calling webhook"),
  "403": () => answer(403, "denied by a policy"),
  "time-out": hang,
};

/** Each gives how far the kubelets' clocks are ahead at first, and after the step. */
export const kubeletClocks = {
  ahead: (by: number) => [by, by],
  behind: (by: number) => [-by, -by],
  "stepped back to the right time": (by: number) => [by, 0],
  "stepped back from the right time": (by: number) => [0, -by],
};

/** The longest that a kubelet takes to report once the API server is back. */
const RECONNECT = 20 * SECOND;

type Span = [from: number, to: number];
/** Since the start of the run. They are drawn whether or not the plan has the fault, since stories follow them. */
export type Times = Record<"outage" | "watchDown" | "lastingError", Span>;

export function beginSpells({ clock, sandbox }: Rig, random: Random, plan: Plan) {
  const { watchDown, lastingError, kubeletClock } = plan;
  const start = clock.now();
  const span = (from: number, lasts: number): Span => [from, from + lasts];
  const times: Times = {
    outage: span(random.between(30 * SECOND, 100 * SECOND), random.between(2 * MINUTE, 4 * MINUTE)),
    watchDown: span(random.between(10 * SECOND, 25 * SECOND), random.between(3 * MINUTE, 4 * MINUTE)),
    lastingError: span(
      random.between(0, MINUTE),
      lastingError?.forGood ? Infinity : random.between(4 * MINUTE, 8 * MINUTE),
    ),
  };
  const isDuring = ([from, to]: Span) => clock.now() >= start + from && clock.now() < start + to;

  const hasOutage = plan.faults.includes("an API outage");
  if (hasOutage) {
    clock.after(times.outage[0], () => {
      sandbox.kubelet.cutOff();
      sandbox.argo.pause();
      sandbox.api.resetWatches();
    });
    clock.after(times.outage[1], () => sandbox.argo.resume());
    clock.after(times.outage[1] + random.between(0, RECONNECT), () => sandbox.kubelet.reconnect());
  }

  if (kubeletClock) {
    const [before, after] = kubeletClocks[kubeletClock](random.between(MINUTE, 60 * MINUTE));
    sandbox.kubelet.skew = before;
    // Half of the steps fall between a pod's first error and its second try.
    clock.after(
      random.between(3 * SECOND, random.pick([14 * SECOND, 3 * MINUTE])),
      () => (sandbox.kubelet.skew = after),
    );
  }

  const listsFailToo = random.chance(0.5);
  const isDown = ({ method, path }: ApiRequest) =>
    watchDown !== undefined &&
    isDuring(times.watchDown) &&
    method === "GET" &&
    path.includes(`/${watchDown}?`) &&
    (listsFailToo || path.includes("watch=true"));
  async function* untilDown(request: ApiRequest, chunks: AsyncIterable<string>) {
    for await (const chunk of chunks) {
      if (isDown(request)) throw new Error("read ECONNRESET");
      yield chunk;
    }
  }

  const isSpoilt = lastingError && { ...writeKinds, ...cureWriteKinds }[lastingError.write];
  let shift = { from: Infinity, by: 0 };

  return {
    times,
    /** The time by the Date header, which is what a command writes in a pause. */
    clusterTime: () => clock.now() + (clock.now() >= shift.from ? shift.by : 0),
    /** Whether an enforcement may be kept from its node write for the give-up time. */
    mayForceFallback: hasOutage || (lastingError !== undefined && lastingError.write !== "Events"),

    /** The Date header shifts only under a watchdog that has seen the right time. */
    onStarted() {
      if (!plan.faults.includes("a shifted Date header") || shift.by !== 0) return;
      shift = {
        from: clock.now() + random.between(5 * SECOND, 40 * SECOND),
        by: eitherWay(random, MINUTE, 60 * MINUTE),
      };
    },

    through:
      (server: Transport): Transport =>
      async (request) => {
        if (hasOutage && isDuring(times.outage)) throw new Error("connect ECONNREFUSED");
        if (isDown(request)) return answer(503);
        if (isDuring(times.lastingError) && isSpoilt?.(request)) return writeErrors[lastingError.error](request);
        const response = misdated(await server(request), clock.now() >= shift.from ? shift.by : 0);
        return watchDown && request.path.includes("watch=true")
          ? { ...response, body: untilDown(request, response.body) }
          : response;
      },
  };
}
