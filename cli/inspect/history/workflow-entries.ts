import { aftermathOf, nextAttemptOf } from "../../../core/argo/aftermath.ts";
import { type Action, readHistory } from "../../../core/argo/history.ts";
import { isInline, podNameOf } from "../../../core/argo/identity.ts";
import { allNodes, type Node, nodeOf } from "../../../core/argo/node.ts";
import type { Workflow } from "../../../core/argo/workflow.ts";
import { record, time } from "../../../core/json/fields.ts";
import { MINUTE } from "../../../core/policy/duration.ts";
import { type Entry, type Followed, secondsIn } from "./entry.ts";

/** The types of node that are attempts. A Retry node and the members of a containerSet repeat an attempt's message. */
const ATTEMPTS = ["Pod", "HTTP", "Plugin"];
/** How far Argo's clock, which dates a node's start, may be ahead of ours. */
const SKEW = MINUTE;

export interface WorkflowEntries {
  entries: Entry[];
  /** What this Workflow cannot tell. */
  gaps: string[];
}

/** From the Workflow's history, and from its nodes for the failures that the history has no room for or that 0.1.0 made. */
export function entriesOf(workflow: Workflow): WorkflowEntries {
  const history = readHistory(workflow);
  const actions = (history?.actions ?? []).toSorted((a, b) => Date.parse(a.at) - Date.parse(b.at));
  const applied = actions.map((action) => ({ action, node: nodeOfAction(workflow, action, actions) }));
  const recorded = applied.map(({ action, node }, index) => {
    const next = node && applied.slice(index + 1).find((later) => later.node?.id === node.id)?.action;
    return entryOf(workflow, action, node, next);
  });

  const known = new Set(applied.map(({ action, node }) => action.remedy === "fail" && node?.id));
  const unrecorded = allNodes(workflow).flatMap((node) => {
    const action = known.has(node.id) ? undefined : failureShownBy(workflow, node);
    return action ? [entryOf(workflow, action, node, undefined)] : [];
  });

  const { failures = 0, cures = 0 } = history?.leftOut ?? {};
  const lost = Math.max(failures - unrecorded.length, 0) + cures;
  const { map, namespace, name } = workflow;
  const unread = map.storage === "unreadable" ? map.problem : "its nodes are in Argo's database";
  const gaps = [
    ...(lost > 0 ? [`it had no room for ${lost} earlier action(s)`] : []),
    ...(!map.nodes && history ? [`${unread}, so it does not show what followed`] : []),
  ];
  return { entries: [...recorded, ...unrecorded], gaps: gaps.map((gap) => `workflow ${namespace}/${name}: ${gap}`) };
}

/** `argo retry` removes a failed node, and the attempt that it makes has the same id and a later start. */
function nodeOfAction(workflow: Workflow, action: Action, actions: readonly Action[]): Node | undefined {
  const node = nodeOf(workflow, action.nodeId);
  if (!node) return undefined;
  const isLastFailure = action === actions.findLast(({ remedy, nodeId }) => remedy === "fail" && nodeId === node.id);
  const slack = isLastFailure && causeShownBy(node) === action.cause ? SKEW : 0;
  return (node.startedAt ?? 0) <= Date.parse(action.at) + slack ? node : undefined;
}

function causeShownBy({ phase, message }: Node): string | undefined {
  return phase === "Failed" || phase === "Error" ? /^stallwatch: (\w{1,64}): /.exec(message)?.[1] : undefined;
}

function failureShownBy(workflow: Workflow, node: Node): Action | undefined {
  const [cause, at] = [causeShownBy(node), time(node.raw.finishedAt)];
  if (cause === undefined || at === undefined || !ATTEMPTS.includes(node.type)) return undefined;
  // A node that ended before its Workflow was made is a copy of another's.
  if (at < (time(record(workflow.raw.metadata).creationTimestamp) ?? 0)) return undefined;
  const pod = node.type === "Pod" && !isInline(node) ? podNameOf(workflow, node) : "";
  return { at: new Date(at).toISOString(), remedy: "fail", cause, nodeId: node.id, pod };
}

/** `next` is the attempt's next remedy. */
function entryOf(workflow: Workflow, action: Action, node: Node | undefined, next: Action | undefined): Entry {
  const { remedy, cause, nodeId, machine } = action;
  const at = Date.parse(action.at);
  const message = remedy === "fail" && node && causeShownBy(node) ? node.message : undefined;
  // `argo retry` sets the Workflow's start anew.
  const isRerun = (node?.startedAt ?? at) < startOf(workflow);
  const followed = !node
    ? "unknown"
    : remedy === "fail"
      ? afterFailure(workflow, node, isRerun)
      : afterCure(workflow, node, remedy, next);
  return {
    at,
    namespace: workflow.namespace,
    workflow: workflow.name,
    workflowUid: workflow.uid || undefined,
    nodeId,
    step: nodeOf(workflow, nodeId)?.name,
    pod: action.pod || undefined,
    cause,
    remedy,
    seconds: action.seconds ?? secondsIn(message ?? ""),
    machine,
    message,
    followed: followed === "pending" && workflow.over ? "unknown" : followed,
    isRerun,
  };
}

function afterFailure(workflow: Workflow, node: Node, isRerun: boolean): Followed {
  if (!node.finished) return "pending";
  // `argo retry` may have removed the attempt that followed, or put one of its own there.
  const isReplaced = isRerun && (nextAttemptOf(workflow, node)?.startedAt ?? Infinity) >= startOf(workflow);
  return isReplaced ? "unknown" : aftermathOf(workflow, node);
}

function afterCure(workflow: Workflow, node: Node, cure: Action["remedy"], next: Action | undefined): Followed {
  // Sidecars are stopped only once main has run.
  if (cure === "move" && next?.remedy === "stop-sidecars") return "went-on";
  if (next?.remedy === "move") return "moved-again";
  if (next?.remedy === "fail" || causeShownBy(node)) return "failed";
  if (node.phase === "Succeeded" || (cure === "move" && node.phase === "Running")) return "went-on";
  if (!node.finished) return "pending";
  // Only a main that has run leaves an exit code, but it may be `argo stop` that ended the pod.
  return node.exitCode !== undefined && workflow.shutdown === "" ? "went-on" : "unknown";
}

function startOf({ status }: Workflow): number {
  return time(status.startedAt) ?? 0;
}
