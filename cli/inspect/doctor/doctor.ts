import { plainText } from "../../../core/json/plain-text.ts";
import { checkStamping, checkValidation } from "./admission.ts";
import { checkArgo } from "./argo-version.ts";
import { checkInstalled, checkLeader, checkPause } from "./availability.ts";
import { checkCertificate } from "./certificate.ts";
import { attempt, fail, type Finding, type Result } from "./finding.ts";
import { checkLeftovers } from "./leftovers.ts";
import { checkMarking, type Clients } from "./marking.ts";
import { checkOptIn, labelledNamespaces, optedInTo } from "./opt-in.ts";
import { checkPermissions, type Needs } from "./permissions.ts";
import { findReleases } from "./release.ts";
import { checkSteering } from "./steering.ts";

export interface DoctorOptions extends Needs {
  /** Look only at releases that are installed here, or that work here. */
  namespace?: string;
}

type Checks = Record<string, () => Result[] | Promise<Result[]>>;

/** Changes nothing in the cluster. Rejects if it cannot even look for an installation. */
export async function examine(clients: Clients, { namespace, ...needs }: DoctorOptions): Promise<Finding[]> {
  const { client } = clients;
  const releases = await findReleases(client);
  const labelled = await labelledNamespaces(client);
  const findings: Finding[] = [];
  async function run(release: string | null, checks: Checks): Promise<void> {
    for (const [check, make] of Object.entries(checks))
      for (const result of await attempt(make)) findings.push({ release, check, ...printable(result) });
  }

  let examined = 0;
  for (const release of releases) {
    const optedIn = optedInTo(release, labelled);
    const isChosen = namespace !== undefined && optedIn.includes(namespace);
    if (namespace !== undefined && release.namespace !== namespace && !isChosen) continue;
    examined++;
    await run(`${release.namespace}/${release.name}`, {
      installed: () => checkInstalled(release),
      permissions: () => checkPermissions(client, release, needs),
      certificate: () => checkCertificate(client, release),
      stamping: () => checkStamping(client, release, isChosen ? [namespace] : optedIn),
      validation: () => checkValidation(client, release),
      steering: () => checkSteering(client, release),
      marking: () => checkMarking(clients, release, isChosen ? [namespace] : optedIn),
      leader: () => checkLeader(client, release),
      pause: () => checkPause(client, release),
    });
  }

  const absence =
    releases.length === 0
      ? fail(
          "stallwatch is not installed",
          "helm install stallwatch charts/stallwatch -n stallwatch --create-namespace",
        )
      : fail(`no release is installed in ${namespace} or works there`, "opt that namespace in, or leave out -n");
  await run(null, {
    installed: () => (examined === 0 ? [absence] : []),
    namespaces: () => checkOptIn(labelled, releases),
    argo: () => checkArgo(client),
    enforcements: () => checkLeftovers(client, releases.length > 0),
  });
  return findings;
}

export function isProblem({ status }: Finding): boolean {
  return status === "fail" || status === "warn";
}

function printable(result: Result): Result {
  const message = plainText(result.message);
  return result.status === "ok" ? { ...result, message } : { ...result, message, fix: plainText(result.fix) };
}
