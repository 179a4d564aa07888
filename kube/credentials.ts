/** All in PEM. */
export interface Certificates {
  /** The authorities that may vouch for the server. */
  ca?: string[];
  cert?: string;
  key?: string;
}

export interface Credentials extends Certificates {
  /** The header of that name. */
  authorization?: string;
  /** For how many milliseconds they may be used. By default, until they are refused. */
  life?: number;
}

export interface CredentialSource {
  fetch(): Credentials | Promise<Credentials>;
  /** Fetching again can give other credentials, so a request that was refused is worth a second try. */
  isRenewable: boolean;
}

/** Credentials that arrive expired, by this machine's clock, must last for the requests that waited for them. */
const SHORTEST_LIFE = 1000;

/** Keeps a source's credentials while they are good. Callers share one fetch, which may be a person logging in. */
export class CredentialCache {
  private held: { credentials: Credentials; until: number } | undefined;
  private fetching: Promise<Credentials> | undefined;

  constructor(
    private readonly source: CredentialSource,
    /** The time of day: a token also expires while a laptop sleeps, when a monotonic clock stands still. */
    private readonly now: () => number = Date.now,
  ) {}

  /** Undefined when they must be fetched. */
  get current(): Credentials | undefined {
    return this.held && this.now() < this.held.until ? this.held.credentials : undefined;
  }

  /** Rejects as soon as the signal aborts. The fetch goes on, for other callers. */
  renew(signal?: AbortSignal): Promise<Credentials> {
    return new Promise((resolve, reject) => {
      signal?.throwIfAborted();
      const abort = (): void => reject(signal?.reason as Error);
      signal?.addEventListener("abort", abort, { once: true });
      this.fetching ??= this.fetch().finally(() => (this.fetching = undefined));
      void this.fetching.then(resolve, reject).finally(() => signal?.removeEventListener("abort", abort));
    });
  }

  /** A refusal that comes late, of credentials that have been replaced, does not cost their successors. */
  drop(refused: Credentials): void {
    if (this.held?.credentials === refused) this.held = undefined;
  }

  private async fetch(): Promise<Credentials> {
    const credentials = await this.source.fetch();
    this.held = { credentials, until: this.now() + Math.max(credentials.life ?? Infinity, SHORTEST_LIFE) };
    return credentials;
  }
}
