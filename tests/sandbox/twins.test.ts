import { afterAll, beforeAll, describe } from "@jest/globals";
import { simulatedCluster } from "../support/cluster.ts";
import { admissionContract } from "./admission-contract.ts";
import { apiContract } from "./api-contract.ts";
import { argoRules, RULES_ARGO } from "./argo-rules.ts";
import { initFailureRule } from "./init-failure-rule.ts";
import { kubeletRules } from "./kubelet-rules.ts";

function onSandbox(title, suites, prepare = (sandbox) => void sandbox) {
  describe(title, () => {
    let cluster;
    beforeAll(() => prepare((cluster = simulatedCluster(RULES_ARGO)).sandbox));
    afterAll(() => cluster.stop());
    for (const suite of suites) suite(() => cluster);
  });
}

onSandbox("the simulated API server", [apiContract, admissionContract], ({ argo, kubelet }) => {
  argo.stop();
  kubelet.stop();
});
onSandbox("the simulated kubelet", [kubeletRules]);
onSandbox("the model of Argo", [argoRules, initFailureRule]);
