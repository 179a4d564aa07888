import type { Filter } from "../../../sandbox/api/selectors.ts";
import type { Store } from "../../../sandbox/api/store.ts";
import { type KubeObject, timestamp } from "../../../sandbox/objects.ts";
import type { Kind } from "./crowd.ts";
import { blanksOf, FIRST_PASSING_STEP, isPod, isPodEvent, stamped, type Template, templatesOf } from "./template.ts";

interface Line {
  /** Enough of the object for a selector to judge it by. */
  likeness: KubeObject;
  version: number;
  text: string;
}

const CHANGES_PER_STEP_PER_SECOND = 5;
const HISTORY = 5000;

/** Healthy steps that come, start and go, as watch events only. Each plays the recording in about four seconds. */
export class Traffic {
  private sent = 0;
  private readonly script: Template[];
  private readonly listeners = new Set<(line: Line) => void>();
  private readonly history: Line[] = [];
  private serial = FIRST_PASSING_STEP;

  constructor(private readonly store: Store) {
    const changes = templatesOf("healthy", stamped()).filter((change) => isPod(change) || isPodEvent(change));
    const running = changes.findLastIndex(isPod);
    // One Event follows the start. A pod that Argo labels completed then leaves the watch as if it were deleted.
    this.script = [...changes.slice(0, running + 2), { ...changes[running]!, type: "DELETED" }];
  }

  start(perSecond: number): void {
    const steps = Array.from({ length: Math.ceil(perSecond / CHANGES_PER_STEP_PER_SECOND) }, (_, lane) => ({
      serial: this.serial++,
      // Staggered, so that pods and Events come mixed.
      at: -(lane % this.script.length),
    }));
    const began = performance.now();
    let turn = 0;
    setInterval(() => {
      while (this.sent < ((performance.now() - began) * perSecond) / 1000) {
        const step = steps[turn++ % steps.length]!;
        if (step.at >= 0) this.send(this.script[step.at]!, step.serial);
        if (++step.at === this.script.length) Object.assign(step, { serial: this.serial++, at: 0 });
      }
    }, 10);
  }

  /** Reports the changes of one kind after a version, until the function that it returns is called. */
  follow(kind: Kind, matches: Filter, after: number, onText: (text: string) => void): () => void {
    const listener = ({ likeness, version, text }: Line): void => {
      if ((likeness.kind === "Pod") === (kind === "pods") && version > after && matches(likeness)) onText(text);
    };
    this.history.forEach(listener);
    this.listeners.add(listener);
    return () => this.listeners.delete(listener);
  }

  /** Tells the watches of a change that has just taken the store's latest version. */
  publish(type: string, likeness: KubeObject, json: string): void {
    const line: Line = { likeness, version: this.store.version, text: `{"type":"${type}","object":${json}}\n` };
    if (this.history.push(line) > 2 * HISTORY) this.history.splice(0, HISTORY);
    for (const listener of this.listeners) listener(line);
  }

  private send(change: Template, serial: number): void {
    const blanks = blanksOf(serial, timestamp(Date.now()), ++this.store.version);
    const metadata = { ...change.object.metadata, namespace: blanks.namespace };
    this.publish(change.type, { ...change.object, metadata }, change.fill(blanks));
    this.sent++;
  }
}
