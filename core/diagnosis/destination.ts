import { labelOf, type Machine } from "../objects/machine.ts";
import type { Mobility } from "../objects/mobility.ts";
import { readPlacement } from "../objects/placement.ts";
import type { Pod } from "../objects/pod.ts";
import { Fleet, mayTolerate } from "./fit.ts";
import type { ClaimUses } from "./surroundings.ts";

/** What the Nodes say about moving a bound pod. */
export interface Destination {
  /** Its own machine is reporting, so the pod's status can be believed. */
  isOwnInTouch: boolean;
  isOwnVirtual: boolean;
  /** Another machine is ready and could hold it when empty. */
  hasOther: boolean;
}

/** A claim that is in use on two machines can attach to a third. Where the uses are not known, any may tie the pod. */
export function claimTying({ name, claims, machine }: Pod, uses: ClaimUses | undefined): string | undefined {
  return claims.find((claim) => {
    const others = [...(uses?.get(claim) ?? [])].filter(([pod]) => pod !== name);
    return !uses || (others.length > 0 && others.every(([, usedOn]) => usedOn === machine));
  });
}

/** `avoided` are the machines that its step has been moved off already. */
export function destinationOf(
  machines: readonly Machine[],
  { placement, topology }: Mobility,
  ownName: string,
  avoided: readonly string[],
): Destination {
  const own = machines.find(({ name }) => name === ownName);
  const tolerations = readPlacement(placement)?.tolerations;
  const isOpen = (machine: Machine): boolean =>
    machine.state === "ready" &&
    !machine.isVirtual &&
    machine.taints.every((taint) => tolerations?.some((one) => mayTolerate(one, taint))) &&
    topology.every((key) => !own || labelOf(machine, key) === labelOf(own, key));
  const others = machines.filter((one) => one !== own && !avoided.includes(one.name) && isOpen(one));
  // With no machine counted as new, none is given credit for what it may yet get.
  const fits = (): boolean => !new Fleet(others).fit({ placement, createdAt: Infinity }, Infinity).misfit;
  return {
    isOwnInTouch: own !== undefined && own.state !== "silent",
    isOwnVirtual: own?.isVirtual ?? false,
    hasOther: tolerations !== undefined && others.length > 0 && fits(),
  };
}
