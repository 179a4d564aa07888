import { LRUCache } from "lru-cache";
import { owningWorkflow } from "../core/argo/identity.ts";
import { argoLabels, keys } from "../core/argo/names.ts";
import { isRecord, type Json, record, text } from "../core/json/fields.ts";
import type { Namespace } from "../core/objects/namespace.ts";
import { trimOwner } from "../core/objects/pod.ts";
import { namespaceMode, policyOf, type PolicySources, stampFor } from "../core/policy/policy.ts";
import type { Rules } from "../core/policy/rules.ts";
import type { KubeClient } from "../kube/client.ts";
import type { Steer, Steering } from "./steering.ts";
import { overridesIn, sizeOf, WorkflowOverrides } from "./workflow-overrides.ts";

export interface StamperOptions {
  client: KubeClient;
  rules: () => Rules;
  steering?: Pick<Steering, "steer">;
  /** Its annotations are its overrides. */
  namespace: (name: string) => Pick<Namespace, "name" | "labels" | "annotations"> | undefined;
}

/** All that a stamp needs of a pod. The review is far larger, and is not held while the Workflow is read. */
export interface NewPod {
  namespace: Pick<Namespace, "name" | "annotations">;
  owner: { name: string; uid: string } | undefined;
  overrides: Record<string, string>;
  hasAnnotations: boolean;
  /** The one that it came with, if any. */
  stamp: string;
  reserved: string[];
  steer: Steer | undefined;
}

interface Stamp {
  rules: Rules;
  stamp: string;
  /** The encoded patch that adds it, which is all that most pods need. */
  patch: string;
}

/** What only stallwatch may write. A pod that is being created has no clocks and no verdict, and only the webhook knows of its moves. */
const RESERVED = [keys.stall, keys.verdict, keys.cure, keys.moved];

/** Works out the policy of a pod that is being created. It has no side effects. */
export class Stamper {
  private readonly workflows: WorkflowOverrides;
  /** Nearly all pods share a few policies, and stamping is too slow if each works its own out. */
  private readonly stamps = new LRUCache<string, Stamp>({
    maxSize: 2 ** 20,
    sizeCalculation: ({ stamp, patch }, key) => key.length + stamp.length + patch.length,
  });

  constructor(private readonly options: StamperOptions) {
    this.workflows = new WorkflowOverrides(options.client);
  }

  /** Undefined if the admission request is none of our business. */
  podIn(request: Json): NewPod | undefined {
    const pod = record(request.object);
    const metadata = record(pod.metadata);
    const namespace = this.options.namespace(text(request.namespace) || text(metadata.namespace));
    const isPodCreation =
      request.operation === "CREATE" && !request.subResource && (record(request.kind).kind ?? pod.kind) === "Pod";
    const isArgos = record(metadata.labels)[argoLabels.workflow] !== undefined;
    if (!isPodCreation || !isArgos || !namespace || namespaceMode(namespace.labels) === "off") return undefined;
    const annotations = record(metadata.annotations);
    return {
      namespace,
      owner: owningWorkflow({ owner: trimOwner(pod) }),
      overrides: overridesIn(metadata),
      hasAnnotations: isRecord(metadata.annotations),
      stamp: text(annotations[keys.policy]),
      reserved: RESERVED.filter((key) => key in annotations),
      steer: this.options.steering?.steer(namespace.name, pod),
    };
  }

  /** A JSON Patch in base64, or undefined if the pod needs none. Rejects if the Workflow cannot be read, unless the pod is to be steered. */
  async patchFor(pod: NewPod): Promise<string | undefined> {
    const { namespace, owner, overrides } = pod;
    const held = sizeOf(overrides) + 2 * pod.stamp.length;
    let workflow;
    try {
      workflow = owner && (await this.workflows.of({ namespace: namespace.name, ...owner }, held));
    } catch (error) {
      // Unstamped it is still enforced, but unsteered it would go back to the machine that it has left.
      if (pod.steer) return encode(changesTo(pod, undefined));
      throw error;
    }
    const { stamp, patch } = this.stampOf({ namespace: namespace.annotations, workflow, pod: overrides });
    if (pod.hasAnnotations && pod.reserved.length === 0 && !pod.steer) return pod.stamp === stamp ? undefined : patch;
    return encode(changesTo(pod, stamp));
  }

  private stampOf(sources: PolicySources): Stamp {
    const rules = this.options.rules();
    const key = JSON.stringify(sources);
    const known = this.stamps.get(key);
    if (known?.rules === rules) return known;
    const stamp = stampFor(policyOf(rules, sources));
    const made = { rules, stamp, patch: encode([adding(keys.policy, stamp)]) };
    this.stamps.set(key, made);
    return made;
  }
}

function changesTo({ hasAnnotations, reserved, steer }: NewPod, stamp: string | undefined): Json[] {
  const added = { ...(stamp && { [keys.policy]: stamp }), ...(steer && { [keys.moved]: steer.moved }) };
  const annotating = hasAnnotations
    ? Object.entries(added).map(([key, value]) => adding(key, value))
    : [{ op: "add", path: "/metadata/annotations", value: added }];
  return [...reserved.map((key) => ({ op: "remove", path: pathTo(key) })), ...annotating, ...(steer?.affinity ?? [])];
}

function adding(annotation: string, value: string): Json {
  return { op: "add", path: pathTo(annotation), value };
}

export function encode(patch: Json[]): string {
  return Buffer.from(JSON.stringify(patch)).toString("base64");
}

function pathTo(annotation: string): string {
  return `/metadata/annotations/${annotation.replace("/", "~1")}`;
}
