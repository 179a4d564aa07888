import { keys } from "../../core/argo/names.ts";
import { isFinal, nodesOf, type Workflow } from "../argo/workflow.ts";
import { type Clock, sleep, SpedUpClock } from "../clock.ts";
import { type Sandbox, startSandbox } from "../sandbox.ts";
import { install } from "./installation.ts";
import { Narrator } from "./narrator.ts";
import { outcomeOf } from "./outcome.ts";
import type { Screen } from "./screen.ts";
import { NAMESPACE, type Story, workflowOf } from "./stories.ts";

const SECOND = 1000;
/** In simulated seconds. The stories need about seven minutes. */
const TIME_LIMIT = 600;
const COUNTDOWN_EVERY = 45;

/** Runs the stories on a simulated cluster under the real webhook and watchdog. True if each ended as it should. */
export async function play(stories: Story[], screen: Screen, speed: number): Promise<boolean> {
  screen.line("stallwatch demo", "bold");
  screen.line(
    "The cluster is simulated: its kubelet replays recordings of a real one, and its Argo is a model. " +
      `The webhook and the watchdog are the real ones, with their default deadlines. Time runs at ${speed}x.`,
  );
  screen.line();
  for (const { name, situation } of stories) screen.row("", name, situation);
  screen.line();
  screen.line("Each step may be retried once. Under Argo alone, all but the last would wait for ever.");
  screen.line();

  const clock = new SpedUpClock(speed);
  const sandbox = startSandbox(clock);
  for (const story of stories) story.prepare?.(sandbox);
  sandbox.kubelet.register();
  try {
    const uninstall = await install(sandbox, clock);
    await tell(stories, sandbox, clock, screen).finally(uninstall);
  } finally {
    sandbox.stop();
    await clock.stop();
  }

  screen.line();
  const outcomes = stories.map((story) => ({ name: story.name, ...outcomeOf(story, sandbox.api.store) }));
  for (const { name, summary, problems } of outcomes) {
    if (problems.length === 0) screen.row("ok", name, summary);
    else screen.row("WRONG", name, [summary, ...problems].join("; "), "red");
  }
  const isRight = outcomes.every(({ problems }) => problems.length === 0);
  screen.line();
  if (isRight)
    screen.line(
      "Every stall was healed, or failed on time and retried, and the step that recovered was left alone.",
      "green",
    );
  else screen.line("An outcome was wrong. That is a fault in stallwatch.", "red");
  return isRight;
}

async function tell(stories: Story[], sandbox: Sandbox, clock: Clock, screen: Screen): Promise<void> {
  const { api, client } = sandbox;
  const workflows = { plural: "workflows", namespace: NAMESPACE } as const;
  const workflowNamed = (name: string): Workflow => api.store.get<Workflow>({ ...workflows, name })!;
  const hasFailed = (name: string): boolean =>
    Object.values(nodesOf(workflowNamed(name))).some(({ phase }) => phase === "Failed");

  await client.create({ plural: "namespaces" }, { metadata: { name: NAMESPACE, labels: { [keys.mode]: "enforce" } } });
  // On a whole second, which is all that Kubernetes keeps of a time.
  await sleep(clock, 2 * SECOND - (clock.now() % SECOND));
  const narrator = new Narrator(screen, clock, api.store);
  narrator.say("", `submitted, in a namespace labelled ${keys.mode}=enforce`);
  await Promise.all(stories.map((story) => client.create(workflows, workflowOf(story))));

  const waiting = new Set(stories);
  for (let second = 1; second <= TIME_LIMIT; second++) {
    await sleep(clock, SECOND);
    if (stories.every(({ name }) => isFinal(workflowNamed(name).status?.phase))) return;
    if (second % COUNTDOWN_EVERY === 0) narrator.sayCountdowns();
    for (const story of waiting) {
      const { name, turn } = story;
      if (!turn || !(turn.when === "failed" ? hasFailed(name) : turn.when === second)) continue;
      waiting.delete(story);
      narrator.say(name, turn.words);
      await turn.act(sandbox);
    }
  }
}
