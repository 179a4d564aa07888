import type { Stall } from "../../core/decision/verdict.ts";
import { stages } from "../../core/diagnosis/fault.ts";
import { timestamp } from "../../core/json/fields.ts";
import { plainText, shorten } from "../../core/json/plain-text.ts";
import { formatDuration, formatRoughly } from "../../core/policy/duration.ts";
import { pastCureWords, planWords } from "./cure-text.ts";
import { gradeOf, grades, lastSeenOf } from "./grade.ts";
import { type Failure, type Outlook, type Report, type ReportedWait, stepName } from "./report.ts";
import { fields } from "./terminal.ts";
import { holdWords, sourceWords, whenWords } from "./words.ts";

type Field = [label: string, text: string];

const LONGEST_EVIDENCE = 1000;
/** More healthy steps than this are counted and not listed. */
const FEW = 5;

/** For a terminal: the steps that need attention, and then the rest in brief. */
export function reportsText(reports: readonly Report[], width: number): string {
  const isQuiet = (report: Report): boolean => report.verdict === "ok" && fieldsOf(report).length === 0;
  const quiet = reports.filter(isQuiet);
  const blocks = reports
    .filter((report) => !isQuiet(report))
    .map((report) => [heading(report), ...fields(fieldsOf(report), width)].join("\n"));
  if (quiet.length > FEW) blocks.push(`${quiet.length}${blocks.length > 0 ? " other" : ""} steps are not stalled.`);
  else if (quiet.length > 0) blocks.push(quiet.map(heading).join("\n"));
  return blocks.length > 0 ? blocks.join("\n\n") : "No workflow pods found.";
}

function heading(report: Report): string {
  const { namespace, pod, hasNoPod, workflow, node, verdict, failure, replayed, awaitsPod, isUnseen } = report;
  const fail = replayed ? "would have been failed" : "past its deadline";
  const ok = awaitsPod ? "waiting for a new pod" : isUnseen ? "cannot tell" : "not stalled";
  const state = failure ? "failed by stallwatch" : { ok, wait: "waiting", fail }[verdict];
  const name = hasNoPod
    ? `${workflow} (${node ? `step ${stepName(node)}, which has no pod` : "the whole workflow"})`
    : `${pod}${workflow && ` (workflow ${workflow})`}`;
  return `${plainText(`${namespace && `${namespace}/`}${name}`)}: ${state}`;
}

function fieldsOf(report: Report): Field[] {
  const { outlook, wait, failure, notes, at } = report;
  const labelled = (label: string, texts: string[]): Field[] =>
    texts.map((one) => [label, shorten(one, LONGEST_EVIDENCE)]);
  const facts = failure
    ? failureFields(failure)
    : outlook
      ? outlookFields(outlook, at)
      : wait
        ? waitFields(wait, at)
        : [];
  return [...facts, ...labelled("So far", pastCureWords(report)), ...labelled("Note", notes)];
}

function causeWords({ name, family }: Omit<ReportedWait["cause"], "hint">): string {
  return family ? `${name} (${family})` : name;
}

function failureFields({ cause, message, phase, at }: Failure): Field[] {
  return [
    ["Cause", causeWords(cause)],
    ["Ended", `${at === undefined ? "earlier" : timestamp(at)}${phase ? `, as ${phase}` : ""}`],
    ["Message", shorten(message, LONGEST_EVIDENCE)],
    ...(cause.hint ? [["To do", cause.hint] satisfies Field] : []),
  ];
}

function waitFields({ cause, evidence, since, holders = [] }: ReportedWait, now: number): Field[] {
  return [
    ["Cause", causeWords(cause)],
    ["Evidence", shorten(plainText(evidence), LONGEST_EVIDENCE)],
    ...holders.map((holder): Field => ["Lock", shorten(holder, LONGEST_EVIDENCE)]),
    ["Since", `${timestamp(since)} (about ${formatRoughly(now - since)} so far)`],
    ["Next", "stallwatch only reports this wait, and does not end it"],
    ["To do", cause.hint],
  ];
}

