import { describe, expect, test } from "@jest/globals";
import { newMark } from "../../core/argo/mark.ts";
import { argoLabels, keys } from "../../core/argo/names.ts";
import { nodeIdOf } from "../../core/argo/node.ts";
import { nextMove } from "../../core/argo/protocol.ts";
import { readWorkflow } from "../../core/argo/workflow.ts";
import { exited, newPod, podWith, running, T0 } from "../support/pods.ts";

const SECOND = 1000;
const MESSAGE = "stallwatch: ImageNotFound";
const iso = (time: number) => new Date(time).toISOString();
const id = (name: string) => nodeIdOf("wf", name);
const owner = { apiVersion: "argoproj.io/v1alpha1", kind: "Workflow", name: "wf", uid: "wf-1" };
const podName = id("wf(0)").replace("wf", "wf-work");

/**
 * The next move for the first attempt of a retried step, which was marked at T0 and has had nothing else done to it.
 * Each fact changes a part of that, and later facts win.
 */
function moveAfter(facts: object[]) {
  const part = (name: string) => Object.assign({}, ...facts.map((fact) => fact[name]));
  const { elapsed = 10 * SECOND, mayWrite = true, workflowIs = "inline" } = Object.assign({}, ...facts);
  const labels = { [argoLabels.completed]: "false", [keys.enforcing]: "true", ...part("labels") };
  const pod = newPod({ name: podName, owner, labels, ...part("pod") });
  const mark = newMark({
    cause: "ImageNotFound",
    phase: "Failed",
    message: MESSAGE,
    at: iso(T0),
    podUid: pod.uid,
    nodeId: id("wf(0)"),
    nodeStartedAt: workflowIs === "offloaded" ? undefined : iso(T0 - 180 * SECOND),
    order: "fence-first",
    exitCode: "-1",
    endRetries: false,
    machineLost: false,
    ...part("mark"),
  });
  const attempt = { type: "Pod", phase: "Pending", templateName: "work", startedAt: iso(T0 - 180 * SECOND) };
  const nodes = {
    wf: { name: "wf", type: "Retry", phase: "Running", ...part("parent") },
    [id("wf(0)")]: { name: "wf(0)", ...attempt, ...part("node") },
    ...part("nodes"),
  };
  const storage = workflowIs === "offloaded" ? { offloadNodeStatusVersion: "fnv:1" } : { nodes };
  const workflow = readWorkflow({
    metadata: { namespace: pod.namespace, name: "wf", uid: owner.uid, ...part("metadata") },
    spec: { templates: [{ name: "work", ...part("template") }], ...part("spec") },
    status: { phase: "Running", ...storage, ...part("status") },
  });
  return nextMove(
    { mark, pod, template: undefined, refused: [], ...part("enforcement") },
    { workflow: workflowIs === "deleted" ? undefined : workflow, now: T0 + elapsed, mayWrite },
  );
}

function table(rows: [name: string, facts: unknown[], move: object][]) {
  test.each(rows)("%s", (_name, facts, move) => expect(moveAfter(facts.flat(Infinity))).toEqual(move));
}

// What has been done.
const order = (name: string) => ({ mark: { order: name } });
const fenced = { labels: { [argoLabels.completed]: "true" } };
const deadlineSet = { pod: { activeDeadlineSeconds: 1 } };
const statusSet = { pod: { phase: "Failed", message: MESSAGE }, enforcement: { statusSetAt: T0 } };
const stopped = [deadlineSet, statusSet];
const sealed = { enforcement: { sealedAt: T0 } };
const nodeFailed = { node: { phase: "Failed", message: MESSAGE } };
const allDone = [fenced, stopped, sealed, nodeFailed];
const lingering = { labels: { [keys.enforcing]: "podgc" } };
const deleteSent = { enforcement: { deleted: true } };
const refused = (...moves: string[]) => ({ enforcement: { refused: moves } });

// What others have done.
const after = (elapsed: number) => ({ elapsed });
const notOurTurn = { mayWrite: false };
const inPhase = (phase: string) => ({ pod: { phase } });
const terminating = { pod: { deletedAt: T0 - 300 * SECOND } };
const podGone = { enforcement: { gone: { replacement: undefined } } };
const replacement = newPod({ name: podName, uid: "pod-2", owner });
const endedReplacement = podWith({ main: exited() }, { name: podName, uid: "pod-2", owner });
const replacedBy = (pod) => ({ enforcement: { gone: { replacement: pod } } });
const nextAttempt = { nodes: { [id("wf(1)")]: { name: "wf(1)", type: "Pod", phase: "Pending" } } };
const ended = (phase: string) => ({ status: { phase, finishedAt: iso(T0 + 5 * SECOND) } });
const offloaded = { workflowIs: "offloaded" };
const workflowDeleted = { workflowIs: "deleted" };

