import { keys, workflows } from "../../../core/argo/names.ts";
import { readWorkflow } from "../../../core/argo/workflow.ts";
import type { Json } from "../../../core/json/fields.ts";
import type { KubeClient } from "../../../kube/client.ts";
import type { Entry } from "./entry.ts";
import { LogEntries } from "./log-entries.ts";
import { mergeEntries } from "./merge.ts";
import { entriesOf } from "./workflow-entries.ts";

/** What `history` has read, of one namespace or of all. A Workflow is let go as soon as its entries are taken. */
export class Sources {
  readonly notes = new Set<string>();
  private readonly logs = new LogEntries();
  private readonly ofWorkflows: Entry[][] = [];

  constructor(readonly namespace: string | undefined) {}

  get linesHeld(): number {
    return this.logs.size;
  }

  addWorkflow(raw: Json): void {
    const workflow = readWorkflow(raw);
    if (!this.isWanted(workflow.namespace)) return;
    const { entries, gaps } = entriesOf(workflow);
    this.ofWorkflows.push(entries);
    for (const gap of gaps) this.notes.add(`${gap}; pass the watchdog's logs with -f`);
  }

  /** Returns false for a line that is damaged. */
  addLine(line: Json): boolean {
    return (typeof line.namespace === "string" && !this.isWanted(line.namespace)) || this.logs.add(line);
  }

  /** A selector cannot say "or", so a Workflow with both labels is left out of the second list. */
  async addLabelled(client: KubeClient): Promise<void> {
    const target = { resource: workflows, namespace: this.namespace };
    for (const labelSelector of [keys.failed, `${keys.healed},!${keys.failed}`])
      await client.list(target, (raw) => this.addWorkflow(raw), { query: { labelSelector } });
  }

  entries(): Entry[] {
    return mergeEntries([...this.ofWorkflows, this.logs.entries()], this.logs.endings());
  }

  private isWanted(namespace: string): boolean {
    return (this.namespace ?? namespace) === namespace;
  }
}