function outlookFields(outlook: Outlook, now: number): Field[] {
  const { cause, container, evidence, since, estimated, terms, inStatus, slow, stage } = outlook.stall;
  const lastSeen = lastSeenOf(outlook.stall, now);
  const purpose = terms.setFor ? ` for ${terms.setFor}` : slow && terms.source === "default" ? " for slow work" : "";
  const basis = estimated
    ? `, estimated from ${stage === stages.creation ? "the step's start" : "the pod's conditions"}`
    : "";
  const plan = outlook.cure?.obstacle?.name === "AlreadyStopped" ? undefined : outlook.cure;
  const other = (stall: Stall): Field => [
    "Also",
    `${stall.cause.name}, ${stall.strength === "lapsed" ? "which has passed" : dueWords(stall.due, now)}`,
  ];
  return [
    ["Cause", causeWords(cause) + (container ? `, in container ${container}` : "")],
    ["Evidence", shorten(plainText(evidence), LONGEST_EVIDENCE)],
    ["Strength", grades[gradeOf(outlook.stall)]],
    ...(lastSeen === undefined ? [] : [["Last seen", seenWords(lastSeen, inStatus, now)] satisfies Field]),
    ["Since", `${timestamp(since)} (${formatRoughly(now - since)} so far${basis})`],
    ["Deadline", `${formatDuration(terms.deadline)}, set by ${sourceWords[terms.source]}${purpose}`],
    ...(plan ? [["Cure", planWords(plan, outlook.namespaceMode, now)] satisfies Field] : []),
    ["Next", whatHappens(outlook, now)],
    ["To do", cause.hint],
    ...outlook.others.map(other),
  ];
}

function seenWords(at: number, inStatus: boolean, now: number): string {
  if (at === now) return "now";
  return `${timestamp(at)} (${formatRoughly(now - at)} ago)${inStatus ? ", and the pod's status still shows it" : ""}`;
}

function dueWords(due: number, now: number): string {
  if (due === Infinity) return "with no deadline";
  return due > now ? `due in ${formatRoughly(due - now)}` : `due since ${timestamp(due)}`;
}

/** What will happen to a stalled step if nothing changes. */
function whatHappens(outlook: Outlook, now: number): string {
  const { stall, failsAt, exemption, namespaceMode } = outlook;
  const { reprieve, hold, due, cause } = stall;
  if (exemption !== undefined) return `it is not failed, because ${exemption}`;
  if (reprieve === "user-code" && stall.isArgos)
    return "it is not failed while the agent runs, since that may be sending a request";
  if (reprieve === "user-code") {
    const advice =
      cause.clearsByItself || due === Infinity ? "" : "; stallwatch.io/after-start: fail would enforce the deadline";
    return `it is not failed, because the step's own code has started${advice}`;
  }
  if (reprieve === "dependency") return "it is not failed until the containers that this one depends on have run";
  if (reprieve === "no-node") return "it is not failed, because this pod is Argo's own and no step waits for it";
  if (due === Infinity) return `it waits for as long as it takes; stallwatch.io/deadline.${cause.name} sets a limit`;

  const held = hold && hold.until > due ? holdWords[hold.reason] : undefined;
  if (failsAt === Infinity && reprieve === "unproven") return "it is not failed unless the error is seen again";
  if (failsAt === Infinity)
    return held ? `it is held: ${held}` : "the kubelet is trying again, and it is not failed while that lasts";
  const interruption = stall.interrupts ? ", though its own code is running (after-start: fail)" : "";
  const fate = `${whenWords(failsAt, now)}${held ? ` (held past its deadline: ${held})` : ""}${reprieve || cause.family === "PodNotCreated" ? ", if the error is seen again" : ""}${interruption}`;
  if (namespaceMode === "observe") return `nothing, because the namespace only observes; it would be failed ${fate}`;
  if (namespaceMode === "off")
    return `nothing, because the namespace is not labelled stallwatch.io/mode=enforce; it would be failed ${fate}`;
  const unless = outlook.cure && !outlook.cure.obstacle ? "unless that cures it, " : "";
  return `${unless}the step ends as ${outlook.phase} ${fate}${afterwards(outlook)}`;
}

function afterwards({ stall, retries, isFinal, isHopeless, phase }: Outlook): string {
  const isNoRetry = stall.terms.outcome === "no-retry";
  if (isNoRetry && (isFinal || retries === false)) return ", and is not retried (outcome no-retry)";
  if (isFinal && isHopeless)
    return ", and is not retried: its retry has no limit, and this is the third identical failure";
  if (isFinal) return `, and is not retried: its retryPolicy ignores ${phase}`;
  if (retries === undefined) return "";
  if (!retries) return "; it has no retryStrategy";
  return `, and its retryStrategy decides what follows${isNoRetry ? " (no-retry cannot be applied to this step)" : ""}`;
}
