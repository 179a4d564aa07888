import type { Logger } from "pino";
import { refusalOf } from "../core/argo/bar.ts";
import { keys } from "../core/argo/names.ts";
import { type Json, record, stringMap, text } from "../core/json/fields.ts";
import { type Pod, trimOwner } from "../core/objects/pod.ts";
import { namespaces } from "../core/objects/resources.ts";
import type { Rules } from "../core/policy/rules.ts";
import { messageOf } from "../kube/api-error.ts";
import type { KubeClient } from "../kube/client.ts";
import { Mirror } from "../kube/mirror.ts";
import { Notes } from "./notes.ts";
import { parsePodReview } from "./review-body.ts";
import type { Answer } from "./reviews.ts";
import { encode, Stamper } from "./stamper.ts";
import { Steering } from "./steering.ts";
import { overridesIn } from "./workflow-overrides.ts";

export interface MutationOptions {
  client: KubeClient;
  log: Logger;
  /** Read for every request. */
  rules: () => Rules;
  /** The ConfigMap with the watchdog's notes. Without it no pod is steered, and so none is moved. */
  state?: { namespace: string; name: string };
  /** Stamp pods only in these. */
  namespaces?: readonly string[];
}

export interface Mutation {
  /** Resolves once it knows the namespaces. */
  start(): Promise<void>;
  stop(): void;
  parse: (body: string) => unknown;
  answer: (request: Json) => Answer | Promise<Answer>;
}

/** What `/mutate` does: it stamps new pods, steers those of moved steps, turns away those of steps being failed, and answers the watchdog's probe. */
export function openMutation({ client, log, rules, state, namespaces: only }: MutationOptions): Mutation {
  const warn = (watch: string, error: unknown): void =>
    log.warn({ watch, error: messageOf(error) }, "a watch failed; trying again");
  const mirror = new Mirror(client, {
    target: { resource: namespaces },
    query: { labelSelector: keys.mode },
    trim: ({ metadata }) => ({
      name: text(record(metadata).name),
      labels: stringMap(record(metadata).labels, (key) => key === keys.mode),
      annotations: overridesIn(metadata),
    }),
    onError: (error) => warn("namespaces", error),
  });
  const onNotesError = (error: unknown): void => warn("moves", error);
  const notes = state && new Notes(client, state, onNotesError);
  const steering = notes && new Steering(client, notes);
  const namespace = (name: string): ReturnType<typeof mirror.items.get> =>
    (only?.includes(name) ?? true) ? mirror.items.get(name) : undefined;
  const stamper = new Stamper({ client, rules, namespace, steering });
  const isSteered = (request: Json): boolean =>
    steering?.noteOf(text(request.namespace), record(request.object)) !== undefined;

  return {
    async start() {
      await Promise.all([mirror.reflector.start(), notes?.reflector.start().catch(onNotesError)]);
    },
    stop() {
      mirror.reflector.stop();
      notes?.reflector.stop();
    },
    parse: (body) => parsePodReview(body, isSteered),
    answer(request) {
      const pod = stamper.podIn(request);
      const message =
        pod && notes?.current.bars.size && refusalOf(notes.current.bars, identityIn(request), client.clock.now());
      // With no Retry-After, Argo's client does not try again by itself, and the node shows the refusal at once.
      if (message)
        return {
          result: "barred",
          response: { allowed: false, status: { code: 429, reason: "TooManyRequests", message } },
        };
      if (pod) return stamper.patchFor(pod).then((patch) => patched("stamped", patch));
      const probed = namespace(text(request.namespace)) && steering?.answerProbe(request);
      return probed ? patched("probed", encode(probed)) : { result: "skipped", response: { allowed: true } };
    },
  };
}

function identityIn({ namespace, object }: Json): Pick<Pod, "namespace" | "name" | "owner"> {
  return {
    namespace: text(namespace),
    name: text(record(record(object).metadata).name),
    owner: trimOwner(record(object)),
  };
}

function patched(result: string, patch: string | undefined): Answer {
  return { result, response: { allowed: true, patchType: patch && "JSONPatch", patch } };
}
