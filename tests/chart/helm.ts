import { spawnSync } from "node:child_process";
import { devNull } from "node:os";
import { delimiter, join } from "node:path";
import { describe } from "@jest/globals";
import { loadAll } from "js-yaml";
import { labFolder } from "../lab/preconditions.js";

export const CHART = "charts/stallwatch";
const PATH = [join(labFolder, `tools-${process.env.KUBERNETES ?? "1.34"}`, "bin"), process.env.PATH].join(delimiter);
export const helm = (...args) => spawnSync("helm", args, { encoding: "utf8", env: { PATH, KUBECONFIG: devNull } });
export const template = (...args) =>
  helm("template", "stallwatch", CHART, "-n", "guard", "--kube-version=1.34.0", ...args);

export const render = (...args) => objectsOf(template(...args));

export function objectsOf({ stdout, stderr, status }) {
  if (status !== 0) throw new Error(stderr);
  return loadAll(stdout).filter(Boolean);
}

export const ofKind = (objects, pattern) => objects.filter(({ kind }) => pattern.test(kind));
export const webhooksOf = (objects) => ofKind(objects, /WebhookConfiguration$/).flatMap(({ webhooks }) => webhooks);
export const podsOf = (objects) => ofKind(objects, /^(Deployment|Pod)$/).map(({ spec }) => spec.template?.spec ?? spec);

export const withHelm = helm("version").status === 0 ? describe : describe.skip;
