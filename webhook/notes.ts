import { type Bar, readBars } from "../core/argo/bar.ts";
import { type MoveNote, readMoveNotes } from "../core/decision/move-note.ts";
import { stringMap } from "../core/json/fields.ts";
import { configMaps } from "../core/objects/resources.ts";
import type { KubeClient } from "../kube/client.ts";
import { Mirror } from "../kube/mirror.ts";
import type { Reflector } from "../kube/reflector.ts";

interface Contents {
  moves: ReadonlyMap<string, MoveNote>;
  bars: ReadonlyMap<string, Bar>;
}

const EMPTY: Contents = { moves: new Map(), bars: new Map() };

/** Follows what the watchdog asks of the webhook in the state ConfigMap. */
export class Notes {
  private readonly mirror: Mirror<Contents>;

  constructor(
    client: KubeClient,
    private readonly state: { namespace: string; name: string },
    onError: (error: unknown) => void,
  ) {
    this.mirror = new Mirror<Contents>(client, {
      target: { resource: configMaps, namespace: state.namespace },
      query: { fieldSelector: `metadata.name=${state.name}` },
      trim: ({ data }) => ({ moves: readMoveNotes(stringMap(data)), bars: readBars(stringMap(data)) }),
      onError,
    });
  }

  get reflector(): Reflector {
    return this.mirror.reflector;
  }

  get current(): Contents {
    return this.mirror.items.get(this.state.name) ?? EMPTY;
  }
}
