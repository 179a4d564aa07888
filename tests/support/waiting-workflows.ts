// Workflows as Argo's status shows them while they wait with no pod.
import { nodeIdOf } from "../../core/argo/node.ts";
import { timestamp } from "../../core/json/fields.ts";

export const BEGAN = Date.UTC(2026, 0);

/** `nodes` are by the name that follows the workflow's. */
export function workflowWith(name: string, nodes = {}, { spec = {}, status = {}, metadata = {} } = {}) {
  const startedAt = timestamp(BEGAN);
  const entries = Object.entries({ "": { type: "Steps" }, ...nodes }).map(([step, fields]) => {
    const id = nodeIdOf(name, name + step);
    const children = fields["children"]?.map((child) => nodeIdOf(name, name + child));
    const node = { id, name: name + step, type: "Pod", phase: "Running", templateName: "work", startedAt };
    return [id, { ...node, displayName: step.slice(1), ...fields, children }];
  });
  return {
    apiVersion: "argoproj.io/v1alpha1",
    kind: "Workflow",
    metadata: { name, namespace: "team", uid: `uid-${name}`, creationTimestamp: startedAt, ...metadata },
    spec: { templates: [{ name: "work" }], ...spec },
    status: { phase: "Running", startedAt, nodes: Object.fromEntries(entries), ...status },
  };
}

export const pending = (message: string, rest = {}) => ({ phase: "Pending", message, ...rest });
export const overQuota = (requested: string, limited: string) =>
  `pods "p" is forbidden: exceeded quota: team, requested: ${requested}, used: ${limited}, limited: ${limited}`;

export const mutex = (name: string) => `team/Mutex/${name}`;
export const lockMessage = (lock: string) => `Waiting for ${lock} lock. Lock status: 0/1`;
export const awaiting = (lock: string, rest = {}) =>
  pending(lockMessage(lock), { synchronizationStatus: { waiting: lock }, ...rest });

/** Each of `holds` and `awaits` maps a mutex to its holder's key. */
export function locks({ holds = {}, awaits = {} }) {
  const entries = (all) => Object.entries(all).map(([name, holder]) => ({ mutex: mutex(name), holder }));
  return { synchronization: { mutex: { holding: entries(holds), waiting: entries(awaits) } } };
}

/** A whole workflow that waits for a mutex. */
export const waiter = (name: string, lock: string, holder: string, metadata = {}) =>
  workflowWith(
    name,
    {},
    {
      metadata,
      status: {
        phase: "Pending",
        nodes: {},
        message: lockMessage(mutex(lock)),
        ...locks({ awaits: { [lock]: holder } }),
      },
    },
  );
