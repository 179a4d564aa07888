import { describeInLab } from "../lab/lab.ts";
import { labBackend } from "./lab-backend.ts";
import { acceptanceSuite } from "./suite.ts";

// A short requeue time lets Argo's passes fall between the watchdog's writes.
describeInLab("on a real cluster under the model of Argo", () => acceptanceSuite(labBackend("model", 1000)));
