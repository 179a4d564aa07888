import { argoLabels } from "../../core/argo/names.ts";
import type { Pod } from "../../core/objects/pod.ts";
import { LRUCache } from "lru-cache";

/**
 * When Argo last created a pod. A controller may serve one namespace or one instance id, so a pod speaks only for its
 * own.
 */
export class ArgoActivity {
  private readonly createdAt = new LRUCache<string, number>({ max: 10_000 });

  note(pod: Pod): void {
    this.createdAt.set(keyOf(pod), Math.max(pod.createdAt ?? 0, this.createdAt.get(keyOf(pod)) ?? 0));
  }

  /** Whether the controller of this pod has been at work since a time. */
  hasWorkedSince(pod: Pick<Pod, "namespace" | "labels">, since: number): boolean {
    return (this.createdAt.get(keyOf(pod)) ?? 0) > since;
  }
}

function keyOf({ namespace, labels }: Pick<Pod, "namespace" | "labels">): string {
  return `${namespace}/${labels[argoLabels.instanceId] ?? ""}`;
}
