const QUANTITY = /^\+?(\d+\.?\d*|\.\d+)(?:([KMGTPE])i|([numkMGTPE])|[eE]([+-]?\d+))?$/;
const BINARY = "KMGTPE";
const POWERS_OF_TEN: Record<string, number> = { n: -9, u: -6, m: -3, k: 3, M: 6, G: 9, T: 12, P: 15, E: 18 };
const LONGEST = 64;

/** In cores, bytes or devices. NaN if it is not a quantity. (`@kubernetes/client-node` throws on `1.5Gi`.) */
export function parseQuantity(value: unknown): number {
  const written = typeof value === "string" || typeof value === "number" ? String(value).trim() : "";
  const [, digits, binary, decimal, exponent = "0"] = (written.length <= LONGEST && QUANTITY.exec(written)) || [];
  const amount = binary
    ? Number(digits) * 1024 ** (BINARY.indexOf(binary) + 1)
    : Number(`${digits}e${decimal ? POWERS_OF_TEN[decimal] : exponent}`);
  return Number.isFinite(amount) ? amount : NaN;
}

/** To two decimals for bytes. Rounding a request up and a machine's size down keeps the two from looking equal. */
export function formatQuantity(resource: string, amount: number, round: (value: number) => number): string {
  if (!/^(memory|ephemeral-storage|hugepages-.*)$/.test(resource)) {
    const thousandths = Math.round(amount * 1000);
    return thousandths % 1000 === 0 ? String(thousandths / 1000) : `${thousandths}m`;
  }
  const power = Math.max(Math.min(Math.floor(Math.log2(amount) / 10), BINARY.length), 0);
  return `${round((amount / 1024 ** power) * 100) / 100}${power === 0 ? "" : `${BINARY[power - 1]}i`}`;
}
