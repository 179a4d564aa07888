import type { Clock } from "../clock.ts";
import { hasEnded, isSame, type KubeObject, type Labels, type Pod, timestamp } from "../objects.ts";
import { type Address, hasStatus, isCustom, type Plural, resources } from "../resources.ts";
import { StatusError } from "../transport.ts";
import type { Admission, Caller } from "./admission.ts";
import { mergePatch, plainPatchOf } from "./patches.ts";
import type { Store } from "./store.ts";
import { invalid, validate } from "./validation.ts";

export interface DeleteOptions {
  preconditions?: { uid?: string; resourceVersion?: string };
  gracePeriodSeconds?: number;
}

type Quota = KubeObject & {
  spec: { hard: { pods: string }; scopeSelector?: { matchExpressions: { values: unknown[] }[] } };
};

const conflict = ({ plural, name }: Address, why: string): StatusError =>
  new StatusError(409, "Conflict", `Operation cannot be fulfilled on ${plural} "${name}": ${why}`);

function notFound({ plural, name }: Address): StatusError {
  const group = /^(.+)\//.exec(resources[plural].apiVersion)?.[1];
  const message = `${group ? `${plural}.${group}` : plural} "${name}" not found`;
  return new StatusError(404, "NotFound", message, { name, group, kind: plural });
}

/** Create, update and delete, with the checks of a real API server. */
export class Writes {
  constructor(
    private readonly store: Store,
    private readonly clock: Clock,
    private readonly admission: Admission,
  ) {}

  existing(address: Address): KubeObject {
    const object = this.store.get(address);
    if (!object) throw notFound(address);
    return object;
  }

  async create(address: Address, caller: Caller, given: KubeObject): Promise<KubeObject> {
    const { plural, namespace } = address;
    const { kind, apiVersion, namespaced } = resources[plural];
    if (namespaced) this.existing({ plural: "namespaces", name: namespace });
    if (isCustom(plural) && given.kind !== kind) throw new StatusError(400, "BadRequest", "Object 'Kind' is missing");
    const submitted = { ...given, kind, apiVersion, metadata: { ...given.metadata, namespace } };
    const mutated = await this.admission.review("mutating", address, caller, submitted);

    const uid = this.store.newUid();
    const { generateName, name = generateName ? generateName.slice(0, 58) + uid.slice(-5) : "" } = mutated.metadata;
    const generation = plural === "pods" || isCustom(plural) ? 1 : undefined;
    const metadata = { ...mutated.metadata, name, uid, generation, creationTimestamp: timestamp(this.clock.now()) };
    const object = withDefaults(plural, { ...mutated, metadata });
    if (plural === "pods") object.status = { phase: "Pending" };
    validate(plural, object);
    await this.admission.review("validating", address, caller, object);
    if (plural === "pods" && !this.store.get({ ...address, name })) this.checkQuotas(object as Pod);
    if (this.store.get({ ...address, name })) {
      throw new StatusError(409, "AlreadyExists", `${plural} "${name}" already exists`);
    }
    return caller.dryRun ? object : this.store.put(plural, object);
  }

  replace(address: Address, caller: Caller, given: KubeObject): Promise<KubeObject> {
    return this.update(address, caller, ({ metadata }) => {
      const { uid = metadata.uid, resourceVersion } = given.metadata;
      if (uid !== metadata.uid) throw conflict(address, "Precondition failed: UID");
      const needsVersion = isCustom(address.plural) || /^leases$|webhook/.test(address.plural);
      if (needsVersion && !resourceVersion) {
        throw invalid(address.plural, metadata.name, "metadata.resourceVersion: must be specified for an update");
      }
      return { ...given, metadata: { ...given.metadata, uid } };
    });
  }

  patch(address: Address, caller: Caller, patch: unknown): Promise<KubeObject> {
    return this.update(address, caller, (before) => mergePatch(before, patch) as KubeObject);
  }

  patchStrategically(address: Address, caller: Caller, patch: object): Promise<KubeObject> {
    return this.update(address, caller, (pod) => mergePatch(pod, plainPatchOf(pod as Pod, patch)) as KubeObject);
  }

  delete(address: Address, { preconditions = {}, gracePeriodSeconds }: DeleteOptions, dryRun = false): KubeObject {
    const before = this.existing(address);
    const { metadata } = before;
    const { uid = metadata.uid, resourceVersion = metadata.resourceVersion } = preconditions;
    if (uid !== metadata.uid || resourceVersion !== metadata.resourceVersion) {
      throw conflict(address, "Precondition failed");
    }
    const pod = address.plural === "pods" ? (before as Pod) : undefined;
    const needsKubelet = pod?.spec.nodeName && !hasEnded(pod.status);
    const grace = needsKubelet ? (gracePeriodSeconds ?? pod.spec.terminationGracePeriodSeconds ?? 30) : 0;
    if (dryRun || grace >= (metadata.deletionGracePeriodSeconds ?? Infinity)) return before;
    const deletion = {
      deletionGracePeriodSeconds: grace,
      deletionTimestamp: timestamp(this.clock.now() + grace * 1000),
    };
    return this.commit(address.plural, { ...before, metadata: { ...metadata, ...deletion } });
  }

