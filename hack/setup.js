// Installs the dependencies when they are missing or the lockfile has changed, so that a fresh clone needs one command.
import { execSync } from "node:child_process";
import { existsSync, readFileSync } from "node:fs";

const packagesIn = (file) => (existsSync(file) ? JSON.parse(readFileSync(file, "utf8")).packages : {});
const installed = packagesIn("node_modules/.package-lock.json");
const isMissing = ([path, wanted]) => path !== "" && !wanted.optional && installed[path]?.version !== wanted.version;

if (Object.entries(packagesIn("package-lock.json")).some(isMissing)) {
  console.error("Installing dependencies...");
  execSync("npm ci --include=dev --ignore-scripts --no-audit --no-fund --loglevel=error", {
    stdio: ["ignore", process.stderr, process.stderr],
  });
}
