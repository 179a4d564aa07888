import { isDeepStrictEqual } from "node:util";
import { isOursOrArgos, keys } from "../../core/argo/names.ts";
import type { Switches } from "../../core/decision/grace.ts";
import { type HoldsNote, readHoldsNote } from "../../core/decision/holds-note.ts";
import { drainsAmong, pausedUntil, type Pauses, readPauses, withEndings } from "../../core/decision/pause.ts";
import { type Json, record, stringMap } from "../../core/json/fields.ts";
import { trimNamespace } from "../../core/objects/namespace.ts";
import { configMaps, namespaces } from "../../core/objects/resources.ts";
import { SECOND } from "../../core/policy/duration.ts";
import { keptAnnotations } from "../../core/policy/overrides.ts";
import { namespaceMode } from "../../core/policy/policy.ts";
import type { Mode } from "../../core/policy/words.ts";
import { hasStatus, messageOf } from "../../kube/api-error.ts";
import { Mirror } from "../../kube/mirror.ts";
import type { Reflector } from "../../kube/reflector.ts";
import { sharedRead } from "../../kube/shared-read.ts";
import { type Context, SINGLETON } from "../context.ts";
import type { StateLocation } from "../state.ts";
import { Bars } from "./bars.ts";
import type { Coverage } from "./coverage.ts";
import { MoveNotes } from "./move-notes.ts";
import { watchFailed } from "./watch-failed.ts";

interface NamespaceSettings {
  mode: Mode;
  annotations: Record<string, string>;
  enforcingSince: number;
}

export type Settings = NamespaceSettings & Switches;

interface State {
  pauses: Pauses;
  note: string | undefined;
  raw: Json;
}

const NOT_OPTED_IN: NamespaceSettings = { mode: "off", annotations: {}, enforcingSince: 0 };
/** Steps that fall due together share their live reads for this long. */
const SHARED_FOR = SECOND / 2;

/** The switches that people hold: each namespace's mode and overrides, and the pause. */
export class Controls {
  /** Those in force, and those that have ended. */
  pauses: Pauses = {};
  /** The outages that an earlier watchdog was holding steps for, until their steps have been judged. */
  readonly notedOutages = new Set<string>();
  /** The note that was on the state ConfigMap at the start. Undefined until that has been read. */
  firstNote: string | null | undefined;
  readonly moves: MoveNotes;
  readonly bars: Bars;
  private readonly namespaces: Mirror<NamespaceSettings>;
  private readonly state: Mirror<State>;
  private drains: Pauses = {};
  private hasStarted = false;
  private readonly readNamespace: (name: string) => Promise<{ settings: NamespaceSettings; sentAt: number }>;
  private readonly readPauses: (name: string) => Promise<{ pauses: Pauses; sentAt: number }>;

  constructor(
    private readonly context: Context,
    private readonly location: StateLocation,
    private readonly coverage: Coverage,
    /** Undefined for all. */
    private readonly only: readonly string[] | undefined,
  ) {
    const { client } = context;
    this.moves = new MoveNotes(context, location);
    this.bars = new Bars(context, location);
    this.namespaces = new Mirror(client, {
      target: { resource: namespaces },
      query: { labelSelector: keys.mode },
      trim: (raw, previous) => this.settingsOf(raw, previous),
      onChange: (name, settings, previous) => this.onNamespace(name, settings, previous),
      onError: watchFailed(context, "namespaces"),
    });
    this.state = new Mirror(client, {
      target: { resource: configMaps, namespace: location.namespace },
      query: { fieldSelector: `metadata.name=${location.name}` },
      trim: (raw) => ({
        pauses: readPauses(stringMap(raw.data)),
        note: stringMap(record(raw.metadata).annotations)[keys.holds],
        raw,
      }),
      onChange: (_, state) => this.onState(state),
      onListEnd: () => this.firstNote === undefined && this.onState(undefined),
      onError: watchFailed(context, "pause"),
    });
    const sentAt = (): number => client.localClock.now();
    this.readNamespace = sharedRead(
      client.localClock,
      () => SHARED_FOR,
      async (name) => ({
        sentAt: sentAt(),
        settings: (await this.namespaces.read(name)) ?? NOT_OPTED_IN,
      }),
    );
    this.readPauses = sharedRead(
      client.localClock,
      () => SHARED_FOR,
      async (name) => ({
        sentAt: sentAt(),
        pauses: (await this.state.read(name).catch((error: unknown) => this.ifNeverGranted(error)))?.pauses ?? {},
      }),
    );
  }

