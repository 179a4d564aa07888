// Usage: npm run bench -- [--json] [--only NAME...].
// Bundles the benchmarks, because Node's type stripping cannot run parameter properties.
import { spawnSync } from "node:child_process";
import { cpSync, mkdirSync, mkdtempDisposableSync, readdirSync } from "node:fs";
import { build } from "esbuild";

// Under node_modules, so that the bundles find their packages. Each run has its own, so that two can overlap.
mkdirSync("node_modules/.cache", { recursive: true });
using outputDirectory = mkdtempDisposableSync("node_modules/.cache/bench-");
const outdir = outputDirectory.path;
// Ctrl-C reaches the child too, and the folder is removed once that has gone.
process.on("SIGINT", () => {});
await build({
  entryPoints: ["hack/bench/main.ts", ...readdirSync("hack/bench/workers").map((name) => `hack/bench/workers/${name}`)],
  entryNames: "[name]",
  outdir,
  outExtension: { ".js": ".mjs" },
  bundle: true,
  packages: "external",
  platform: "node",
  format: "esm",
  logLevel: "error",
});
cpSync("sandbox/recordings", `${outdir}/recordings`, { recursive: true });
const { status } = spawnSync(process.execPath, [`${outdir}/main.mjs`, ...process.argv.slice(2)], {
  stdio: "inherit",
});
process.exitCode = status ?? 1;
