/** JSON.stringify leaves these raw, and a terminal acts on some of them. */
const UNESCAPED = /[\u007f-\u009f\p{Cf}\p{Zl}\p{Zp}]/gu;

/** JSON that is safe to print. It parses back to the same value. */
export function terminalJson(value: unknown, indent?: number): string {
  const escape = (unit: string): string => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`;
  return JSON.stringify(value, null, indent).replace(UNESCAPED, (found) => found.split("").map(escape).join(""));
}
