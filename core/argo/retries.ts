import { type Json, record, records, text } from "../json/fields.ts";
import { type Mark, MESSAGE_PREFIX } from "./mark.ts";
import { allNodes, boundariesOf, isWithin, type Node, nodeOf, retryParentOf, stepNameOf } from "./node.ts";
import { declaredTemplate, retriesPhase, type Template } from "./template.ts";
import type { Workflow } from "./workflow.ts";

/**
 * Argo gives a default `retryStrategy` to every template, DAGs and steps included. With `limit: 2` and three DAGs around
 * it, a step that cannot start is tried 3 x 3 x 3 x 3 times. For a cause that seldom clears, only the innermost counts.
 */

/** One Retry node around a step, with its attempt that is under way. */
export interface RetryLevel {
  retry: Node;
  attempt: Node;
  /** Infinity if it has none, and NaN if it is not known or is one of time. */
  limit: number;
  /** It comes from `templateDefaults` or `spec.retryStrategy`. */
  isInherited: boolean;
  /** More than the phase and the limit decides whether there is another attempt. */
  isConditional: boolean;
}

const IDENTICAL_FAILURES = 3;
/** Using up a larger limit would make the Workflow too much larger. */
const LARGEST_LIMIT = 100;
/** A `depends` that holds only if none of its tasks has failed. */
const NEEDS_SUCCESS = /^([\s()]|&&|[\w-]+(\.(Succeeded|Skipped|Daemoned))?(?![\w.-]))*$/;
/** Part of the name of a node that runs as a hook, whose failure need not be that of the template around it. */
const HOOK = /\.(hooks\.|onExit)/;
/** A template that has something to do when it ends. */
const HAS_ENDING = /"(hooks|onExit|synchronization)":/;
/** One that may have work to start, for which there are no nodes yet, after a task has failed. */
const HOLDS_BACK_WORK = /"parallelism":|"failFast":false/;

/** Innermost first. `template` is the step's own, whose parameters Argo has filled in. */
export function retryLevels(workflow: Workflow, node: Node, template: Template | undefined): RetryLevel[] {
  const { templateDefaults, retryStrategy } = workflow.spec;
  const defaults = record(templateDefaults).retryStrategy;
  return [node, ...boundariesOf(workflow, node)].flatMap((attempt) => {
    const retry = retryParentOf(workflow, attempt);
    if (!retry) return [];
    const declared = declaredTemplate(workflow, retry);
    const own = declared.retryStrategy;
    const strategy = (own ?? defaults) ? { ...record(defaults), ...record(own) } : record(retryStrategy);
    const written = "name" in declared ? limitIn(strategy, workflow) : NaN;
    const limit = Number.isNaN(written) && attempt === node ? (template?.retry?.limit ?? NaN) : written;
    const { maxDuration } = record(strategy.backoff);
    const isTimed = limit === Infinity && Boolean(maxDuration);
    const isKnown = "name" in declared;
    const isConditional =
      !isKnown || Boolean(maxDuration || strategy.expression) || strategy.retryPolicy === "OnTransientError";
    return [{ retry, attempt, limit: isTimed ? NaN : limit, isInherited: isKnown && !own, isConditional }];
  });
}

function limitIn({ limit = Infinity }: Json, { spec }: Workflow): number {
  const parameter = typeof limit === "string" && /^\{\{\s*workflow\.parameters\.([\w-]+)\s*\}\}$/.exec(limit)?.[1];
  if (!parameter) return Number(limit ?? Infinity);
  return Number(records(record(spec.arguments).parameters).find(({ name }) => name === parameter)?.value || NaN);
}

/** Whether a failed node is its step's latest attempt, and Argo is sure to make another. */
export function isSureToRetry(workflow: Workflow, node: Node, template: Template | undefined): boolean {
  const [level] = retryLevels(workflow, node, template);
  if (level?.attempt.id !== node.id || level.retry.finished || level.isConditional || workflow.shutdown) return false;
  if (!template?.retry || !retriesPhase(template.retry, node.phase === "Error" ? "Error" : "Failed")) return false;
  const attempts = attemptsOf(workflow, level.retry);
  return attempts.at(-1)?.id === node.id && attempts.length <= level.limit;
}

/** Whether this message would make the third identical failure of a step in a row. */
export function isThirdAlike(workflow: Workflow, node: Node, message: string): boolean {
  const earlier = earlierAttempts(workflow, node).slice(1 - IDENTICAL_FAILURES);
  const gist = gistOf(message, workflow);
  return earlier.length === IDENTICAL_FAILURES - 1 && earlier.every((one) => gistOf(one.message, workflow) === gist);
}

/** Of the same step, whichever retry made them. Oldest first. */
function earlierAttempts(workflow: Workflow, node: Node): Node[] {
  const step = stepNameOf(node.name);
  return allNodes(workflow)
    .filter(({ id, type, finished, name }) => type === "Pod" && finished && id !== node.id && stepNameOf(name) === step)
    .sort((a, b) => a.name.localeCompare(b.name, "en", { numeric: true }));
}

/** Whether the step's last try in each of a retry's earlier attempts failed of this cause. */
function failedAlike(workflow: Workflow, node: Node, { retry, attempt }: RetryLevel, cause: string): boolean {
  const tries = earlierAttempts(workflow, node);
  return attemptsOf(workflow, retry).every(
    (one) =>
      one.id === attempt.id ||
      causeIn(tries.findLast(({ name }) => name.startsWith(one.name))?.message ?? "") === cause,
  );
}

