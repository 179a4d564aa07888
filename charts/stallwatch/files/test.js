// What `helm test` runs. It has no account: `stallwatch doctor` checks what only the API server can tell.
import { once } from "node:events";
import { existsSync, readFileSync } from "node:fs";
import { request } from "node:https";
import { json } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { rootCertificates } from "node:tls";

const { WEBHOOK, WATCHDOG, SERVER_NAME, CA_BUNDLE } = process.env;

async function isReady(host) {
  const url = `http://${host.includes(":") ? `[${host}]` : host}:8080/readyz`;
  const { status } = await fetch(url, { signal: AbortSignal.timeout(3000) });
  if (status !== 200) throw new Error(`HTTP ${status}`);
}

async function refusesBadMode() {
  const files = ["ca.crt", "tls.crt"].map((name) => `/etc/stallwatch/tls/${name}`).filter(existsSync);
  const ca = CA_BUNDLE ?? [...files.map((file) => readFileSync(file)), ...rootCertificates];
  const kind = { group: "", version: "v1", kind: "Namespace" };
  const metadata = { name: "helm-test", labels: { "stallwatch.io/mode": "not-a-mode" } };
  const object = { apiVersion: "v1", kind: "Namespace", metadata };
  const review = {
    apiVersion: "admission.k8s.io/v1",
    kind: "AdmissionReview",
    request: { uid: "helm-test", kind, operation: "CREATE", dryRun: true, object },
  };
  const headers = { "content-type": "application/json" };
  const signal = AbortSignal.timeout(3000);
  // The API server too accepts a CA that is an intermediate.
  const trust = { servername: SERVER_NAME, ca, allowPartialTrustChain: true };
  const call = request({ host: WEBHOOK, ...trust, method: "POST", path: "/validate", headers, signal });
  const [response] = await once(call.end(JSON.stringify(review)), "response");
  const answer = await json(response);
  if (answer.response?.allowed !== false) throw new Error(`it answered ${JSON.stringify(answer)}`);
}

const deadline = Date.now() + 60_000;
for (const [name, check] of Object.entries({
  "the webhook is ready": () => isReady(WEBHOOK),
  "the watchdog is ready": () => isReady(WATCHDOG),
  "the webhook has a good certificate and refuses a bad mode": refusesBadMode,
})) {
  let failure;
  while ((failure = await check().catch((error) => error)) && Date.now() < deadline) await sleep(1000);
  console.log(failure ? `FAIL ${name}: ${(failure.cause ?? failure).message}` : `ok   ${name}`);
  if (failure) process.exitCode = 1;
}
