import { selects } from "../api/selectors.ts";
import { type KubeObject, type Labels, type PodSpec, preferredTermsOf } from "../objects.ts";

/** `sandbox`: its network plugin refuses every pod. `pull`: the registry answers it with 503 for main's image. */
export type Sickness = "sandbox" | "pull";

export interface Machine {
  name: string;
  labels: Labels;
  /** It gets only pods that have a nodeSelector. */
  isSetApart: boolean;
  sickness?: Sickness;
}

export function machineNamed(name: string, pool?: Labels): Machine {
  return { name, labels: { "kubernetes.io/hostname": name, ...pool }, isSetApart: pool !== undefined };
}

export function nodeOf({ name, labels }: Machine): KubeObject {
  const size = { cpu: "64", memory: "256Gi", pods: "110" };
  const status = { capacity: size, allocatable: size, conditions: [{ type: "Ready", status: "True" }] };
  return { metadata: { name, labels }, spec: {}, status };
}

/**
 * The machines that the scheduler likes best for a pod. Of affinities it knows only preferred terms on a machine's name.
 * Other things being equal it takes a sick machine, as the real one does: a machine that runs nothing looks empty.
 */
export function bestFor(spec: PodSpec, machines: Machine[]): Machine[] {
  const { nodeSelector } = spec;
  const fitting = machines.filter(({ labels, isSetApart }) =>
    nodeSelector ? selects({ matchLabels: nodeSelector }, labels) : !isSetApart,
  );
  const scoreOf = ({ name, sickness }: Machine): number =>
    preferredTermsOf(spec)
      .filter(({ preference }) =>
        preference.matchFields?.every(({ operator, values }) => values?.includes(name) === (operator === "In")),
      )
      .reduce((sum, { weight }) => sum + weight, sickness ? 0.5 : 0);
  const best = Math.max(...fitting.map(scoreOf));
  return fitting.filter((machine) => scoreOf(machine) === best);
}
