import { describeOnRealArgo } from "../lab/lab.ts";
import { chaos } from "./chaos.ts";
import { crashes } from "./crashes.ts";
import { play } from "./stage.ts";

describeOnRealArgo("crashes and freezes", () => play({ ...chaos, ...crashes }));
