import { type Json, record, stringMap, text } from "../json/fields.ts";
import { keys } from "./names.ts";
import { isNearArgosLimit, type Workflow } from "./workflow.ts";

/** How our `status.message` begins. Argo copies a failed node's message there, so it must differ from that. */
export const STALLED = "Stalled: ";
/** Follows the causes in a message that names no step and no time. */
export const SERIES = ", in one step after another";
/** Follows the step that is named, if there are more. */
export const SEVERAL = " and others";

const OURS = new RegExp(`^${STALLED}[\\w, ]+\\. stallwatch `);

interface MessageChange {
  labels: Json;
  status: Json | undefined;
}

/** The label is how a message is found again, and outlasts one that Argo has replaced. */
export function hasMessageLabel({ raw }: Workflow): boolean {
  return keys.stalled in stringMap(record(raw.metadata).labels);
}

/**
 * Shows a message, or with none takes ours away. Undefined if there is nothing to write. It holds only at the
 * resourceVersion that was read, so it never replaces a message of Argo's.
 */
export function workflowMessagePatch(workflow: Workflow, wanted: string | undefined): Json | undefined {
  const change = messageChange(workflow, wanted);
  const { resourceVersion } = workflow;
  return change && { metadata: { resourceVersion, labels: change.labels }, status: change.status };
}

/** For the write that fails nodes, after which a message about one step is out of date. */
export function outdatedMessage(workflow: Workflow): MessageChange | undefined {
  const present = text(workflow.status.message);
  return present.includes(SERIES) || present.includes(SEVERAL) ? undefined : messageChange(workflow, undefined);
}

function messageChange(workflow: Workflow, wanted: string | undefined): MessageChange | undefined {
  const { status, over, shutdown } = workflow;
  const present = text(status.message);
  const [isOurs, isLabelled] = [OURS.test(present), hasMessageLabel(workflow)];
  const isFree = status.phase === "Running" && !over && shutdown === "" && (present === "" || isOurs);
  const message = isFree && !isNearArgosLimit(workflow) ? wanted : undefined;
  if (message === undefined ? !isOurs && !isLabelled : message === present && isLabelled) return undefined;
  return {
    labels: { [keys.stalled]: message === undefined ? null : "true" },
    status: message !== undefined || isOurs ? { message: message ?? null } : undefined,
  };
}