const move = (kind: string) => ({ kind });
const waitOn = (on: string) => ({ kind: "wait", on });
const settling = { kind: "wait", on: "settling", until: T0 + 2 * SECOND };
const release = { kind: "release", abandon: false };
const abandon = { kind: "release", abandon: true };
const deletePod = { kind: "delete", force: false };
const forceDelete = { kind: "delete", force: true };

describe("fence-first", () => {
  table([
    ["begins with the fence", [], move("fence")],
    ["then sets the deadline", [fenced], move("setDeadline")],
    ["then the status", [fenced, deadlineSet], move("setStatus")],
    ["then seals", [fenced, stopped], move("seal")],
    ["lets the seal settle", [fenced, stopped, sealed, after(2 * SECOND - 1)], settling],
    ["then fails the node", [fenced, stopped, sealed, after(2 * SECOND)], move("failNode")],
    ["stops the pod without a turn to write", [fenced, notOurTurn], move("setDeadline")],
    ["fails the node only in its turn", [fenced, stopped, sealed, notOurTurn], waitOn("turn")],
    ["does not stop a pod that has already failed", [fenced, inPhase("Failed")], move("seal")],
    ["seals at once for a pod that is gone", [podGone], move("seal")],
    ["fails the node of a pod that is gone", [podGone, sealed], move("failNode")],
  ]);
});

describe("stop-first", () => {
  const start = [order("stop-first"), inPhase("Running")];
  table([
    ["begins with the seal", [start], move("seal")],
    ["lets it settle", [start, sealed, after(SECOND)], settling],
    ["does not stop the pod until the node can be written", [start, sealed, notOurTurn], waitOn("turn")],
    ["then sets the deadline", [start, sealed], move("setDeadline")],
    ["then the status", [start, sealed, deadlineSet], move("setStatus")],
    ["gives its message to a failed pod that has none", [start, sealed, inPhase("Failed")], move("setStatus")],
    ["then fails the node", [start, sealed, stopped], move("failNode")],
    ["fences last", [start, sealed, stopped, nodeFailed], move("fence")],
  ]);
});

describe("node-first", () => {
  const start = [order("node-first"), inPhase("Running")];
  table([
    ["begins with the seal", [start], move("seal")],
    ["lets it settle", [start, sealed, after(SECOND)], settling],
    ["waits for its turn", [start, sealed, notOurTurn], waitOn("turn")],
    ["then fails the node", [start, sealed], move("failNode")],
    ["then fences", [start, sealed, nodeFailed], move("fence")],
    ["then sets the deadline", [start, sealed, nodeFailed, fenced], move("setDeadline")],
    ["sets the status last", [start, sealed, nodeFailed, fenced, deadlineSet], move("setStatus")],
  ]);

  const retriesEnded = { mark: { endRetries: true }, parent: { phase: "Failed", message: MESSAGE } };
  const reverted = [start, sealed, retriesEnded, { node: { phase: "Running" } }, ended("Failed")];
  table([
    ["fails a node again that Argo put back as it ended the workflow", [reverted, notOurTurn], move("failNode")],
    ["and then goes on", [reverted, nodeFailed], move("fence")],
    ["does without that write if it is refused", [reverted, refused("failNode")], release],
    ["leaves the node if somebody else ended the retries", [reverted, { parent: { message: "Stopped" } }], release],
  ]);
});

