import { z } from "zod";
import { type Json, record } from "../../core/json/fields.ts";
import { families, familyNames } from "../../core/policy/families.ts";
import { defaultRules } from "../../core/policy/rules.ts";

const dnsLabel = z.string().regex(/^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$/);
/** Below 1024 a process without capabilities may not be allowed to listen. */
const port = z.int().min(1024).max(65535);
const replicas = z.int().min(0).max(100);
const strings = z.record(z.string(), z.string());
/** Passed to Kubernetes as it is, which checks it. */
const anyObject = z.looseObject({});
const quantities = z.record(z.string(), z.union([z.string(), z.number()]));
const group = <Shape extends z.ZodRawShape>(shape: Shape): z.ZodType => z.strictObject(shape).partial();
const resources = group({ requests: quantities, limits: quantities });

const values = group({
  image: z.strictObject({
    // With no tag or digest in it: a colon is allowed only before the port of a registry.
    repository: z.string().regex(/^([^\s/@]+\/)*[^\s/@:]+$/),
    tag: z.union([z.string().regex(/^([A-Za-z0-9_][A-Za-z0-9_.-]{0,127})?$/), z.int()]),
    digest: z.string().regex(/^(sha256:[0-9a-f]{64})?$/),
    pullPolicy: z.enum(["Always", "IfNotPresent", "Never"]),
    pullSecrets: z.array(z.string().min(1)),
  }),
  policy: anyObject,
  namespaces: z.array(dnsLabel).meta({ uniqueItems: true }),
  logLevel: z.enum(["debug", "info", "warn", "error"]),
  webhook: group({ replicas, port, metricsPort: port, hostNetwork: z.boolean(), resources }),
  watchdog: group({
    sidecar: z.boolean(),
    replicas,
    metricsPort: port,
    requestsPerSecond: z.int().min(1).max(10_000),
    readNodes: z.boolean(),
    workflowMessage: z.boolean(),
    flowSchema: z.boolean(),
    resources,
  }),
  tenants: group({ enabled: z.boolean(), policyReaders: z.array(z.string().min(1)).meta({ uniqueItems: true }) }),
  certificates: group({
    certManager: group({
      enabled: z.boolean(),
      issuerRef: group({ name: z.string(), kind: z.string(), group: z.string() }),
    }),
    existingSecret: z.string(),
    caBundle: z.string(),
  }),
  networkPolicy: group({
    enabled: z.boolean(),
    webhookFrom: z.array(anyObject),
    metricsFrom: z.array(anyObject),
    egress: z.array(anyObject),
  }),
  monitoring: group({
    serviceMonitor: group({ enabled: z.boolean(), interval: z.string().regex(/^[1-9][0-9]*[sm]$/), labels: strings }),
    prometheusRule: group({
      enabled: z.boolean(),
      without: z.array(z.string()),
      longWait: z.string().regex(/^([1-9][0-9]{0,4}[dhm]){1,3}$/),
      // Prometheus reads an annotation as a template, and the alert's section follows a `#`.
      runbookUrl: z.string().regex(/^(https?:\/\/[^\s#{}]+)?$/),
      labels: strings,
    }),
    dashboard: group({ enabled: z.boolean(), labels: strings, annotations: strings }),
  }),
  pods: group({
    labels: strings,
    annotations: strings,
    env: z.array(anyObject),
    nodeSelector: strings,
    tolerations: z.array(anyObject),
    affinity: anyObject,
    priorityClassName: z.string(),
    runAsUser: z.union([z.int().min(1), z.literal(false), z.null()]),
  }),
  fullnameOverride: z.string().regex(/^([a-z]([-a-z0-9]{0,52}[a-z0-9])?)?$/),
  // Helm passes this to every subchart.
  global: anyObject,
  // A parent chart's `condition` for this one. Helm acts on it, and then passes it down too.
  enabled: z.boolean(),
});

/** In draft 7, the latest that every Helm 3 reads. */
export function valuesSchema(policySchema: Json): Json {
  const schema = z.toJSONSchema(values, { target: "draft-7" });
  // Its references are relative to its own root, which moves.
  const policy = record(
    JSON.parse(JSON.stringify(policySchema).replaceAll('"$ref":"#', '"$ref":"#/properties/policy')),
  );
  delete policy.$schema;
  delete policy.$id;
  return { ...schema, properties: { ...schema.properties, policy } };
}

/** The built-in causes and families, one a line. The chart checks the policy's keys against them. */
export function policyNames(): string {
  const familyWords = familyNames.flatMap((family) => [family, ...families[family]]);
  return [...familyWords, ...defaultRules.causes.map(({ name }) => name), ""].join("\n");
}
