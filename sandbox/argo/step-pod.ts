import type { PodSpec } from "../objects.ts";
import { podName, STATUS_FINALIZER, type Template, W, type Workflow, type WorkflowNode } from "./workflow.ts";

// Shell stand-ins for Argo's executor, so that the pod also runs on a real kubelet. `wait` ends only when main's
// wrapper has run, and the model never execs into a pod: it is Argo with exec refused.
const WAIT = 'trap "exit 0" TERM; until [ -e /var/run/argo/done ]; do sleep 0.5 & wait; done';
const WRAPPER = 'trap "exit 143" TERM; "$@" & wait $!; code=$?; touch /var/run/argo/done; exit $code';

export function stepPod(
  workflow: Workflow,
  template: Template,
  node: WorkflowNode,
  { executorImage, statusFinalizer }: { executorImage: string; statusFinalizer: boolean },
): object {
  const { name, uid } = workflow.metadata;
  const { podMetadata, volumes = [] } = workflow.spec;
  const main = template.container!;
  const volumeMounts = [{ name: "var-run-argo", mountPath: "/var/run/argo" }];
  const env = [{ name: "ARGO_TEMPLATE", value: JSON.stringify(template) }];
  const spec: PodSpec = {
    restartPolicy: "Never",
    nodeSelector: template.nodeSelector,
    affinity: template.affinity,
    tolerations: template.tolerations,
    schedulerName: template.schedulerName,
    volumes: [{ name: "var-run-argo", emptyDir: {} }, ...volumes, ...(template.volumes ?? [])],
    initContainers: [
      { name: "init", image: executorImage, command: ["true"], env },
      ...(template.initContainers ?? []),
    ],
    containers: [
      { name: "wait", image: executorImage, command: ["sh", "-c", WAIT], volumeMounts },
      {
        ...main,
        name: "main",
        command: ["sh", "-c", WRAPPER, "--", ...(main.command ?? [])],
        volumeMounts: [...volumeMounts, ...(main.volumeMounts ?? [])],
      },
      ...(template.sidecars ?? []),
    ],
    ...(JSON.parse(template.podSpecPatch ?? "{}") as object),
  };
  const labels = { [`${W}workflow`]: name, [`${W}completed`]: "false" };
  const annotations = { [`${W}node-id`]: node.id, [`${W}node-name`]: node.name };
  const metadata = {
    name: podName(name, node),
    // As in Argo, the user's metadata comes last and can replace Argo's own.
    labels: { ...labels, ...podMetadata?.labels, ...template.metadata?.labels },
    annotations: { ...annotations, ...podMetadata?.annotations, ...template.metadata?.annotations },
    finalizers: statusFinalizer ? [STATUS_FINALIZER] : undefined,
    ownerReferences: [
      { apiVersion: "argoproj.io/v1alpha1", kind: "Workflow", name, uid, controller: true, blockOwnerDeletion: true },
    ],
  };
  return { apiVersion: "v1", kind: "Pod", metadata, spec };
}
