// Only the lab's kubectl. The first one on the PATH may be a wrapper that contacts a default cluster.
import { existsSync } from "node:fs";
import { join } from "node:path";
import { describe } from "@jest/globals";
import { labFolder } from "../lab/preconditions.js";
import { run } from "./kubeconfigs.ts";

const kubectl = join(labFolder, `tools-${process.env.KUBERNETES ?? "1.34"}`, "bin", "kubectl");

export const withKubectl = existsSync(kubectl) ? describe : describe.skip;
export const kubectlVersion = (env: object, ...args: string[]) => run(kubectl, ["version", ...args], env);
