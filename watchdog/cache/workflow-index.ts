import type { Hold } from "../../core/decision/verdict.ts";
import type { Counting } from "../../core/decision/workflow-message.ts";
import { namespaceOf, NEVER } from "../../kube/work-queue.ts";

/** The waits of one workflow that share a cause and a hold. */
export interface WaitGroup {
  cause: string;
  hold: Hold | undefined;
  count: number;
  /** When the oldest began. */
  since: number;
  showsAt: number;
  /** The oldest's node, if it is a step's wait, and how Events name it. */
  nodeId: string | undefined;
  about: string;
  /** The soonest to be failed, if any has a deadline and is enforced. */
  counting: Counting | undefined;
  /** What an Event is written for. */
  topic: string;
  /** Until that has been written. */
  notice: { subject: string | undefined; message: string } | undefined;
}

/** What is kept of an unfinished Workflow between reads. */
export interface IndexedWorkflow {
  /** The resourceVersion at the last read. */
  readVersion: string;
  /** When to read it next, by the local clock. */
  readAt: number;
  /** A read is under way, which will probably show the change that a survey finds meanwhile. If not, the next survey does. */
  isReading?: boolean;
  /** When its first step with no pod is to be failed. */
  dueAt: number;
  /** How far the cluster's clock had jumped when the times here, and the clocks on the Workflow, were right. */
  jumped: number;
  groups: readonly WaitGroup[];
  /** It has waits, shown or not, so a change of settings or of the Workflow matters at once. */
  isWaiting: boolean;
  /** It is read once more when it has ended, to say what became of them. */
  hasClocks?: boolean;
  /** How often in a row they could not be written. */
  errors?: number;
}

/** Past `shared`, only a namespace under its `own` gets more. */
const MOST = { shared: 20_000, own: 200 };
const NONE: readonly WaitGroup[] = [];

/** The unfinished Workflows of the namespaces that have opted in, by `workflowKey`. */
export class WorkflowIndex {
  private readonly byKey = new Map<string, IndexedWorkflow>();
  private readonly keysByName = new Map<string, string>();
  private readonly counts = new Map<string, number>();

  get(key: string): IndexedWorkflow | undefined {
    return this.byKey.get(key);
  }

  named(namespace: string, name: string): { key: string; entry: IndexedWorkflow } | undefined {
    const key = this.keysByName.get(`${namespace}/${name}`);
    const entry = key && this.byKey.get(key);
    return entry ? { key, entry } : undefined;
  }

  /** In one namespace or in all. */
  entries(namespace?: string): [string, IndexedWorkflow][] {
    return [...this.byKey].filter(([key]) => namespace === undefined || namespaceOf(key) === namespace);
  }

  /** Undefined if there is no room for it. */
  add(key: string, jumped: number): IndexedWorkflow | undefined {
    const own = this.counts.get(namespaceOf(key)) ?? 0;
    if (this.byKey.has(key) || (this.byKey.size >= MOST.shared && own >= MOST.own)) return this.byKey.get(key);
    this.counts.set(namespaceOf(key), own + 1);
    const entry = { readVersion: "", readAt: NEVER, dueAt: NEVER, jumped, groups: NONE, isWaiting: false };
    this.byKey.set(key, entry);
    this.keysByName.set(withoutUid(key), key);
    return entry;
  }

  delete(key: string): void {
    if (!this.byKey.delete(key)) return;
    if (this.keysByName.get(withoutUid(key)) === key) this.keysByName.delete(withoutUid(key));
    const own = (this.counts.get(namespaceOf(key)) ?? 1) - 1;
    if (own > 0) this.counts.set(namespaceOf(key), own);
    else this.counts.delete(namespaceOf(key));
  }
}

function withoutUid(key: string): string {
  return key.slice(0, key.lastIndexOf("/"));
}
