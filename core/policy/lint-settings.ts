import { isRecord, type Json, record, stringMap, text } from "../json/fields.ts";
import { type Path, specOf, templatesOf } from "./lint-places.ts";
import { keptOverrides } from "./overrides.ts";
import type { PolicySources } from "./policy.ts";

/** A value in a manifest, and where it is written. */
export interface Written<T = unknown> {
  path: Path;
  value: T;
}

/** A template as Argo will run it, with what it inherits from the rest of its manifest. */
export interface Settings {
  /** As in `container` or `dag`. */
  type: string;
  /** Those that it is the first to use. None if a `podSpecPatch` may replace them. */
  images: Written<string>[];
  /** The strategies that Argo merges into its own, strongest first. */
  retries: Written<Json>[];
  /** The manifest's layers of policy. */
  overrides: () => Required<Pick<PolicySources, "pod" | "workflow">>;
}

export const POD_TYPES = ["container", "script", "containerSet", "resource", "data"];
const TYPES = [...POD_TYPES, "steps", "dag", "http", "plugin", "suspend"];
/** A template of no known type has nothing to check, but still counts towards a caller's limit on work. */
const UNTYPED: Settings = { type: "", images: [], retries: [], overrides: () => ({ workflow: {}, pod: {} }) };

/** One for each template, inline ones included. What they share is read once, so the work grows with the manifest alone. */
export function* settingsOf(object: Json): Generator<Settings> {
  const spec = specOf(object);
  if (!spec) return;
  const defaults = mapAt(spec, "templateDefaults");
  const ofWorkflow = {
    ...overridesAt(object.kind === "Workflow" && object.metadata),
    ...overridesAt(object.kind === "CronWorkflow" && record(object.spec).workflowMetadata),
    ...overridesAt(spec.value.workflowMetadata),
  };
  const ofPods = { ...overridesAt(spec.value.podMetadata), ...overridesAt(defaults.value.metadata) };
  const [isSpecPatched, areDefaultsPatched] = [mayPatchImages(spec), mayPatchImages(defaults)];
  const unused = imageFields(defaults);

  for (const template of templatesOf(spec)) {
    const type = TYPES.find((one) => template.value[one]);
    if (type === undefined) {
      yield UNTYPED;
      continue;
    }
    const isPatched = isSpecPatched || (template.value.podSpecPatch ? mayPatchImages(template) : areDefaultsPatched);
    const merged = [template, defaults].filter(hasRetry);
    yield {
      type,
      images: POD_TYPES.includes(type) && !isPatched ? imagesOf(template, type, unused) : [],
      retries: (merged.length > 0 ? merged : [spec].filter(hasRetry)).map((one) => mapAt(one, "retryStrategy")),
      overrides: () => ({ workflow: ofWorkflow, pod: { ...ofPods, ...overridesAt(template.value.metadata) } }),
    };
  }
}

/** A field of the merged strategy. Argo takes an empty text for none. */
export function retryField(retries: readonly Written<Json>[], ...fields: string[]): Written | undefined {
  return retries
    .map((retry) => fields.reduce<Written>(at, retry))
    .find(({ value }) => value !== undefined && value !== null && value !== "");
}

function at({ path, value }: Written, field: string): Written {
  return { path: [...path, field], value: record(value)[field] };
}

function mapAt(parent: Written, field: string): Written<Json> {
  const { path, value } = at(parent, field);
  return { path, value: record(value) };
}

function hasRetry({ value }: Written<Json>): boolean {
  return isRecord(value.retryStrategy);
}

function overridesAt(metadata: unknown): Record<string, string> {
  return keptOverrides(stringMap(record(metadata).annotations));
}

function mayPatchImages({ value }: Written<Json>): boolean {
  return /image(?!Pull)|\{\{/.test(text(value.podSpecPatch));
}

/** Takes those that it inherits out of `unused`. A list of its own may replace any of the defaults' items. */
function imagesOf(template: Written<Json>, type: string, unused: Map<string, Written<string>[]>): Written<string>[] {
  const own = imageFields(template);
  return [type, "initContainers", "sidecars"].flatMap((field) => {
    const images = own.get(field) ?? [];
    if (images.length > 0) return images;
    const inherited = unused.get(field) ?? [];
    unused.delete(field);
    return inherited;
  });
}

function imageFields(template: Written<Json>): Map<string, Written<string>[]> {
  const items = ({ path, value }: Written): Written[] =>
    Array.isArray(value) ? value.map((item: unknown, index) => ({ path: [...path, index], value: item })) : [];
  const containers: [string, Written[]][] = [
    ["container", [at(template, "container")]],
    ["script", [at(template, "script")]],
    ["containerSet", items(at(at(template, "containerSet"), "containers"))],
    ["initContainers", items(at(template, "initContainers"))],
    ["sidecars", items(at(template, "sidecars"))],
  ];
  const isNamed = (image: Written): image is Written<string> => text(image.value) !== "";
  return new Map(containers.map(([field, all]) => [field, all.map((one) => at(one, "image")).filter(isNamed)]));
}