  get reflectors(): [string, Reflector][] {
    const own: [string, Reflector][] = [["namespaces", this.namespaces.reflector]];
    return [...own, ["pause", this.state.reflector]];
  }

  /** Rejects if the Namespaces cannot be listed. The pause is tried for ever. */
  async start(): Promise<void> {
    await this.namespaces.reflector.start();
    this.hasStarted = true;
    await this.state.reflector.start().catch((error: unknown) => {
      const fields = { ...this.location, error: messageOf(error) };
      this.context.log.error(fields, "cannot watch the state ConfigMap, which holds the pause; trying again");
    });
  }

  modeOf(namespace: string): Mode {
    return this.namespaces.items.get(namespace)?.mode ?? "off";
  }

  /** Somebody is about to uninstall, and wants nothing of ours left on the Workflows. */
  isDraining(namespace: string): boolean {
    return this.context.client.clock.now() < pausedUntil(this.drains, namespace);
  }

  /** As the watches have them. */
  current(namespace: string): Settings {
    return this.join(this.namespaces.items.get(namespace) ?? NOT_OPTED_IN, this.pauses, namespace);
  }

  /** From live reads, since a watch may be behind and a pause must work at once. `readAt` is by the local clock. */
  async live(namespace: string): Promise<{ settings: Settings; readAt: number }> {
    const [own, state] = await Promise.all([this.readNamespace(namespace), this.readPauses(this.location.name)]);
    const pauses = withEndings(this.pauses, state.pauses, this.context.client.clock.now());
    return { settings: this.join(own.settings, pauses, namespace), readAt: Math.min(own.sentAt, state.sentAt) };
  }

  private join({ mode, annotations, enforcingSince }: NamespaceSettings, pauses: Pauses, namespace: string): Settings {
    const { clock } = this.context.client;
    return {
      mode,
      annotations,
      enforcingSince: clock.past(enforcingSince),
      pausedUntil: clock.past(pausedUntil(pauses, namespace)),
    };
  }

  /** An account that has not been given the state ConfigMap runs without a pause. Any other error holds every step. */
  private async ifNeverGranted(error: unknown): Promise<undefined> {
    const mayBeByDesign = this.firstNote === undefined && hasStatus(error, 403);
    if (mayBeByDesign && !(await this.context.client.may("list", { resource: configMaps, ...this.location })))
      return undefined;
    throw error;
  }

  private onNamespace(name: string, settings = NOT_OPTED_IN, previous = NOT_OPTED_IN): void {
    if (!this.hasStarted || this.only?.includes(name) === false || isDeepStrictEqual(settings, previous)) return;
    if (settings.mode === "off") this.coverage.optOut(name);
    else if (previous.mode === "off") this.coverage.optIn(name);
    this.context.queue.add("settings", `${name}/`);
  }

  private onState(state: State | undefined): void {
    const { client, queue } = this.context;
    const note: HoldsNote | undefined = this.firstNote === undefined ? readHoldsNote(state?.note) : undefined;
    if (note) this.firstNote = state?.note ?? null;
    for (const outage of note?.outages ?? []) this.notedOutages.add(outage);
    const pauses = withEndings(note?.pauses ?? this.pauses, state?.pauses ?? {}, client.clock.now());
    if (!isDeepStrictEqual(pauses, this.pauses)) queue.add("settings", SINGLETON);
    this.pauses = pauses;
    this.drains = drainsAmong(pauses, stringMap(state?.raw.data));
    for (const until of Object.values(pauses)) client.clock.past(until);
    queue.add("holdsNote", SINGLETON);
    this.moves.put(state?.raw);
    this.bars.put(state?.raw);
  }

  private settingsOf(raw: Json, previous: NamespaceSettings | undefined): NamespaceSettings {
    const { labels, annotations, labelledAt } = trimNamespace(raw, isOursOrArgos);
    const mode = namespaceMode(labels);
    const { clock } = this.context.client;
    // The API server's own record of when the label was written is what carries the grace across a restart.
    const now = Math.floor(clock.now() / SECOND) * SECOND;
    const labelled = Math.min(labelledAt[keys.mode] ?? (this.hasStarted ? now : 0), now);
    const enforcingSince = previous?.mode === "enforce" ? previous.enforcingSince : labelled;
    clock.past(enforcingSince);
    return { mode, annotations: keptAnnotations(annotations), enforcingSince: mode === "enforce" ? enforcingSince : 0 };
  }
}