describe.each([
  ["stop-only", {}],
  ["stop-only, with offloaded nodes", offloaded],
])("%s", (_name, storage) => {
  const start = [order("stop-only"), storage];
  table([
    ["begins with the seal", [start], move("seal")],
    ["lets it settle", [start, sealed, after(SECOND)], settling],
    ["then sets the deadline, and needs no turn", [start, sealed, notOurTurn], move("setDeadline")],
    ["then the status", [start, sealed, deadlineSet], move("setStatus")],
    ["then waits for Argo to label the pod", [start, sealed, stopped, after(120 * SECOND - 1)], waitOn("pod")],
    ["releases a pod that Argo has labelled completed", [start, sealed, stopped, fenced], release],
    [
      "releases a stopped pod that Argo can see after two minutes",
      [start, sealed, stopped, after(120 * SECOND)],
      release,
    ],
    ["gives up on a pod that has succeeded", [start, sealed, inPhase("Succeeded")], abandon],
    [
      "forgets a pod that is gone, whose node Argo will end",
      [start, sealed, podGone, { node: { phase: "Running" } }],
      move("forget"),
    ],
    ["takes the seal back for a replacement pod", [start, sealed, replacedBy(replacement)], move("unseal")],
    ["and then leaves that pod alone", [start, replacedBy(replacement)], move("forget")],
    [
      "leaves the seal once the replacement may have reported its outputs",
      [start, sealed, replacedBy(endedReplacement)],
      move("forget"),
    ],
  ]);
});

describe("nodes that are offloaded after the mark", () => {
  table([
    ["make a fenced pod Argo's to end", [offloaded, fenced, stopped, sealed], move("handOver")],
    ["do so in stop-first too", [offloaded, order("stop-first")], move("handOver")],
    ["do so in node-first too", [offloaded, order("node-first")], move("handOver")],
    ["leave nothing to do for a pod that is gone", [offloaded, podGone], move("forget")],
    ["need no hand-over once the workflow is over", [offloaded, allDone, ended("Failed")], release],
  ]);
});

describe("confirming", () => {
  const otherMessage = { node: { message: "pod deleted" } };
  const stillPending = [allDone, inPhase("Pending"), nextAttempt];
  table([
    ["waits for Argo however long it takes", [allDone, after(86_400 * SECOND)], waitOn("argo")],
    ["releases after the next attempt", [allDone, nextAttempt], release],
    ["releases after a back-off", [allDone, { parent: { message: "Backoff for 10 seconds" } }], release],
    ["releases when Argo has finished the Retry node", [allDone, { parent: { phase: "Failed" } }], release],
    [
      "does not take a Retry node that it finished itself for Argo's work",
      [allDone, { parent: { phase: "Failed" }, mark: { endRetries: true } }],
      waitOn("argo"),
    ],
    ["releases when the workflow is over", [allDone, ended("Failed")], release],
    [
      "releases when Argo has written the Workflow and kept the node",
      [allDone, { enforcement: { accepted: true } }],
      release,
    ],
    ["fails a node again that Argo has reverted", [allDone, { node: { phase: "Pending" } }], move("failNode")],
    ["restores a message that Argo has replaced", [allDone, otherMessage], move("restoreMessage")],
    ["restores it only in its turn", [allDone, otherMessage, notOurTurn], waitOn("turn")],
    [
      "needs no turn when the workflow is over",
      [allDone, otherMessage, notOurTurn, ended("Failed")],
      move("restoreMessage"),
    ],
    ["leaves the message of a shutdown", [allDone, otherMessage, nextAttempt, { spec: { shutdown: "Stop" } }], release],
    ["does not seal again after a restart", [fenced, stopped, nodeFailed, nextAttempt], release],
    [
      "seals again if Argo still waits for the task result",
      [fenced, stopped, nodeFailed, { node: { taskResultSynced: false } }],
      move("seal"),
    ],
    ["gives a kubelet that has put the phase back 5 s", [stillPending, after(5 * SECOND - 1)], waitOn("pod")],
    ["then sets the status again", [stillPending, after(5 * SECOND)], move("setStatus")],
    ["forgets a pod that has been released", [allDone, { labels: { [keys.enforcing]: undefined } }], move("forget")],
  ]);
});

describe("a step that is no longer there to be failed", () => {
  const anotherWorkflow = { metadata: { uid: "wf-2" } };
  table([
    ["is abandoned if its pod has succeeded", [fenced, inPhase("Succeeded")], abandon],
    ["is abandoned if its node has succeeded", [fenced, { node: { phase: "Succeeded" } }], abandon],
    ["is abandoned if its daemon has come up", [order("node-first"), { node: { daemoned: true } }], abandon],
    ["is released if its Workflow is deleted", [workflowDeleted, fenced, stopped], release],
    ["has a half-stopped pod stopped first", [workflowDeleted, fenced, deadlineSet], move("setStatus")],
    ["is forgotten if its pod is gone too", [workflowDeleted, podGone], move("forget")],
    ["is released if another Workflow has taken the name", [anotherWorkflow, fenced, stopped], release],
    ["is released if the workflow has ended without it", [ended("Failed"), fenced, stopped], release],
    ["is released if its mark names another node", [{ mark: { nodeId: id("wf(1)") } }, nextAttempt], release],
  ]);
});

