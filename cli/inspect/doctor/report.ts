import { isProblem } from "./doctor.ts";
import type { Finding } from "./finding.ts";

const STATUS_WIDTH = 9;
const CHECK_WIDTH = 14;

export function doctorReport(findings: readonly Finding[]): string {
  const lines = findings.flatMap((finding, index) => {
    const { release, check, status, message } = finding;
    const heading = [...(index === 0 ? [] : [""]), release === null ? "Cluster" : `Release ${release}`];
    const word = isProblem(finding) ? status.toUpperCase() : status;
    return [
      ...(release === findings[index - 1]?.release ? [] : heading),
      `  ${word.padEnd(STATUS_WIDTH)}${check.padEnd(CHECK_WIDTH)}${message}`,
      ...(finding.status === "ok" ? [] : [`  ${" ".repeat(STATUS_WIDTH + CHECK_WIDTH)}fix: ${finding.fix}`]),
    ];
  });
  const count = (amount: number, noun: string): string => `${amount || "No"} ${noun}${amount === 1 ? "" : "s"}`;
  const skipped = findings.filter(({ status }) => status === "skipped").length;
  const caveat = skipped > 0 ? ` ${count(skipped, "check")} could not be made.` : "";
  return [...lines, "", `${count(findings.filter(isProblem).length, "problem")} found.${caveat}`].join("\n");
}
