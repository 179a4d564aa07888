// Step names whose nodes have the same 32-bit FNV-1a hash in a workflow named `job`. Their attempts collide too.

/** `job[0].FIRST` and `job[0].SECOND`. Argo creates the second node later, so it gets the 64-bit id. */
export const PARALLEL_COLLISION = ["a-wz32rd", "b-djrnev"] as const;
/** `job[0].FIRST` and `job[1].SECOND`. */
export const SEQUENTIAL_COLLISION = ["a-maundq", "b-vfup7p"] as const;

/** Matches the id or the pod name of a node with a 64-bit hash. */
export const WIDE_HASH = /-\d{11,20}$/;

/** Returns a spec that runs two templates under colliding step names, in one step group or in two. */
export function buildCollidingSpec(order: "parallel" | "sequential", first: object, second: object) {
  const names = order === "parallel" ? PARALLEL_COLLISION : SEQUENTIAL_COLLISION;
  const calls = [
    { name: names[0], template: "first" },
    { name: names[1], template: "second" },
  ];
  return {
    entrypoint: "main",
    templates: [
      { name: "main", steps: order === "parallel" ? [calls] : calls.map((call) => [call]) },
      { name: "first", ...first },
      { name: "second", ...second },
    ],
  };
}
