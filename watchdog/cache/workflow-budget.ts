/** Sizes are in bytes of JSON. Decoded and being written, a Workflow takes several times as much heap. */
const MIB = 2 ** 20;
/** Most Workflows are smaller. Those need no room: the work queue limits how many there are. */
export const SMALL = MIB / 16;
/** Argo compresses what is much larger, and then it can be any size. */
const MEDIUM = 1.5 * MIB;
const BUDGETS = { medium: 8 * MIB, large: 12 * MIB, namespace: 2 * MIB };

/** Room that is given in the order of asking. What is over the limit gets it alone. */
class Budget {
  private held = 0;
  private readonly waiting = new Set<{ size: number; grant(): void }>();

  constructor(private readonly limit: number) {}

  get isIdle(): boolean {
    return this.held === 0;
  }

  isFreeFor(size: number): boolean {
    return this.waiting.size === 0 && this.fits(size);
  }

  /** If it is free, the room is taken before this returns. */
  take(size: number): Promise<void> {
    return new Promise((grant) => {
      this.waiting.add({ size, grant });
      this.give(0);
    });
  }

  give(size: number): void {
    this.held -= size;
    for (const next of this.waiting) {
      if (!this.fits(next.size)) return;
      this.waiting.delete(next);
      this.held += next.size;
      next.grant();
    }
  }

  private fits(size: number): boolean {
    return this.isIdle || this.held + size <= this.limit;
  }
}

export interface Claim {
  /** Tells it the Workflow's real size. False means that there is no room for that now, and it must be let go. */
  fit(size: number): boolean;
  release(): void;
}

/**
 * Bounds the memory that Workflows take while they are in hand, however many fall due at once. A namespace
 * has only a part of the room, and large Workflows have room of their own, so that a slow pass holds up few others.
 */
export class WorkflowBudget {
  private readonly medium = new Budget(BUDGETS.medium);
  private readonly large = new Budget(BUDGETS.large);
  private readonly namespaces = new Map<string, Budget>();

  async claim(namespace: string, size: number): Promise<Claim> {
    let held = size > SMALL ? size : 0;
    for (const budget of this.budgets(namespace, held)) await budget.take(held);
    const release = (): void => {
      for (const budget of this.budgets(namespace, held)) budget.give(held);
      if (this.namespaces.get(namespace)?.isIdle) this.namespaces.delete(namespace);
      held = 0;
    };
    const fit = (real: number): boolean => {
      if (real <= SMALL) release();
      // A running Workflow grows a little between any two reads.
      if (real <= Math.max(held * 1.25, SMALL)) return true;
      release();
      const budgets = this.budgets(namespace, real);
      if (!budgets.every((budget) => budget.isFreeFor(real))) return false;
      for (const budget of budgets) void budget.take((held = real));
      return true;
    };
    return { fit, release };
  }

  private budgets(namespace: string, size: number): Budget[] {
    if (size === 0) return [];
    const own = this.namespaces.getOrInsertComputed(namespace, () => new Budget(BUDGETS.namespace));
    return [own, size <= MEDIUM ? this.medium : this.large];
  }
}
