import type { Pod } from "../objects.ts";

type Tree = Record<string, unknown>;

const isTree = (value: unknown): value is Tree => typeof value === "object" && value !== null && !Array.isArray(value);

/** RFC 7386. What the patch leaves alone is shared with the target, not copied. */
export function mergePatch(target: unknown, patch: unknown): unknown {
  if (!isTree(patch)) return patch;
  const result = isTree(target) ? { ...target } : {};
  for (const [key, value] of Object.entries(patch)) {
    if (value === null) delete result[key];
    else result[key] = mergePatch(result[key], value);
  }
  return result;
}

export const MERGE_PATCH = "application/merge-patch+json";
export const STRATEGIC_PATCH = "application/strategic-merge-patch+json";

/** Turns a strategic merge patch of a pod into a plain one. Of all its lists, only `containers` is merged, by name. */
export function plainPatchOf({ spec }: Pod, patch: { spec?: { containers?: { name: string }[] } }): object {
  const changes = patch.spec?.containers;
  if (!changes) return patch;
  const merged = spec.containers.map((old) => mergePatch(old, changes.find(({ name }) => name === old.name) ?? {}));
  const added = changes.filter(({ name }) => !spec.containers.some((old) => old.name === name));
  return { ...patch, spec: { ...patch.spec, containers: [...merged, ...added] } };
}

export interface Operation {
  op: string;
  path: string;
  value?: unknown;
}

/** As much of RFC 6902 as a webhook needs: add, replace and remove on the members of objects, and add to a list. */
export function jsonPatch<T>(target: T, operations: Operation[]): T {
  const apply = (tree: unknown, [key = "", ...rest]: string[], { op, path, value }: Operation): unknown => {
    if (Array.isArray(tree) && op === "add" && rest.length === 0 && (key === "-" || Number(key) <= tree.length)) {
      return (tree as unknown[]).toSpliced(key === "-" ? tree.length : Number(key), 0, value);
    }
    const mustExist = rest.length > 0 || op !== "add";
    if (!isTree(tree) || (mustExist && !Object.hasOwn(tree, key)) || !["add", "replace", "remove"].includes(op)) {
      throw new Error(`${op} operation does not apply: ${path}`);
    }
    const result = { ...tree, [key]: rest.length > 0 ? apply(tree[key], rest, { op, path, value }) : value };
    if (rest.length === 0 && op === "remove") delete result[key];
    return result;
  };
  const keysOf = (path: string): string[] =>
    path
      .split("/")
      .slice(1)
      .map((key) => key.replaceAll("~1", "/").replaceAll("~0", "~"));
  return operations.reduce((tree, operation) => apply(tree, keysOf(operation.path), operation) as T, target);
}
