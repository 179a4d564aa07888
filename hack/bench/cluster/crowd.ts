import { mergePatch } from "../../../sandbox/api/patches.ts";
import { filterOf } from "../../../sandbox/api/selectors.ts";
import type { Workflow } from "../../../sandbox/argo/workflow.ts";
import { type KubeObject, timestamp } from "../../../sandbox/objects.ts";
import type { Address } from "../../../sandbox/resources.ts";
import {
  blanksOf,
  isPod,
  isPodEvent,
  namespaceOf,
  NAMESPACES,
  serialIn,
  stamped,
  type Template,
  templatesOf,
} from "./template.ts";

export type Kind = "pods" | "events";

/** The crowd's part of one list. */
export interface Selection {
  size: number;
  item(at: number): string;
}

export interface Shape {
  recording: string;
  /** By default they are spread over all of the teams' namespaces. */
  namespace?: string;
  annotations?: Record<string, string>;
  /** Gives the objects that stand for one recorded object. */
  reshape?: (object: KubeObject) => KubeObject[];
}

/** Pods, their Events and their Workflows, made as they are asked for. Only the patches that they get are held. */
export class Crowd {
  sizes: Record<Kind, number> = { pods: 0, events: 0 };
  private time = timestamp(Date.now() - 600_000);
  private namespace: string | undefined;
  private recorded = templatesOf("healthy", stamped(), true);
  private pod = this.recorded.findLast(isPod)!;
  private events = this.recorded.filter((change) => isPodEvent(change) && change.type === "ADDED");
  private readonly patches = new Map<string, object[]>();

  /** From now on it is that many pods as a recording leaves them, each with all its Events. */
  become({ recording, namespace, annotations = stamped(), reshape }: Shape, pods: number): void {
    this.recorded = templatesOf(recording, annotations, true, reshape);
    this.time = timestamp(Date.now());
    this.namespace = namespace ?? undefined; // Between processes an absent argument becomes null.
    this.pod = this.recorded.findLast(isPod)!;
    this.events = [...new Map(this.recorded.filter(isPodEvent).map((one) => [one.object.metadata.name, one])).values()];
    this.sizes = { pods, events: pods * this.events.length };
    this.patches.clear();
  }

  /** Selectors see a pod as it was before any patch. */
  select(kind: Kind, namespace: string | undefined, query: URLSearchParams): Selection {
    const named = serialIn(query.get("fieldSelector") ?? "");
    const { first, stride, count } = this.members(namespace, named);
    const matches = filterOf(kind, namespace, query);
    const isWanted = (template: Template): boolean => matches(JSON.parse(this.fill(template, first)) as KubeObject);
    if (count === 0) return { size: 0, item: () => "" };
    const serialAt = (at: number): number => first + (at % count) * stride;
    if (kind === "pods")
      return { size: isWanted(this.pod) ? count : 0, item: (at) => this.patched("pods", this.pod, serialAt(at)) };

    const each = Math.ceil(this.sizes.events / this.sizes.pods);
    const wanted = Array.from({ length: each }, (_, at) => this.events[at % this.events.length]!).filter(isWanted);
    return {
      size: Math.min(count * wanted.length, this.sizes.events),
      item: (at) => this.fill(wanted[Math.floor(at / count)]!, serialAt(at)),
    };
  }

  /** A pod or a Workflow of the crowd's, after the patch if there is one. Undefined for any other object. */
  object({ plural, namespace, name = "" }: Address, patch?: object): KubeObject | undefined {
    const serial = serialIn(name);
    if (serial === undefined || this.members(namespace, serial).count === 0) return undefined;
    if (plural !== "pods" && plural !== "workflows") return undefined;
    const isRunning = ({ object }: Template): boolean =>
      (object as Workflow).status?.phase === "Running" && object.kind === "Workflow";
    const template = plural === "pods" ? this.pod : this.recorded.findLast(isRunning)!;
    const key = `${plural} ${serial}`;
    if (patch) this.patches.set(key, [...(this.patches.get(key) ?? []), patch]);
    const { kind, apiVersion } = template.object;
    return { kind, apiVersion, ...(JSON.parse(this.patched(plural, template, serial)) as KubeObject) };
  }

  /** The serial numbers in a namespace, or just the one that is named. */
  private members(namespace: string | undefined, named?: number): { first: number; stride: number; count: number } {
    const { pods } = this.sizes;
    const stride = namespace === undefined || this.namespace ? 1 : NAMESPACES;
    const first = named ?? (stride === 1 ? 0 : Number(namespace?.split("-")[1]));
    const isThere = first < pods && (namespace === undefined || namespace === (this.namespace ?? namespaceOf(first)));
    return { first, stride, count: !isThere ? 0 : named === undefined ? Math.ceil((pods - first) / stride) : 1 };
  }

  private patched(plural: string, template: Template, serial: number): string {
    const text = this.fill(template, serial);
    const patches = this.patches.get(`${plural} ${serial}`);
    return patches ? JSON.stringify(patches.reduce<unknown>(mergePatch, JSON.parse(text))) : text;
  }

  private fill(template: Template, serial: number): string {
    return template.fill(blanksOf(serial, this.time, 1, this.namespace));
  }
}
