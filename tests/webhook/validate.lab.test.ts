// What a person sees when kubectl and a real API server stand between a manifest and the checks.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { text } from "node:stream/consumers";
import { afterAll, beforeAll, expect, test } from "@jest/globals";
import { pino } from "pino";
import { ServedCertificate } from "../../certs/source.ts";
import { KubeClient } from "../../kube/client.ts";
import { systemClock } from "../../kube/clock.ts";
import { defaultRules } from "../../core/policy/rules.ts";
import { startWebhook, type Webhook } from "../../webhook/server.ts";
import {
  apply,
  createNamespace,
  describeInLab,
  kubeconfig,
  kubectl,
  kubectlPath,
  labTransport,
  removeNamespaces,
} from "../lab/lab.ts";
import { eventually } from "../support/eventually.ts";
import { loopbackIdentity } from "../support/identity.ts";

describeInLab("the validating webhook behind a real API server", () => {
  let namespace: string;
  let server: Webhook;

  async function applyYaml(manifest: string) {
    const child = spawn(kubectlPath, ["--kubeconfig", kubeconfig, "apply", "-n", namespace, "-f", "-"]);
    child.stdin.end(manifest);
    const [said, [status]] = await Promise.all([text(child.stderr), once(child, "exit"), text(child.stdout)]);
    return { said, status };
  }

  const template = (name: string, annotation: string, body = "container: { image: busybox }") => `
apiVersion: argoproj.io/v1alpha1
kind: WorkflowTemplate
metadata: { name: ${name} }
spec:
  templates:
    - name: train
      ${body}
      metadata:
        annotations:
          ${annotation}
`;

  beforeAll(async () => {
    const { ca, cert, key } = await loopbackIdentity();
    server = await startWebhook({
      client: new KubeClient(labTransport(), systemClock),
      log: pino({ enabled: false }),
      rules: () => defaultRules,
      certificate: new ServedCertificate({ cert, key }),
      host: "127.0.0.1",
      port: 0,
    });
    namespace = await createNamespace("validate");
    expect((await applyYaml(template("older", "stallwatch.io/deadline.Nonsense: 5m"))).status).toBe(0);

    const rule = (apiGroups, resources) => ({
      apiGroups,
      resources,
      apiVersions: ["*"],
      operations: ["CREATE", "UPDATE"],
    });
    await apply({
      apiVersion: "admissionregistration.k8s.io/v1",
      kind: "ValidatingWebhookConfiguration",
      metadata: { name: namespace },
      webhooks: [
        {
          name: "validate.stallwatch.io",
          admissionReviewVersions: ["v1"],
          sideEffects: "None",
          timeoutSeconds: 30,
          clientConfig: { url: `https://127.0.0.1:${server.port}/validate`, caBundle: btoa(ca) },
          namespaceSelector: { matchLabels: { "kubernetes.io/metadata.name": namespace } },
          rules: [rule(["argoproj.io"], ["workflowtemplates"]), rule([""], ["namespaces"])],
        },
      ],
    });
    await eventually(() => expect(label("not-a-mode", "--dry-run=server")).rejects.toThrow("denied"));
  }, 180_000);

  afterAll(async () => {
    await kubectl("delete", "validatingwebhookconfiguration", "--ignore-not-found", namespace);
    await removeNamespaces(namespace);
    await server.stop();
  });

  const label = (mode: string, ...flags: string[]) =>
    kubectl("label", "--overwrite", "namespace", namespace, `stallwatch.io/mode=${mode}`, ...flags);

  test.each(["5", '"5"'])(
    "a misspelled cause set to %s is told where, what is wrong and what was meant",
    async (value) => {
      const { said, status } = await applyYaml(template("typo", `stallwatch.io/deadline.ImageNotFuond: ${value}`));
      expect(status).toBe(1);
      expect(said).toContain("spec.templates[0].metadata.annotations[stallwatch.io/deadline.ImageNotFuond]");
      expect(said).toContain("did you mean ImageNotFound?");
      expect(said).toContain("5 has no unit; write 5s, 5m or 5h");
    },
  );

  test("an unquoted off, which kubectl sends as false, is told to use quotes", async () => {
    expect((await applyYaml(template("unquoted", "stallwatch.io/mode: off"))).said).toContain('write "off" in quotes');
  });

  test("a key on a DAG template is admitted, and kubectl prints where it belongs", async () => {
    const applied = await applyYaml(template("dag", "stallwatch.io/deadline.ImageNotFound: 5m", "dag: { tasks: [] }"));
    expect(applied).toEqual({ status: 0, said: expect.stringMatching(/^Warning: .*podMetadata/) });
  });

  test("a template whose bad key is older than the webhook can still be edited", async () => {
    const edited = template("older", "stallwatch.io/deadline.Nonsense: 5m", "container: { image: alpine }");
    expect(await applyYaml(edited)).toEqual({ status: 0, said: "" });
  });

  test("a namespace takes a mode, and not a misspelled one", async () => {
    await expect(label("enforec")).rejects.toThrow("did you mean enforce?");
    await expect(label("observe")).resolves.toContain("labeled");
  });
});
