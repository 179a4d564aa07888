// Loaded into the product with --import and --expose-gc, for the churn benchmark only.
import { offer } from "../worker.ts";

const probe = {
  /** In MiB. The second collection takes what the first one's finalizers let go. */
  liveHeap(): number {
    gc!();
    gc!();
    return process.memoryUsage().heapUsed / 2 ** 20;
  },
};

export type HeapProbe = typeof probe;
offer(probe);
