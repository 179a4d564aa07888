import type { Family } from "./families.ts";

/** What can get a step going without failing it. */
export type CureName = "move" | "stop-sidecars";

export interface Cause {
  name: string;
  family?: Family;
  /** The docs say that it clears "often". Otherwise waiting seldom helps. */
  clearsByItself: boolean;
  /** Healthy pods pass through it, so it is announced late. */
  normalAtFirst?: boolean;
  /** The default, in milliseconds. `never` is Infinity. */
  deadline: number;
  /** No override shortens the deadline below this, unless the policy file sets a floor for this very cause. */
  floor?: number;
  /** What is tried before the step is failed, and by default after how long. No override takes that below `floor`. */
  cure?: { name: CureName; after: number; floor?: number };
  /** Only another spec can clear it, so a retry with no limit would go on for ever. */
  cannotClear?: boolean;
  /** What is missing lies outside the pod: the pod starts once that is there, and a new one would wait as well. */
  mendsInPlace?: boolean;
  /** It is the same however often it is tried, so one report proves it. */
  final?: boolean;
  /** For an error that only Events show: how soon its source repeats it while it lasts, throttling aside. */
  repeatsWithin?: number;
  /**
   * For a cause that seldom clears: what makes it an outage all the same. `shared` is three namespaces, and
   * `shared-images` is also three images, with no pull from their registry succeeding.
   */
  outageIf?: "shared" | "shared-images";
  /** A deadline for its family applies to it only if that is longer than its default. */
  outlastsFamily?: boolean;
  /** How it shows, for the docs. */
  sign: string;
  /** Tried against its family's messages, in the table's order. A row without one is found from the pod's state. */
  pattern?: { test(message: string): boolean };
  /** It comes from the policy file. */
  custom?: boolean;
  /** What the step's author can do about it. */
  hint: string;
}
