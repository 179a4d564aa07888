import { Argument, type Command, Option } from "commander";
import { DEFAULT_REQUESTS_PER_SECOND } from "../../kube/client.ts";
import { DEFAULT_STATE } from "../../watchdog/state.ts";
import { addCertificateFlags } from "../certificates.ts";
import { addClusterFlags } from "../cluster.ts";
import { durationFlag, namespacesFlag, wholeNumberFlag } from "../flag-values.ts";
import { addPolicyFlag } from "../policy-flag.ts";
import { type Component, DEFAULT_HEALTH_PORT, serve, type ServeFlags } from "../serve/run.ts";

const LOG_FLUSH_TIMEOUT_MS = 2000;
const components: Component[] = ["webhook", "watchdog"];

export function addServe(program: Command): void {
  const command = program
    .command("serve")
    .description("Run the webhook, the watchdog, or both.")
    .addArgument(new Argument("[component]", "run only this one").choices(components));
  addCertificateFlags(addPolicyFlag(addClusterFlags(command)))
    .option(
      "-n, --namespace <name>",
      "where its own Lease, Secret and ConfigMap are (default: its pod's, or the context's)",
    )
    .option("--host <address>", "address to listen on (default: all)")
    .option("--port <port>", "the webhook's TLS port", wholeNumberFlag(0, 65_535), 10_250)
    .option(
      "--health-port <port>",
      `port of /healthz, /readyz and /metrics (default: ${DEFAULT_HEALTH_PORT}, or any if that is taken)`,
      wholeNumberFlag(0, 65_535),
    )
    .option("--only-namespaces <names>", "watch and act only in these, separated by commas", namespacesFlag)
    .option("--lease <name>", "elect one watchdog among replicas through this Lease")
    .option("--state <name>", "the ConfigMap that holds the pause and the notes of moves", DEFAULT_STATE.name)
    .option("--no-workflow-message", "do not show countdowns in the Workflows' status.message")
    .option(
      "--requests-per-second <count>",
      "limit on requests to the API server",
      wholeNumberFlag(1, 10_000),
      DEFAULT_REQUESTS_PER_SECOND,
    )
    .addOption(
      new Option("--shutdown-delay <duration>", "how long the webhook answers after SIGTERM")
        .argParser(durationFlag)
        .default(0, "0s"),
    )
    .addOption(
      new Option("--log-level <level>", "least level to log")
        .choices(["debug", "info", "warn", "error"])
        .default("info"),
    )
    .action(async (only: Component | undefined, flags: ServeFlags) => {
      try {
        await serve(only ? [only] : components, flags);
      } finally {
        // A pending request must not delay the exit, and unread log lines may delay it only up to the timeout.
        const exit = (): never => process.exit();
        setTimeout(() => process.stdout.write("", exit), 200).unref();
        setTimeout(exit, LOG_FLUSH_TIMEOUT_MS).unref();
      }
    });
}
