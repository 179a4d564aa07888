// A further real machine in the lab. Other test files expect `lab-node` alone, so whoever adds one removes it.
import { labScript, run } from "./lab.ts";

export interface Machine {
  name: string;
  /** It stays Ready, but refuses every new pod's sandbox. */
  break(): Promise<void>;
  mend(): Promise<void>;
  /** Its kubelet says nothing, and its containers run on. */
  freeze(): Promise<void>;
  thaw(): Promise<void>;
  remove(): Promise<void>;
}

interface MachineOptions {
  labels?: Record<string, string>;
  /** Each as `key=value:Effect`. They are there from the start, so no other pod slips onto it. */
  taints?: string[];
}

/** Resolves once it takes pods. It has the images that have been loaded so far. `number` is 1 to 9. */
export async function addMachine(number: number, { labels = {}, taints = [] }: MachineOptions = {}): Promise<Machine> {
  const script = async (verb: string, ...args: string[]): Promise<void> =>
    void (await run(labScript("machine"), [verb, String(number), ...args]));
  const pairs = Object.entries(labels).map(([key, value]) => `${key}=${value}`);
  await script("add", pairs.join(","), taints.join(",")).catch(async (error) => {
    await script("remove");
    throw error;
  });
  return {
    name: `lab-node-${number}`,
    break: () => script("break"),
    mend: () => script("mend"),
    freeze: () => script("freeze"),
    thaw: () => script("thaw"),
    remove: () => script("remove"),
  };
}
