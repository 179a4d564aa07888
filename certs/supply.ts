import type { Target } from "../core/objects/resources.ts";
import type { KeyPair } from "./source.ts";

/** A certificate to serve, and what a client has to trust to accept it. */
export interface Offer extends KeyPair {
  /** PEM; "" when unknown. */
  authorities: string;
}

/** Where certificates come from. */
export interface Supply {
  /** The latest certificate, and in how many milliseconds to ask again. Rejects when it has none that can be served. */
  read(): Promise<{ offer: Offer; freshFor: number }>;
  /** An object whose changes are a reason to ask sooner. */
  watched?: Target;
}