describe("after `argo retry`", () => {
  const newAttempt = { node: { startedAt: iso(T0 + 5 * SECOND) } };
  const nodeRemoved = { nodes: { [id("wf(0)")]: undefined } };
  table([
    ["the attempt that has taken the node's id is not failed", [newAttempt, sealed, podGone], move("forget")],
    ["that attempt's pod is not adopted", [newAttempt, sealed, replacedBy(replacement)], move("forget")],
    ["a node that has been removed is not written again", [nodeRemoved, sealed, podGone], move("forget")],
    ["a half-stopped pod is still stopped", [nodeRemoved, fenced, deadlineSet], move("setStatus")],
    ["a fenced pod that holds the new attempt's name is deleted", [newAttempt, fenced, stopped], deletePod],
    ["or loses its fence, if that is refused", [newAttempt, fenced, stopped, refused("delete")], abandon],
    ["a pod that was only marked is released", [newAttempt, order("stop-first")], release],
  ]);
});

describe("a pod in which another container has run since the mark", () => {
  const movedOn = [
    order("stop-only"),
    { mark: { containersRun: 2 }, pod: { containers: podWith({ main: running() }).containers } },
  ];
  table([
    ["is given back unmarked", [movedOn], abandon],
    ["after its seal is taken back", [movedOn, sealed], move("unseal")],
    ["even one that may not have landed", [movedOn, { enforcement: { mayBeSealed: true } }], move("unseal")],
    ["is stopped all the same once it has its deadline", [movedOn, sealed, deadlineSet], move("setStatus")],
    ["or if its mark does not say how many had run", [movedOn, { mark: { containersRun: undefined } }], move("seal")],
  ]);
});

describe("a replacement pod", () => {
  const adopt = { kind: "adopt", pod: replacement };
  const stranger = { ...replacement, owner: { ...owner, uid: "wf-2" } };
  table([
    ["is adopted if its node has been failed", [replacedBy(replacement), sealed, nodeFailed], adopt],
    [
      "is adopted if Argo has moved on and then reverted the node",
      [replacedBy(replacement), sealed, nextAttempt],
      adopt,
    ],
    ["is left alone if nothing has been sealed or failed", [replacedBy(replacement)], move("forget")],
    ["is left alone if it is another Workflow's", [replacedBy(stranger), sealed, nodeFailed], move("forget")],
  ]);
});

describe("a move that is refused for good", () => {
  const willNotStop = [fenced, deadlineSet, sealed, nodeFailed, nextAttempt, refused("setStatus")];
  table([
    ["hands over, if it is the seal", [fenced, stopped, refused("seal")], move("handOver")],
    ["hands over, if it is the node write", [fenced, stopped, sealed, refused("failNode")], move("handOver")],
    ["hands over, if it is the fence", [refused("fence")], move("handOver")],
    ["leaves only the seal to undo when the pod is gone", [podGone, sealed, refused("failNode")], move("unseal")],
    ["or nothing, if that is refused too", [podGone, sealed, refused("failNode", "unseal")], move("forget")],
    [
      "deletes a pod whose fence cannot be lifted",
      [fenced, stopped, sealed, refused("failNode", "handOver")],
      deletePod,
    ],
    [
      "deletes a pod that could not be given its deadline, once its node has failed",
      [fenced, statusSet, sealed, nodeFailed, { pod: { machine: "m" } }, refused("setDeadline")],
      deletePod,
    ],
    ["is skipped after a hand-over", [order("stop-only"), refused("seal")], move("setDeadline")],
    ["is skipped, if it is the deadline", [fenced, refused("setDeadline")], move("setStatus")],
    ["is skipped, if it is the status", [fenced, deadlineSet, refused("setStatus")], move("seal")],
    [
      "is skipped, if it is the fence of a finished node",
      [order("node-first"), sealed, nodeFailed, refused("fence")],
      move("setDeadline"),
    ],
    [
      "is skipped, if it is the message",
      [allDone, nextAttempt, { node: { message: "other" } }, refused("restoreMessage")],
      release,
    ],
    ["gives a pod that will not stop two minutes", [willNotStop, after(120 * SECOND - 1)], waitOn("pod")],
    ["then deletes it", [willNotStop, after(120 * SECOND)], deletePod],
  ]);
});

