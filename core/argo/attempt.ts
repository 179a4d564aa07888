import { isRecord, type Json, record, records, stringMap, text } from "../json/fields.ts";
import type { Pod } from "../objects/pod.ts";
import { podNameOf } from "./identity.ts";
import { PREFIX } from "./names.ts";
import { boundariesOf, type Node } from "./node.ts";
import { declaredTemplate, type Template, templateOfNode } from "./template.ts";
import type { Workflow } from "./workflow.ts";

/** One attempt of a step, as its Workflow alone shows it. It stands in for what a pod would have carried. */
export interface Attempt {
  node: Node;
  template: Template;
  /** The name that its pod would have. For an inline template that is a guess. */
  podName: string;
  /** Our annotations that its pod would have. Undefined if they cannot be worked out. */
  overrides: Record<string, string> | undefined;
  /** Its template was not found, so it may have others. */
  lacksTemplate?: boolean;
}

const PARAMETER = /\{\{\s*(inputs|workflow)\.parameters\.([\w-]+)\s*\}\}/g;
/** What follows the name of a steps or DAG node in that of one of its calls, loop items and retries included. */
const CALL = /^(?:\[\d+\])?\.([\w-]+)(\(.*\))?$/s;

export function attemptOf(workflow: Workflow, node: Node): Attempt {
  const written = writtenTemplate(workflow, node);
  return {
    node,
    template: { ...templateOfNode(workflow, node, undefined, written ?? {}), reportsResult: usesResults(workflow) },
    podName: podNameOf(workflow, node),
    overrides: overridesOf(workflow, node, written ?? {}),
    lacksTemplate: !written,
  };
}

/** What Events and log lines name in place of a pod. With no UID, no Event is written on it. */
export function absentPod(
  { namespace }: Workflow,
  { podName }: Pick<Attempt, "podName">,
): Pick<Pod, "namespace" | "name" | "uid"> {
  return { namespace, name: podName, uid: "" };
}

/** An inline template is found in the call that made the node, from the outermost template inwards. */
export function writtenTemplate(workflow: Workflow, node: Node): Json | undefined {
  let outer: { name: string; template: Json } | undefined;
  for (const one of [...boundariesOf(workflow, node).reverse(), node]) {
    const declared = declaredTemplate(workflow, one);
    const isNamed = one.templateName !== "" && "name" in declared;
    const template: unknown = isNamed ? declared : outer && inlineIn(outer.template, one.name.slice(outer.name.length));
    outer = isRecord(template) ? { name: one.name, template } : undefined;
  }
  return outer?.template;
}

function inlineIn({ dag, steps }: Json, call: string): unknown {
  const wanted = CALL.exec(call)?.[1];
  return [...records(record(dag).tasks), ...records([steps].flat(2))].find(({ name }) => name === wanted)?.inline;
}

function overridesOf({ spec }: Workflow, node: Node, template: Json): Attempt["overrides"] {
  const sources = [spec.podMetadata, record(spec.templateDefaults).metadata, template.metadata];
  const fillIn = (whole: string, scope: string, wanted: string): string => {
    const { parameters } = record(scope === "inputs" ? node.raw.inputs : spec.arguments);
    return text(records(parameters).find(({ name }) => name === wanted)?.value) || whole;
  };
  const overrides = Object.fromEntries(
    sources
      .flatMap((metadata) => Object.entries(stringMap(record(metadata).annotations, (key) => key.startsWith(PREFIX))))
      .map(([key, value]) => [key, value.replace(PARAMETER, fillIn)]),
  );
  return Object.entries(overrides).some((entry) => entry.join().includes("{{")) ? undefined : overrides;
}

const resultUsers = new WeakMap<Workflow, boolean>();

/** Only a pod says whether its own `outputs.result` is used. An empty one that nothing reads does no harm. */
function usesResults(workflow: Workflow): boolean {
  const uses =
    resultUsers.get(workflow) ??
    JSON.stringify([workflow.spec.templates, workflow.status.storedTemplates]).includes("outputs.result");
  resultUsers.set(workflow, uses);
  return uses;
}
