import type { Cause } from "./cause.ts";
import { builtInCauses } from "./causes.ts";
import { HOUR } from "./duration.ts";
import { emptyLayer, type Layer } from "./overrides.ts";

/** What the platform team decided: the policy file, over the built-in defaults. */
export interface Rules {
  /** The file's own causes come first. */
  causes: readonly Cause[];
  layer: Layer;
  /** Floors and ceilings, by cause or family. */
  limits: Record<string, { min?: number; max?: number }>;
  breaker: { steps: number; hold: number };
}

export const defaultRules: Rules = {
  causes: builtInCauses,
  layer: emptyLayer(),
  limits: {},
  breaker: { steps: 20, hold: HOUR },
};
