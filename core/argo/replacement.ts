import { record, records, texts } from "../json/fields.ts";
import { allNodes, boundariesOf, type Node, retryParentOf } from "./node.ts";
import { declaredTemplate, type Template } from "./template.ts";
import type { Workflow } from "./workflow.ts";

/** What a Workflow says about replacing a step's pod. `node` is undefined when the nodes are offloaded. */

/** Whether the step runs under a lock: its own, that of a template around it, or the workflow's. */
export function runsUnderLock(workflow: Workflow, node: Node | undefined, template: Template | undefined): boolean {
  const { mutex, semaphore } = record(workflow.status.synchronization);
  const held = [mutex, semaphore].flatMap((kind) => records(record(kind).holding));
  const holders = held.flatMap(({ holder, holders: several }) => [...texts([holder]), ...texts(several)]);
  if (template?.takesLock || workflow.spec.synchronization) return true;
  if (!node) return holders.length > 0;
  const around = [node, ...boundariesOf(workflow, node)].flatMap((one) => [one, retryParentOf(workflow, one) ?? one]);
  // A holder is a node's id, which newer versions put after the namespace and the workflow's name.
  const holds = ({ id }: Node): boolean => holders.some((holder) => holder.split("/").at(-1) === id);
  return around.some((one) => holds(one) || declaredTemplate(workflow, one).synchronization);
}

/** Argo 3.4.5 runs a lifecycle hook only while its expression holds. Those that flag a hook's node see it through. */
export function isPassingHook(workflow: Workflow, node: Node | undefined): boolean {
  const isFlagged = (one: Node): boolean => record(one.raw.nodeFlag).hooked === true;
  const isAround = ({ name }: Node): boolean => node?.name.startsWith(name) ?? false;
  return node !== undefined && node.name.includes(".hooks.") && !allNodes(workflow).filter(isAround).some(isFlagged);
}

/**
 * Before 3.5.1 Argo fills in `retries` only for an attempt's first pod, so a second would be invalid or run with the tag as
 * its value. The same release began to flag attempts.
 */
export function losesRetryNumber(workflow: Workflow, node: Node | undefined): boolean {
  if (node && (!retryParentOf(workflow, node) || record(node.raw.nodeFlag).retried === true)) return false;
  const declared = node && declaredTemplate(workflow, node);
  const { spec, status } = workflow;
  // An inline template is somewhere in its caller.
  const sources = declared?.name ? [declared, spec.templateDefaults] : [spec, status.storedTemplates];
  return /\{\{[^{}]*(?<![\w.-])retries(?![\w-])/.test(JSON.stringify(sources));
}

/** Once a step has failed under `failFast`, Argo lets the pods beside it finish and creates no more. */
export function isFailingFast(workflow: Workflow, node: Node | undefined): boolean {
  const failsFast = (template: unknown): boolean => record(template).failFast === true;
  const { templateDefaults, templates } = workflow.spec;
  if (!node)
    return [templateDefaults, ...records(templates), ...Object.values(record(workflow.status.storedTemplates))].some(
      failsFast,
    );
  const hasFailure = ({ id }: Node): boolean =>
    allNodes(workflow).some(({ boundaryId, phase }) => boundaryId === id && (phase === "Failed" || phase === "Error"));
  return boundariesOf(workflow, node).some(
    (one) => (failsFast(declaredTemplate(workflow, one)) || failsFast(templateDefaults)) && hasFailure(one),
  );
}
