// Set RELEASE_CRDS=1 to run it against the release's own definitions, which from 4.0 check every field that we write.
import { describeOnRealArgo } from "../lab/lab.ts";
import { controllers } from "./controllers.ts";
import { flow } from "./flow.ts";
import { initless } from "./initless.ts";
import { lifecycle } from "./lifecycle.ts";
import { nodeIds } from "./node-ids.ts";
import { retries } from "./retries.ts";
import { play } from "./stage.ts";
import { DEADLINES } from "./templates.ts";

describeOnRealArgo("Argo's features", () => {
  play(
    { ...controllers, ...flow, ...initless, ...lifecycle, ...nodeIds, ...retries },
    (stage) => void stage.watchdog("features", DEADLINES),
  );
});
