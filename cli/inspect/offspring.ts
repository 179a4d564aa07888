import { handedTemplate } from "../../core/argo/template.ts";
import { isRecord, type Json, record, text } from "../../core/json/fields.ts";
import { SyntaxProblem } from "../../core/json/syntax-problem.ts";
import { parseYaml } from "../../core/json/yaml.ts";
import { type Pod, trimOwner } from "../../core/objects/pod.ts";

type Reference = NonNullable<Pod["owner"]>;

/** What a `resource` step creates. All is "" where the manifest is not at hand, as with `manifestFrom`. */
export interface Manifest {
  kind: string;
  namespace: string;
  name: string;
  generateName: string;
}

/** A CronJob's Job's pod has two owners above it, and an operator seldom adds more than one. */
export const MOST_OWNERS = 4;

/** Undefined unless the pod runs a `resource` step that makes something. */
export function manifestOf(rawPod: Json): Manifest | undefined {
  const { resource } = handedTemplate(rawPod)?.template ?? {};
  if (!isRecord(resource) || resource.action === "delete") return undefined;
  let object: Json = {};
  try {
    object = record(parseYaml(text(resource.manifest), 1));
  } catch (error) {
    if (!(error instanceof SyntaxProblem)) throw error;
  }
  const { namespace, name, generateName } = record(object.metadata);
  return { kind: text(object.kind), namespace: text(namespace), name: text(name), generateName: text(generateName) };
}

/** A pod, and the object that a step has made: the pod itself, or one of its owners. */
export interface Child {
  pod: Pod;
  made: Reference;
}

/** The pods that are not Argo's, and what is known of their owners. */
export class Offspring {
  readonly pods = new Map<string, Pod>();
  /** By the UID of what they own. */
  private readonly owners = new Map<string, Reference | undefined>();

  /** Under each object of a pod's line, by its name and by its owner. */
  private index: Map<string, Child[]> | undefined;

  addPod(key: string, pod: Pod): void {
    this.index = undefined;
    this.pods.set(key, pod);
  }

  removePod(key: string): void {
    this.index = undefined;
    this.pods.delete(key);
  }

  addOwner(raw: Json): void {
    this.index = undefined;
    this.owners.set(text(record(raw.metadata).uid), trimOwner(raw));
  }

  knows({ uid }: Reference): boolean {
    return this.owners.has(uid);
  }

  /** The pod, its owner, and so on for as far as they are known. */
  lineOf({ name, uid, owner }: Pod): Reference[] {
    const line: Reference[] = [{ apiVersion: "v1", kind: "Pod", name, uid }];
    for (let next = owner; next && line.length <= MOST_OWNERS; next = this.owners.get(next.uid)) line.push(next);
    return line;
  }

  /** Without a fixed name, only its owner ties an object to the workflow. */
  madeBy({ kind, namespace, name, generateName }: Manifest, executor: Pod): Child[] {
    this.index ??= this.indexed();
    if (name !== "") return this.index.get(`${namespace || executor.namespace}/${kind}/${name}`) ?? [];
    const owned = (executor.owner && this.index.get(executor.owner.uid)) ?? [];
    return owned.filter(({ made }) => (kind === "" || made.kind === kind) && made.name.startsWith(generateName));
  }

  private indexed(): Map<string, Child[]> {
    const index = new Map<string, Child[]>();
    for (const pod of this.pods.values()) {
      const line = this.lineOf(pod);
      for (const [depth, made] of line.entries()) {
        for (const key of [`${pod.namespace}/${made.kind}/${made.name}`, line[depth + 1]?.uid])
          if (key) index.getOrInsert(key, []).push({ pod, made });
      }
    }
    return index;
  }
}
