import { agentNameOf } from "../../core/argo/agent.ts";
import { trimPod } from "../../core/objects/pod.ts";
import { timestamp } from "../../core/json/fields.ts";
import { T0 } from "./pods.ts";

/** The status of an agent's `main` after a run of so many seconds that ended badly. */
export const afterCrash = (state: object, seconds = 0) => ({
  name: "main",
  restartCount: 3,
  state,
  lastState: {
    terminated: { exitCode: 64, reason: "Error", startedAt: timestamp(T0), finishedAt: timestamp(T0 + seconds * 1000) },
  },
});

export const BACKING_OFF = { waiting: { reason: "CrashLoopBackOff" } };

export const crashingAgent = (main = afterCrash(BACKING_OFF)) =>
  trimPod({
    metadata: {
      namespace: "team",
      name: agentNameOf("job"),
      uid: "pod-uid",
      creationTimestamp: timestamp(T0),
      labels: { "workflows.argoproj.io/component": "agent" },
      ownerReferences: [{ apiVersion: "argoproj.io/v1alpha1", kind: "Workflow", name: "job", uid: "uid-job" }],
    },
    spec: { nodeName: "machine-1", restartPolicy: "OnFailure", containers: [{ name: "main" }] },
    status: { phase: "Running", startTime: timestamp(T0), containerStatuses: [main] },
  });
