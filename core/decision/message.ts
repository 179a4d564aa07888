import { MESSAGE_PREFIX } from "../argo/mark.ts";
import { plainText, shorten } from "../json/plain-text.ts";
import { formatRoughly } from "../policy/duration.ts";
import { briefError } from "./brief-error.ts";
import type { Stall } from "./verdict.ts";

const LONGEST = { message: 512, evidence: 300, chain: 4000 };

/** Argo substitutes `{{...}}` in text that it passes to later steps, such as `workflow.failures`. */
export function safeText(source: string): string {
  return plainText(source).replace(/\{(?=\{)/g, "{ ");
}

/**
 * For what Argo may pass on. Exit handlers put `workflow.failures` in single quotes in a shell command, where Kubernetes
 * expands `$(NAME)` first, and where some shells' `echo` would undo the JSON's escaping of a backslash.
 */
export function inertText(source: string): string {
  return safeText(source)
    .replace(/\\+(.?)/g, (_, next: string) => (next === '"' ? next : next === "n" ? " " : `/${next}`))
    .replace(/['`]/g, "\u2019")
    .replace(/\$(?=\()/g, "$ ");
}

/** One short line of it. */
export function briefEvidence(evidence: string, limit: number): string {
  return shorten(inertText(briefError(shorten(plainText(evidence), LONGEST.chain))), limit);
}

/** What the failed node says. Retry expressions match on its beginning, so that is public interface. */
export function failureMessage({ cause, evidence }: Pick<Stall, "cause" | "evidence">, waited: number): string {
  const head = `${MESSAGE_PREFIX}${cause.name}: `;
  const tail = ` (waited ${formatRoughly(waited)}; ${inertText(cause.hint)})`;
  return head + briefEvidence(evidence, Math.min(LONGEST.message - head.length - tail.length, LONGEST.evidence)) + tail;
}
