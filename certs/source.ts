import { X509Certificate } from "node:crypto";

/** A private key and its certificate, in PEM. */
export interface KeyPair {
  key: string;
  cert: string;
}

/** The certificate that the webhook serves. */
export interface CertificateSource {
  current(): KeyPair;
  /** Called after `current` has changed. */
  onChange(listener: () => void): void;
  /** When the current certificate expires, in milliseconds. */
  expiresAt(): number;
  stop(): void;
}

/** A source that serves whatever it was last given. */
export class ServedCertificate implements CertificateSource {
  private readonly listeners: (() => void)[] = [];

  constructor(
    private pair: KeyPair,
    readonly stop: () => void = () => {},
  ) {}

  current(): KeyPair {
    return { key: this.pair.key, cert: this.pair.cert };
  }

  onChange(listener: () => void): void {
    this.listeners.push(listener);
  }

  expiresAt(): number {
    return Date.parse(new X509Certificate(this.pair.cert).validTo);
  }

  replace(pair: KeyPair): void {
    this.pair = pair;
    for (const listener of this.listeners) listener();
  }
}
