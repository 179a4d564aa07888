import { availableParallelism } from "node:os";

const project = (displayName, files) => ({
  displayName,
  testEnvironment: "node",
  roots: ["<rootDir>/tests"],
  extensionsToTreatAsEsm: [".ts"],
  transform: { "\\.ts$": ["@swc/jest", { jsc: { target: "esnext", experimental: { keepImportAttributes: true } } }] },
  ...files,
});

/** Files and folders under tests/ that need only Node, but would take `npm test` past two minutes of CPU. */
const heavy = [
  "certs/flags.test.ts",
  "certs/rotation.test.ts",
  "chart/",
  "cli/files.test.ts",
  "cli/serve.test.ts",
  "connect/",
  "decision/passing-errors.test.ts",
  "decision/properties.test.ts",
  "decision/throttled-pulls.test.ts",
  "demo/",
  "examples/",
  "faults/",
  "inspect/agreement.test.ts",
  "inspect/cures.test.ts",
  "inspect/live.test.ts",
  "inspect/replay.test.ts",
  "inspect/surroundings.test.ts",
  "install/doctor.test.ts",
  "kube/client.test.ts",
  "monitoring/",
  "package/",
  "released/served.test.ts",
  "sandbox/sandbox.test.ts",
  "sandbox/twins.test.ts",
  "status/",
  "tune/",
  "watchdog/argo-absent.test.ts",
  "watchdog/bound-surroundings.test.ts",
  "watchdog/breaker.test.ts",
  "watchdog/no-pod.test.ts",
  "watchdog/partial-failures.test.ts",
  "watchdog/relists.test.ts",
  "watchdog/restarts.test.ts",
  "watchdog/scale.test.ts",
  "watchdog/shedding.test.ts",
  "watchdog/tenants.test.ts",
  "watchdog/wide-loops.test.ts",
  "watchdog/workflow-message.test.ts",
  "webhook/server.test.ts",
].map((path) => `/tests/${path}`);
const nodeOnly = "(?<!\\.lab|\\.slow)\\.test\\.ts$";

export default {
  testTimeout: 60_000,
  maxWorkers: Math.min(availableParallelism(), 4),
  maxConcurrency: 40, // scenarios on a cluster mostly wait
  projects: [
    project("quick", { testRegex: nodeOnly, testPathIgnorePatterns: heavy }), // needs only Node
    project("heavy", { testRegex: `(?=${heavy.join("|")}).*${nodeOnly}` }), // likewise; runs in CI
    project("lab", { testRegex: "\\.lab\\.test\\.ts$" }), // needs the lab cluster; runs in CI
    project("slow", { testRegex: "\\.slow\\.test\\.ts$" }), // needs the lab and many minutes
  ],
};