  /** Only the number of pods is limited: all of them, or those of some priority classes. */
  private checkQuotas(pod: Pod): void {
    const { namespace, name } = pod.metadata;
    for (const { metadata, spec } of this.store.list<Quota>({ plural: "resourcequotas", namespace })) {
      const classes = spec.scopeSelector?.matchExpressions[0]?.values;
      const counts = (one: Pod): boolean =>
        !hasEnded(one.status) && (classes?.includes(one.spec.priorityClassName) ?? true);
      const used = this.store.list<Pod>({ plural: "pods", namespace }).filter(counts).length;
      if (!counts(pod) || used < Number(spec.hard.pods)) continue;
      const amounts = `requested: pods=1, used: pods=${used}, limited: pods=${spec.hard.pods}`;
      throw new StatusError(
        403,
        "Forbidden",
        `pods "${name}" is forbidden: exceeded quota: ${metadata.name}, ${amounts}`,
      );
    }
  }

  private async update(address: Address, caller: Caller, edit: (old: KubeObject) => KubeObject): Promise<KubeObject> {
    for (;;) {
      const before = this.existing(address);
      const edited = edit(before);
      if (edited.metadata.name !== address.name) throw new StatusError(400, "BadRequest", "the name does not match");
      if ((edited.metadata.resourceVersion || before.metadata.resourceVersion) !== before.metadata.resourceVersion) {
        throw conflict(address, "the object has been modified; please apply your changes to the latest version");
      }
      const mutated = await this.admission.review("mutating", address, caller, edited, before);
      const object = withDefaults(address.plural, withinReach(address, mutated, before));
      validate(address.plural, object, before);
      await this.admission.review("validating", address, caller, object, before);
      if (this.store.get(address) !== before) continue;
      if (isSame(object, before)) return before;
      return caller.dryRun ? object : this.commit(address.plural, object);
    }
  }

  private commit(plural: Plural, object: KubeObject): KubeObject {
    const { deletionGracePeriodSeconds, finalizers = [], namespace, uid } = object.metadata;
    if (deletionGracePeriodSeconds !== 0 || finalizers.length > 0) return this.store.put(plural, object);
    const last = this.store.remove(plural, object);
    // The garbage collector's work.
    for (const owned of plural === "workflows" ? (["pods", "workflowtaskresults", "workflowtasksets"] as const) : []) {
      for (const { metadata } of this.store.list({ plural: owned, namespace })) {
        const isOwned = metadata.ownerReferences?.some((owner) => owner.uid === uid);
        if (isOwned) this.delete({ plural: owned, namespace, name: metadata.name }, {});
      }
    }
    return last;
  }
}

/** Puts back what this request may not change: the server's own metadata, and a pod's status or else its spec. */
function withinReach({ plural, subresource }: Address, object: KubeObject, before: KubeObject): KubeObject {
  const fixed = !hasStatus(plural) ? {} : subresource ? { spec: before.spec } : { status: before.status };
  const result = { ...object, ...fixed, kind: before.kind, apiVersion: before.apiVersion };
  const { namespace, resourceVersion, creationTimestamp, deletionTimestamp, deletionGracePeriodSeconds } =
    before.metadata;
  const isNewGeneration = !subresource && !isSame({ ...result, metadata: 0 }, { ...before, metadata: 0 });
  const generation = before.metadata.generation && before.metadata.generation + Number(isNewGeneration);
  const own = { namespace, resourceVersion, creationTimestamp, deletionTimestamp, deletionGracePeriodSeconds };
  return { ...result, metadata: { ...object.metadata, ...own, generation } };
}

function withDefaults(plural: Plural, object: KubeObject): KubeObject {
  if (plural === "namespaces") {
    const labels = { ...object.metadata.labels, "kubernetes.io/metadata.name": object.metadata.name };
    return { ...object, metadata: { ...object.metadata, labels } };
  }
  if (plural === "secrets" && object.stringData) {
    const data = { ...(object.data as Labels) };
    for (const [key, value] of Object.entries(object.stringData as Labels)) {
      data[key] = Buffer.from(value).toString("base64");
    }
    return { ...object, data, stringData: undefined };
  }
  return object;
}
