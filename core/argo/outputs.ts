import { type Json, record, records } from "../json/fields.ts";
import type { Template } from "./template.ts";
import type { Workflow } from "./workflow.ts";

/**
 * The outputs that the executor reports for a step that did nothing, less those that are known already. A later step that
 * refers to one would wait for it for ever.
 */
export function missingOutputs(known: Json, { outputDefaults, reportsResult }: Template): Json {
  const reported = records(known.parameters).filter(({ value }) => value !== undefined);
  const defaults = outputDefaults.filter(({ name }) => !reported.some((one) => one.name === name));
  return {
    ...(defaults.length > 0 && { parameters: [...reported, ...defaults] }),
    ...(reportsResult && known.result === undefined && { result: "" }),
  };
}

/**
 * Argo copies a task result's outputs over the node's at each pass, so they must be there too. That is also the only way
 * to a node that is offloaded. Undefined when nothing is missing.
 */
export function taskResultOutputsPatch(taskResult: Json, template: Template): Json | undefined {
  const outputs = missingOutputs(record(taskResult.outputs), template);
  const { resourceVersion } = record(taskResult.metadata);
  return Object.keys(outputs).length > 0 ? { metadata: { resourceVersion }, outputs } : undefined;
}

/**
 * The part of a merge patch on `status` that publishes these nodes' global outputs. Argo does so only for a node whose
 * pod it can see.
 */
export function globalOutputsPatch({ status }: Workflow, nodes: Json[]): Json {
  const published = nodes
    .flatMap(({ outputs }) => records(record(outputs).parameters))
    .filter(({ globalName, value }) => globalName !== undefined && value !== undefined)
    .map(({ globalName, value }) => ({ name: globalName, value }));
  const byName = new Map([...records(record(status.outputs).parameters), ...published].map((one) => [one.name, one]));
  return published.length > 0 ? { outputs: { parameters: [...byName.values()] } } : {};
}
