/** The types of a kubeconfig's fields, as kubectl decodes them. `KubeConfig` checks none of them. */
import * as z from "zod";

/** Go decodes null like a missing key: as the zero value of the type. */
const withZeroValue = <T extends z.ZodType>(zeroValue: unknown, type: T): z.ZodType<z.output<T>> =>
  z.preprocess((value) => value ?? zeroValue, type);
const string = withZeroValue("", z.union([z.string(), z.number(), z.boolean()], "expected text").transform(String));
const requiredString = string.pipe(z.string().min(1, "it is missing"));
/** An unreadable path is quoted in the error, so a key or a token that was pasted in its place is rejected unquoted. */
const path = string.pipe(
  z.string().refine((value) => !/^(LS0tLS1|-----BEGIN|eyJ)/.test(value), "expected a path, not the file's contents"),
);
const listOf = <T extends z.ZodType>(item: T): z.ZodType<z.output<T>[]> => withZeroValue([], z.array(item));
const mapOf = <T extends z.ZodType>(item: T): z.ZodType<Record<string, z.output<T>>> =>
  withZeroValue({}, z.record(z.string(), item));
/** kubectl reads YAML 1.1, in which `yes` and `on` are true too. */
const boolean = string.pipe(
  z.stringbool({ truthy: ["true", "yes", "y", "on"], falsy: ["false", "no", "n", "off", ""] }),
);

export const contextSchema = z.object({ cluster: string, user: string, namespace: string });

export const clusterSchema = z.object({
  server: requiredString,
  "tls-server-name": string,
  "insecure-skip-tls-verify": boolean,
  "certificate-authority": path,
  "certificate-authority-data": string,
  "proxy-url": string,
  "disable-compression": boolean,
  extensions: listOf(z.object({ name: string, extension: z.unknown().optional() })),
});

const execSchema = z.object({
  apiVersion: string.pipe(z.string().startsWith("client.authentication.k8s.io/")),
  command: requiredString,
  args: listOf(string),
  env: listOf(z.object({ name: string, value: string })),
  installHint: string,
  provideClusterInfo: boolean,
  interactiveMode: string.transform((mode) => mode || "IfAvailable").pipe(z.enum(["Never", "IfAvailable", "Always"])),
});

export const userSchema = z.object({
  token: string.transform((token) => token.trim()),
  tokenFile: path,
  username: string,
  password: string,
  "client-certificate": path,
  "client-certificate-data": string,
  "client-key": path,
  "client-key-data": string,
  as: string,
  "as-uid": string,
  "as-groups": listOf(string),
  "as-user-extra": mapOf(listOf(string)),
  "auth-provider": z.object({ name: string, config: mapOf(string) }).nullish(),
  exec: execSchema.nullish(),
});

export type ClusterFields = z.output<typeof clusterSchema>;
export type UserFields = z.output<typeof userSchema>;
export type ExecFields = z.output<typeof execSchema>;