function causeIn(message: string): string | undefined {
  return message.startsWith(MESSAGE_PREFIX) ? message.split(": ")[1] : undefined;
}

/** The cause and what it names. The wording differs between a pod's status and its Events, and some of it names the pod. */
function gistOf(message: string, { namespace }: Workflow): string {
  const names = (message.match(/"[^"\s]*"/g) ?? []).filter((name) => !name.includes(`_${namespace}(`));
  return JSON.stringify([causeIn(message), [...new Set(names)].sort()]);
}

export interface OuterRetries {
  /** Retry nodes, each with the `children` that use up its limit. */
  usedUp: { retry: Node; children: string[] }[];
  /** Unfinished nodes to fail with the step, out to a Retry node that has no limit. */
  ended: Node[];
}

/**
 * What keeps the retries around a step from trying it again, once it has had the attempts that count. `isFailing` tells
 * the other nodes that are failed in the same write.
 */
export function outerRetries(
  workflow: Workflow,
  node: Node,
  { mark, template }: { mark: Mark; template: Template | undefined },
  isFailing: (node: Node) => boolean,
): OuterRetries {
  const result: OuterRetries = { usedUp: [], ended: [] };
  let hasCounted = false;
  for (const level of mark.seldomClears ? retryLevels(workflow, node, template) : []) {
    const { retry, attempt, limit, isInherited } = level;
    // An attempt that may go on, or even succeed, keeps its retries for whatever else goes wrong in it.
    if (!failsWith(workflow, attempt, node)) break;
    // Argo can end an attempt and begin the next while a pod of the first is still Pending.
    if (attemptsOf(workflow, retry).at(-1)?.id !== attempt.id || (attempt !== node && attempt.finished)) break;
    const isCutShort = attempt === node && mark.endRetries;
    const isOver = retry.finished || isCutShort || attemptsIn(workflow, retry) > limit;
    if (!isOver && isInherited && hasCounted && limit <= LARGEST_LIMIT) {
      // Argo counts attempts by `children`. Finishing the Retry node would abandon whatever else runs inside it.
      const repeats = Array<string>(Math.floor(limit) + 1 - attemptsIn(workflow, retry)).fill(attempt.id);
      result.usedUp.push({ retry, children: [...retry.children, ...repeats] });
    } else if (!isOver) {
      const inside = limit === Infinity && mark.isHopeless ? doomedInside(workflow, node, level, isFailing) : undefined;
      if (!inside) break;
      result.ended = inside;
    }
    // Attempts that failed of something else say nothing of this cause.
    hasCounted ||= isInherited && (isCutShort || failedAlike(workflow, node, level, mark.cause));
  }
  return result;
}

/** Whether a node's failure is sure to become that of `outer`, which is itself or a template around it. */
function failsWith(workflow: Workflow, outer: Node, node: Node): boolean {
  const around = boundariesOf(workflow, node);
  const between = around.slice(0, around.findIndex(({ id }) => id === outer.id) + 1);
  const isStrict = (one: Node): boolean => {
    const template = declaredTemplate(workflow, one);
    const calls = [...records(record(template.dag).tasks), ...records([template.steps].flat(2))];
    return "name" in template && calls.every((call) => !call.continueOn && NEEDS_SUCCESS.test(text(call.depends)));
  };
  return !HOOK.test(node.name.slice(outer.name.length)) && between.every(isStrict);
}

function attemptsOf(workflow: Workflow, retry: Node): Node[] {
  const children = retry.children.flatMap((id) => nodeOf(workflow, id) ?? []);
  return children.filter((child) => retryParentOf(workflow, child)?.id === retry.id);
}

function attemptsIn(workflow: Workflow, retry: Node): number {
  return attemptsOf(workflow, retry).length;
}

/** A Retry node and what is unfinished inside it. Undefined unless that only waits for failing steps, and would fail with them. */
function doomedInside(
  workflow: Workflow,
  node: Node,
  { retry, attempt }: RetryLevel,
  isFailing: (node: Node) => boolean,
): Node[] | undefined {
  const inside = allNodes(workflow).filter(({ name }) => name.startsWith(attempt.name));
  const failing = inside.filter(isFailing);
  const others = inside.filter((one) => !one.finished && !isFailing(one));
  if (others.some(({ type }) => type === "Pod")) return undefined;
  const onlyWaits = (one: Node): boolean => failing.some(({ name }) => isWithin(name, one.name));
  // By the third attempt, work that was held back has had two whole rounds.
  const hasHadRounds = attemptsIn(workflow, retry) >= IDENTICAL_FAILURES;
  const { templateDefaults, parallelism } = workflow.spec;
  const failsPlainly = (one: Node): boolean => {
    const template = declaredTemplate(workflow, one);
    const written = JSON.stringify([template, templateDefaults, { parallelism }]);
    return "name" in template && !HAS_ENDING.test(written) && (hasHadRounds || !HOLDS_BACK_WORK.test(written));
  };
  const templated = [node, ...others.filter(({ type }) => type !== "StepGroup" && type !== "TaskGroup")];
  const steps = failing.filter(({ type }) => type === "Pod");
  const isDoomed = others.every(onlyWaits) && steps.every((step) => failsWith(workflow, attempt, step));
  return isDoomed && templated.every(failsPlainly) ? [retry, ...others] : undefined;
}
