import { isRecord, type Json, record, text } from "../json/fields.ts";

export type Path = (string | number)[];

/** Something in a manifest that can have `annotations` and `labels`. */
export interface Place {
  path: Path;
  holder: Json;
  /** Argo fills in `{{...}}` here before stallwatch reads it. */
  substituted: boolean;
  /** Why a key here has no effect, and where it belongs. */
  misplaced?: string;
}

/** Argo's controller refuses far fewer levels of inline templates. */
const DEEPEST_INLINE = 32;

/** Every such place in the kinds that stallwatch checks, one at a time: a manifest can have 100,000 templates. */
export function* placesOf(object: Json): Generator<Place> {
  const own = (misplaced?: string): Place => place(object, [], "metadata", { substituted: false, misplaced });
  const notCopied = "Argo does not copy it to workflows; move it to spec.workflowMetadata.annotations";
  const spec = record(object.spec);
  if (object.kind === "Namespace") yield own();
  if (!isArgos(object)) return;
  switch (object.kind) {
    case "Workflow":
      yield own();
      yield* specPlaces(spec, ["spec"]);
      break;
    case "WorkflowTemplate":
    case "ClusterWorkflowTemplate":
      yield own(notCopied);
      yield* specPlaces(spec, ["spec"]);
      break;
    case "CronWorkflow":
      yield own(notCopied);
      yield place(spec, ["spec"], "workflowMetadata", { substituted: false });
      yield place(spec, ["spec"], "podMetadata", { misplaced: "Argo ignores it here; move it to spec.workflowSpec" });
      yield* specPlaces(record(spec.workflowSpec), ["spec", "workflowSpec"]);
  }
}

/** A part of a manifest. */
interface Part {
  path: Path;
  value: Json;
}

/** The workflow spec of any of Argo's four kinds. */
export function specOf(object: Json): Part | undefined {
  const spec = record(object.spec);
  if (!isArgos(object)) return undefined;
  if (object.kind === "CronWorkflow") return { path: ["spec", "workflowSpec"], value: record(spec.workflowSpec) };
  const hasSpec = ["Workflow", "WorkflowTemplate", "ClusterWorkflowTemplate"].includes(text(object.kind));
  return hasSpec ? { path: ["spec"], value: spec } : undefined;
}

/** A spec's templates, each followed by those that are inline in it. */
export function* templatesOf({ path, value }: Part): Generator<Part> {
  for (const [index, template] of list(value.templates).entries())
    yield* withInline(template, [...path, "templates", index], 0);
}

function* withInline(template: unknown, path: Path, depth: number): Generator<Part> {
  if (!isRecord(template) || depth > DEEPEST_INLINE) return;
  const inline = (caller: unknown, ...at: Path): Iterable<Part> =>
    isRecord(caller) && caller.inline ? withInline(caller.inline, [...path, ...at, "inline"], depth + 1) : [];
  yield { path, value: template };
  for (const [row, group] of list(template.steps).entries())
    for (const [column, step] of list(group).entries()) yield* inline(step, "steps", row, column);
  for (const [index, task] of list(record(template.dag).tasks).entries()) yield* inline(task, "dag", "tasks", index);
}

/** Other projects have a kind called Workflow. A snippet may leave its apiVersion out. */
function isArgos({ apiVersion }: Json): boolean {
  return text(apiVersion) === "" || text(apiVersion).startsWith("argoproj.io/");
}

function place(parent: Json, path: Path, field: string, traits?: Partial<Place>): Place {
  return { path: [...path, field], holder: record(parent[field]), substituted: true, ...traits };
}

function* specPlaces(spec: Json, path: Path): Generator<Place> {
  yield place(spec, path, "podMetadata");
  yield place(spec, path, "workflowMetadata");
  for (const defaults of withInline(spec.templateDefaults, [...path, "templateDefaults"], 0))
    yield* templatePlaces(defaults);
  for (const template of templatesOf({ path, value: spec })) yield* templatePlaces(template);
}

function* templatePlaces({ path, value: template }: Part): Generator<Place> {
  const podless = ["dag", "steps", "suspend"].find((type) => template[type]);
  const noPod = podless && `${podless} templates have no pod; move it to podMetadata or a container template`;
  const misplaced = noPod ?? "it does not reach the pod; move it to the template's metadata.annotations";
  if (template.metadata) yield place(template, path, "metadata", { misplaced: noPod });
  if (template.podMetadata) yield place(template, path, "podMetadata", { misplaced });
  yield { path, holder: template, substituted: true, misplaced };
}

function list(value: unknown): unknown[] {
  return Array.isArray(value) ? value : [];
}

/** As in `spec.templates[0].metadata.annotations[stallwatch.io/mode]`, which is how the API server writes paths. */
export function formatPath(path: readonly PropertyKey[]): string {
  const parts = path.map((key) => (typeof key === "string" && /^\w+$/.test(key) ? `.${key}` : `[${String(key)}]`));
  return parts.join("").replace(/^\./, "");
}
