// Usage: node .ci/count.js FAILED_STEPS FOLDER. Adds up the Jest reports in the folder.
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";

const [steps, folder] = process.argv.slice(2);
const reports = readdirSync(folder).map((file) => JSON.parse(readFileSync(join(folder, file), "utf8")));
const sum = (field) => reports.reduce((total, report) => total + report[field], 0);

const skipped = reports
  .flatMap(({ testResults }) => testResults.flatMap(({ assertionResults }) => assertionResults))
  .filter(({ status }) => status !== "passed" && status !== "failed");
// CI installs every program that a test needs, except real Argo.
const unexcused = skipped.filter(({ fullName }) => !fullName.includes("ARGO_BIN_DIR is not set"));
for (const { fullName } of unexcused) console.log(`FAILED, because it did not run: ${fullName}`);
if (skipped.length > unexcused.length)
  console.log(`Skipped for want of ARGO_BIN_DIR: ${skipped.length - unexcused.length} suites.`);

// A step that failed only because of tests is already counted through them.
const brokenSteps = Number(steps) - reports.filter((report) => report.numFailedTests > 0).length;
const failed = sum("numFailedTests") + brokenSteps + unexcused.length;
console.log(`${sum("numPassedTests")} passed, ${failed} failed`);
process.exitCode = failed > 0 ? 1 : 0;
