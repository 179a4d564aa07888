import { describeOnRealArgo } from "../lab/lab.ts";
import { labBackend } from "./lab-backend.ts";
import { acceptanceSuite } from "./suite.ts";

// Argo's default requeue time: it is what users run, and with a shorter one 3.4.5 may catch an init failure.
describeOnRealArgo("on a real cluster under real Argo", () => acceptanceSuite(labBackend("real", 10_000)));
