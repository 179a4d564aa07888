import { LONGEST_EXPRESSION, rulesOutExitCode } from "../argo/retry-expression.ts";
import { type Json, text } from "../json/fields.ts";
import { plainText, shorten } from "../json/plain-text.ts";
import { imageNameProblem } from "../objects/image-name.ts";
import { formatDuration, parseDuration } from "./duration.ts";
import { formatPath, type Path } from "./lint-places.ts";
import { POD_TYPES, retryField, type Settings, settingsOf, type Written } from "./lint-settings.ts";
import { modeOf, type Policy, policyOf, termsOf } from "./policy.ts";
import type { Rules } from "./rules.ts";

/** Something in Argo's own fields that is sure to stall or to surprise. It is never refused. */
export interface Pitfall extends Written {
  severity: "warning";
  message: string;
}

interface Template extends Settings {
  /** Undefined if stallwatch will not fail its steps, or a parameter decides how. */
  policy: () => Policy | undefined;
  spend: (work: number) => void;
}

/** What `core/decision/ending.ts` gives a step none of whose containers has exited. */
export const NEVER_STARTED = "-1";
/** A longer text is not judged. A registry, a repository, a tag and a digest at their longest take some 800. */
const LONGEST_IMAGE = 1000;
/** In units of some 10 µs. */
const WORK = { template: 1, image: 1, pitfall: 5, expressionCharacter: 0.5, policy: 30, override: 3 };

const CHECKS: ((template: Template) => Pitfall[])[] = [badImages, endlessRetry, spentBudget, excludedExitCode];

/** Each once, however many templates inherit it. The templates that follow `mostWork` are not looked at. */
export function pitfallsOf(object: Json, rules: Rules, mostWork = Infinity): Pitfall[] {
  const found = new Map<string, Pitfall>();
  let left = mostWork;
  const spend = (work: number): void => void (left -= work);
  for (const settings of settingsOf(object)) {
    spend(WORK.template + settings.images.length * WORK.image);
    if (left < 0) break;
    const template = { spend, policy: () => enforcedPolicy(settings, rules, spend), ...settings };
    for (const pitfall of CHECKS.flatMap((check) => check(template))) {
      spend(WORK.pitfall);
      found.set(`${formatPath(pitfall.path)}: ${pitfall.message}`, pitfall);
    }
  }
  return [...found.values()];
}

function warning(path: Path, value: unknown, message: string): Pitfall[] {
  return [{ path, value, severity: "warning", message }];
}

function badImages({ images }: Template): Pitfall[] {
  return images.flatMap(({ path, value }) => {
    const problem = value.length > LONGEST_IMAGE || value.includes("{{") ? undefined : imageNameProblem(value);
    return problem ? warning(path, value, `"${shorten(plainText(value), 44)}" can never be pulled: ${problem}`) : [];
  });
}

/** Argo waits out a back-off only while it counts attempts against a limit, so one without a limit has no effect. */
function endlessRetry({ type, retries }: Template): Pitfall[] {
  const [strategy] = retries;
  const isBounded = [["limit"], ["expression"], ["backoff", "maxDuration"]].some((to) => retryField(retries, ...to));
  const policy = retryField(retries, "retryPolicy")?.value ?? "OnFailure";
  if (!strategy || isBounded || type === "suspend" || !["OnFailure", "OnError", "Always"].includes(text(policy)))
    return [];
  const why = retryField(retries, "backoff")
    ? "with no limit Argo skips the backoff"
    : "it has no limit and no backoff";
  return warning(strategy.path, undefined, `${why}, so a step is retried at once, over and over; set a limit`);
}

/** Argo counts `maxDuration` from the first attempt's start. A deadline that is not in the manifest may yet be overridden. */
function spentBudget(template: Template): Pitfall[] {
  const written = isRetriedPod(template) ? retryField(template.retries, "backoff", "maxDuration") : undefined;
  const budget = written && argoDuration(written.value);
  const policy = budget ? template.policy() : undefined;
  if (!written || !budget || !policy) return [];
  const layers = policy.layers.filter(({ source }) => source !== "policy file");
  const [longest] = policy.rules.causes
    .filter(({ name, family = name }) =>
      layers.some(({ layer }) => name in layer.deadlines || family in layer.deadlines),
    )
    .map((cause) => ({ name: cause.name, ...termsOf(policy, cause) }))
    .filter(({ source, outcome }) => source !== "default" && source !== "policy file" && outcome !== "no-retry")
    .filter(({ deadline }) => deadline >= budget && deadline < Infinity)
    .sort((a, b) => b.deadline - a.deadline);
  if (!longest) return [];
  const deadline = `the ${formatDuration(longest.deadline)} deadline of ${longest.name}`;
  return warning(written.path, written.value, `${deadline} uses it up, so that stall is not retried; raise it`);
}

function excludedExitCode(template: Template): Pitfall[] {
  const written = isRetriedPod(template) ? retryField(template.retries, "expression") : undefined;
  const expression = text(written?.value);
  template.spend(Math.min(expression.length, LONGEST_EXPRESSION) * WORK.expressionCharacter);
  const policy = rulesOutExitCode(expression, NEVER_STARTED) ? template.policy() : undefined;
  if (!written || !policy?.rules.causes.some((cause) => termsOf(policy, cause).outcome !== "no-retry")) return [];
  const fix = `add || lastRetry.exitCode == "${NEVER_STARTED}"`;
  return warning(written.path, expression, `a step that never started has exit code -1 and is not retried; ${fix}`);
}

function isRetriedPod({ type, retries }: Template): boolean {
  const limit = retryField(retries, "limit")?.value;
  return POD_TYPES.includes(type) && limit !== 0 && limit !== "0";
}

function enforcedPolicy(settings: Settings, rules: Rules, spend: Template["spend"]): Policy | undefined {
  const overrides = settings.overrides();
  const written = Object.values(overrides).flatMap((layer) => Object.entries(layer));
  spend(WORK.policy + written.length * WORK.override);
  if (written.some(([key, value]) => key.includes("{{") || value.includes("{{"))) return undefined;
  const policy = policyOf(rules, overrides);
  // Looking for what a bad key meant costs far more than reading a good one.
  spend(policy.problems.length * WORK.policy);
  return modeOf(policy, "enforce") === "enforce" ? policy : undefined;
}

/** Whole seconds or one of Go's durations, which have no days, capitals or blanks. */
function argoDuration(value: unknown): number | undefined {
  const written = typeof value === "number" ? String(value) : text(value);
  if (written.length > 64 || !/^[\d.hms]+$/.test(written)) return undefined;
  return parseDuration(/^\d+$/.test(written) ? `${written}s` : written).value;
}
