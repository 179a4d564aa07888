import type { Command } from "commander";
import { examine, isProblem } from "../inspect/doctor/doctor.ts";
import { doctorReport } from "../inspect/doctor/report.ts";
import { readPermissions, writePermissions } from "../../watchdog/permissions.ts";
import { addClusterFlags, type ClusterFlags, withCluster } from "../cluster.ts";
import { addOutputFlag, type OutputFlags, print, printJson } from "../output.ts";
import { withoutEquals } from "../step-flags.ts";

interface DoctorFlags extends ClusterFlags, OutputFlags {
  allNamespaces?: boolean;
}

export function addDoctor(program: Command): void {
  addOutputFlag(addClusterFlags(program.command("doctor")))
    .description("Check that stallwatch is installed, permitted, trusted and working. Changes nothing.")
    .option("-n, --namespace <name>", "only the release that is installed there, or works there", withoutEquals)
    .option("-A, --all-namespaces", "every release, which is the default")
    .action(doctor);
}

async function doctor(flags: DoctorFlags): Promise<void> {
  const options = {
    permissions: [...readPermissions, ...writePermissions],
    namespace: flags.allNamespaces ? undefined : flags.namespace,
  };
  const findings = await withCluster(flags, (cluster) => examine(cluster, options));
  if (flags.output === "json") printJson({ findings });
  else print(doctorReport(findings));
  if (findings.some(isProblem)) process.exitCode = 1;
}
