import { type Command, InvalidArgumentError } from "commander";
import * as z from "zod";
import type { Selection } from "./inspect/snapshot.ts";
import { InputError } from "./input-error.ts";

export interface ScopeFlags {
  namespace?: string;
  allNamespaces?: boolean;
}

/** kubectl takes `-n=team-a` too. */
export function withoutEquals(value: string): string {
  return value.replace(/^=/, "");
}

export function addNamespaceFlag(command: Command, meaning = "namespace to look in"): Command {
  return command.option("-n, --namespace <name>", meaning, (value) => objectName(withoutEquals(value)));
}

export function addScopeFlags(command: Command): Command {
  return addNamespaceFlag(command).option("-A, --all-namespaces", "look in every namespace");
}

export function addTimeFlag(command: Command, meaning: string): Command {
  return command.option("--at <time>", meaning, parseTime);
}

/** The namespace to read from a cluster, as kubectl chooses it. Undefined is all of them. */
export function liveNamespace(
  { allNamespaces }: ScopeFlags,
  cluster: { namespace: string | undefined },
): string | undefined {
  return allNamespaces ? undefined : cluster.namespace || "default";
}

/** Reads `NAME`, `workflow/NAME` and `pod/NAME`. */
export function selectionOf(target: string | undefined, flags: ScopeFlags): Selection {
  const namespace = flags.allNamespaces ? undefined : flags.namespace;
  if (target === undefined) return { namespace };
  const [, kind = "workflow", name = ""] = /^(?:([^/]*)\/)?(.*)$/s.exec(target) ?? [];
  const isPod = /^(po|pods?)$/i.test(kind);
  const isWorkflow = /^(wf|workflows?)(\.argoproj\.io)?$/i.test(kind);
  if (!isName(name) || !(isPod || isWorkflow))
    throw new InputError(`"${target}" is neither a workflow's name nor pod/NAME; a file goes after -f`);
  return isPod ? { namespace, pod: name } : { namespace, workflow: name };
}

export function describeSelection({ namespace, workflow, pod }: Selection): string {
  const what = pod === undefined ? `workflow ${workflow}` : `workflow pod ${pod}`;
  return namespace === undefined ? what : `${what} in namespace ${namespace}`;
}

function isName(name: string): boolean {
  return /^[a-z0-9][a-z0-9.-]{0,252}$/.test(name);
}

function objectName(name: string): string {
  if (!isName(name)) throw new InvalidArgumentError("A name has lower-case letters, digits and dashes.");
  return name;
}

/** A time without a zone could be hours off, so it is refused. */
function parseTime(written: string): number {
  const time = written
    .trim()
    .toUpperCase()
    .replace(/^(\d{4}-\d\d-\d\d) /, "$1T")
    .replace(/ ?UTC$/, "Z")
    .replace(/ ?([+-]\d\d):?(\d\d)$/, "$1:$2")
    .replace(/(T\d\d:\d\d)(?=[Z+-])/, "$1:00");
  if (!z.iso.datetime({ offset: true }).safeParse(time).success)
    throw new InvalidArgumentError("Write a date, a time and a zone, like 2026-01-01T00:04:00Z.");
  return Date.parse(time);
}
