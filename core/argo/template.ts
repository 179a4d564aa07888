import { isRecord, type Json, parseJson, record, records, text, texts } from "../json/fields.ts";
import { containerNodesOf, type Node } from "./node.ts";
import type { Workflow } from "./workflow.ts";

export interface RetryStrategy {
  policy: string;
  /** Infinity if it has none, and NaN if it is a parameter. */
  limit: number;
  /** It has an expression and names no policy, which Argo's versions read differently. */
  isPolicyImplied?: true;
  /** `backoff.maxDuration` as written, or "". */
  maxDuration: string;
}

/** What stallwatch needs to know of a step's template. */
export interface Template {
  retry: RetryStrategy | undefined;
  /** A containerSet's members, each with those it depends on. */
  members: Record<string, string[]> | undefined;
  daemon: boolean;
  takesLock: boolean;
  /** Output parameters that declare a default or a fixed value. */
  outputDefaults: { name: string; value: string; globalName?: string }[];
  /** Something refers to `outputs.result`. Only the pod says so. */
  reportsResult?: boolean;
}

/** Whether the policy allows another attempt after this phase. A limit or an expression may still forbid it. */
export function retriesPhase({ policy }: RetryStrategy, phase: "Failed" | "Error"): boolean {
  return policy !== (phase === "Failed" ? "OnError" : "OnFailure");
}

/** The copy that Argo hands to its executor, with parameters filled in. Argo moves a very large one elsewhere. */
export function templateOfPod(rawPod: Json): Template | undefined {
  const { template, reportsResult } = handedTemplate(rawPod) ?? {};
  return template && { reportsResult, ...readTemplate(template) };
}

export function handedTemplate(rawPod: Json): { template: Json; reportsResult: boolean } | undefined {
  const spec = record(rawPod.spec);
  for (const container of [...records(spec.initContainers), ...records(spec.containers)]) {
    const variable = (wanted: string): string =>
      text(records(container.env).find(({ name }) => name === wanted)?.value);
    const template = variable("ARGO_TEMPLATE") && parseJson(variable("ARGO_TEMPLATE"));
    if (isRecord(template)) return { template, reportsResult: variable("ARGO_INCLUDE_SCRIPT_OUTPUT") === "true" };
  }
  return undefined;
}

/** The template of a node, with the workflow's own retry strategy where it has none. */
export function templateOfNode(
  workflow: Workflow,
  node: Node | undefined,
  ofPod?: Template,
  declared: Json = node ? declaredTemplate(workflow, node) : {},
): Template {
  const defaults = record(workflow.spec.templateDefaults);
  const retryStrategy = (declared.retryStrategy ?? defaults.retryStrategy) && {
    ...record(defaults.retryStrategy),
    ...record(declared.retryStrategy),
  };
  const template = ofPod ?? readTemplate({ ...defaults, ...declared, retryStrategy });
  // With nothing known of their dependencies, every member counts as free to run.
  const names = node ? containerNodesOf(workflow, node).map(({ name }) => name.slice(node.name.length + 1)) : [];
  return {
    ...template,
    retry: asArgoReads(template.retry ?? readRetry(retryStrategy ?? workflow.spec.retryStrategy), node),
    members: template.members ?? (names.length > 0 ? Object.fromEntries(names.map((name) => [name, []])) : undefined),
  };
}

/**
 * Whether Argo frees this step's locks when it finds its Retry node finished. In a DAG it then works out their names
 * without the outputs of other tasks, so a name with a parameter in it may come out wrong.
 */
export function hasFixedLocks(workflow: Workflow, node: Node): boolean {
  const locks = declaredTemplate(workflow, node).synchronization;
  return isRecord(locks) && !JSON.stringify(locks).includes("{{");
}

/** As written, without the defaults. Empty for an inline template. */
export function declaredTemplate({ spec, status }: Workflow, { raw, templateName }: Node): Json {
  const reference = record(raw.templateRef);
  const scope = raw.templateRef
    ? `${reference.clusterScope === true ? "cluster" : "namespaced"}/${text(reference.name)}`
    : text(raw.templateScope);
  const stored = record(status.storedTemplates)[`${scope}/${templateName}`];
  return record(stored ?? records(spec.templates).find(({ name }) => !raw.templateRef && name === templateName));
}

function readTemplate(template: Json): Template {
  const members = records(record(template.containerSet).containers).map(
    ({ name, dependencies }) => [text(name), texts(dependencies)] as const,
  );
  return {
    retry: readRetry(template.retryStrategy),
    members: members.length > 0 ? Object.fromEntries(members) : undefined,
    daemon: template.daemon === true,
    takesLock: isRecord(template.synchronization),
    outputDefaults: records(record(template.outputs).parameters).flatMap((parameter) => {
      const value = record(parameter.valueFrom).default ?? parameter.value;
      const globalName = text(parameter.globalName) || undefined;
      return typeof value === "string" ? [{ name: text(parameter.name), value, globalName }] : [];
    }),
  };
}

function readRetry(strategy: unknown): RetryStrategy | undefined {
  if (!isRecord(strategy)) return undefined;
  const maxDuration = text(record(strategy.backoff).maxDuration);
  const policy = text(strategy.retryPolicy);
  const limit = Number(strategy.limit ?? Infinity);
  return policy === "" && text(strategy.expression) !== ""
    ? { policy: "Always", isPolicyImplied: true, limit, maxDuration }
    : { policy: policy || "OnFailure", limit, maxDuration };
}

/**
 * An expression with no policy means Always from Argo 3.5, and OnFailure before. Nothing states the controller's version,
 * but from 3.5.1 it flags every attempt's node as `retried`.
 */
function asArgoReads(retry: RetryStrategy | undefined, node: Node | undefined): RetryStrategy | undefined {
  if (!retry?.isPolicyImplied || !node) return retry;
  return { ...retry, policy: record(node.raw.nodeFlag).retried === true ? "Always" : "OnFailure" };
}