describe("a pod that is stuck terminating", () => {
  const machineLost = { mark: { machineLost: true } };
  const lock = { synchronization: { mutexes: [{ name: "one" }] } };
  describe.each([
    ["whose node stallwatch has failed", [allDone, nextAttempt]],
    ["whose node is offloaded, and ended by Argo", [order("stop-only"), offloaded, sealed, stopped, fenced]],
  ])("%s", (_name, facts) => {
    const stuck = [facts, terminating, machineLost];
    table([
      ["is force-deleted", [stuck], forceDelete],
      ["is left if its workflow holds a lock", [stuck, { spec: lock }], release],
      [
        "is left if its pod's template holds a lock",
        [stuck, { enforcement: { template: { takesLock: true } } }],
        release,
      ],
      ["is left if its machine is not lost", [facts, terminating], release],
      ["is left if it is not being deleted", [facts, machineLost], release],
      ["is force-deleted only once", [stuck, deleteSent], release],
      ["is left if deletion is refused", [stuck, refused("delete")], release],
    ]);
  });
  table([
    [
      "is left if its template in the Workflow holds a lock",
      [allDone, nextAttempt, terminating, machineLost, { template: lock }],
      release,
    ],
    ["stays until Argo has acted", [allDone, terminating, machineLost], waitOn("argo")],
    [
      "stays while Argo can see it",
      [order("stop-only"), offloaded, sealed, stopped, terminating, machineLost],
      waitOn("pod"),
    ],
  ]);
});

describe("podGC", () => {
  const gc = (strategy: string, rest = {}) => [allDone, { spec: { podGC: { strategy, ...rest } } }];
  const delayed = { deleteDelayDuration: "30s" };
  table([
    ["OnPodCompletion deletes the pod", [gc("OnPodCompletion"), nextAttempt], deletePod],
    ["but not before Argo has acted", [gc("OnPodCompletion")], waitOn("argo")],
    ["and only once", [gc("OnPodCompletion"), nextAttempt, deleteSent], release],
    ["and not if that is refused", [gc("OnPodCompletion"), nextAttempt, refused("delete")], release],
    ["OnPodSuccess keeps it", [gc("OnPodSuccess"), nextAttempt], release],
    [
      "a selector that misses keeps it",
      [gc("OnPodCompletion", { labelSelector: { matchLabels: { a: "b" } } }), nextAttempt],
      release,
    ],
    [
      "a delay keeps it in sight",
      [gc("OnPodCompletion", delayed), nextAttempt, after(30 * SECOND - 1)],
      move("linger"),
    ],
    ["the delay counts from the mark", [gc("OnPodCompletion", delayed), lingering, after(30 * SECOND)], deletePod],
    [
      "or from the node's end, if that is later",
      [gc("OnPodCompletion", delayed), lingering, { node: { finishedAt: iso(T0 + SECOND) } }, after(30 * SECOND)],
      waitOn("podGC"),
    ],
    [
      "the controller's own delay keeps it in sight",
      [gc("OnPodCompletion"), nextAttempt, { pod: { podGc: "OnPodCompletion/1m0s" } }],
      move("linger"),
    ],
    ["OnWorkflowCompletion keeps it in sight", [gc("OnWorkflowCompletion"), nextAttempt], move("linger")],
    ["and waits for the end", [gc("OnWorkflowCompletion"), lingering], waitOn("podGC")],
    ["and then deletes it", [gc("OnWorkflowCompletion"), lingering, ended("Failed")], deletePod],
    [
      "its delay counts from the end",
      [gc("OnWorkflowCompletion", delayed), lingering, ended("Failed"), after(35 * SECOND - 1)],
      waitOn("podGC"),
    ],
    [
      "and then runs out",
      [gc("OnWorkflowCompletion", delayed), lingering, ended("Failed"), after(35 * SECOND)],
      deletePod,
    ],
    [
      "OnWorkflowSuccess deletes it after a success",
      [gc("OnWorkflowSuccess"), lingering, ended("Succeeded")],
      deletePod,
    ],
    ["OnWorkflowSuccess keeps it after a failure", [gc("OnWorkflowSuccess"), lingering, ended("Failed")], release],
  ]);
});
