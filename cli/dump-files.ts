import { Snapshot } from "./inspect/snapshot.ts";
import { record, text } from "../core/json/fields.ts";
import { SyntaxProblem } from "../core/json/syntax-problem.ts";
import { filesOf, MANIFESTS } from "./folders.ts";
import { InputError } from "./input-error.ts";
import { type FileObject, readObjects } from "./object-files.ts";
import { nameOf } from "./text-file.ts";

const advice = "save a dump with `kubectl get pods,events,workflows -n NAMESPACE -o yaml`";
const POD_PHASES = ["Pending", "Running", "Succeeded", "Failed", "Unknown"];

/** Reads what kubectl or argo printed. Files that hold objects, and none of the `needed` kinds, are a mistake. */
export async function readDumps(paths: string[], needed = ["Pod", "Workflow"]): Promise<Snapshot> {
  const snapshot = new Snapshot();
  const kinds = new Set<string>();
  const deleted = new Set<string>();
  const files = await filesOf(paths, MANIFESTS);
  for (const file of files) {
    await readObjects(file, { advice }, (found) => {
      const problem = flawOf(found);
      if (problem) throw new SyntaxProblem(found.document.lineOf(found.path), problem);
      const { object, isDeleted } = found;
      const [kind, { uid, namespace, name }] = [text(object.kind), record(object.metadata)];
      const identity = JSON.stringify([kind, namespace, name, uid]);
      kinds.add(kind);
      // An Event is deleted when it expires, and what it said still happened.
      if (isDeleted && kind !== "Event") {
        deleted.add(identity);
        snapshot.remove(kind, object);
      } else if (uid === undefined || !deleted.has(identity)) snapshot.add(kind, object);
    });
  }
  if (deleted.size > 0) snapshot.notes.push(`left out ${deleted.size} object(s) that a watch event shows as deleted`);
  if (kinds.size === 0 && files.some(({ isFromFolder }) => isFromFolder))
    throw new InputError(`no Kubernetes object in ${paths.map(nameOf).join(", ")}; ${advice}`);
  if (kinds.size > 0 && !needed.some((kind) => kinds.has(kind))) {
    const found = [...kinds].slice(0, 5).join(", ");
    throw new InputError(`no ${needed.join(" or ")} in ${paths.map(nameOf).join(", ")}, only ${found}; ${advice}`);
  }
  return snapshot;
}

/** A pod that lost its last lines would look as if no kubelet had answered, so it is not judged. */
function flawOf({ object: { kind, status, metadata, at, object }, document }: FileObject): string | undefined {
  if (kind === undefined && at !== undefined && object !== undefined)
    return "this is a recording, which `stallwatch replay` reads";
  if (text(kind) === "") return "this object has no kind, so it is cut off or not from kubectl or argo";
  if (kind !== "Pod") return undefined;
  if (text(record(metadata).name) === "" || status === undefined)
    return "this pod has no name or no status, so it is cut off or a manifest";
  const isWhole = document.format === "json" || POD_PHASES.includes(text(record(status).phase));
  return isWhole ? undefined : "this pod's status has no phase, so it is cut off";
}
