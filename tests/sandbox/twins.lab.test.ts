import { afterAll, beforeAll } from "@jest/globals";
import { describeInLab, describeOnRealArgo } from "../lab/lab.ts";
import { labCluster } from "../lab/lab-cluster.ts";
import { admissionContract } from "./admission-contract.ts";
import { apiContract } from "./api-contract.ts";
import { argoRules, RULES_ARGO } from "./argo-rules.ts";
import { initFailureRule } from "./init-failure-rule.ts";
import { kubeletRules } from "./kubelet-rules.ts";

const on = (start, suites) => () => {
  let cluster;
  beforeAll(async () => void (cluster = await start()), 300_000);
  afterAll(() => cluster?.stop(), 120_000);
  for (const suite of suites) suite(() => cluster);
};

describeInLab(
  "the real API server",
  on(() => labCluster("none"), [apiContract, admissionContract]),
);
describeInLab(
  "the real kubelet",
  on(() => labCluster("model", RULES_ARGO), [kubeletRules]),
);
describeOnRealArgo(
  "real Argo",
  on(() => labCluster("real", RULES_ARGO), [argoRules]),
);
describeOnRealArgo(
  "real Argo at its default requeue time",
  on(() => labCluster("real"), [initFailureRule]),
);
