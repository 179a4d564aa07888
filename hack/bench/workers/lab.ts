// Usage, inside the lab: lab.mjs ORDER_FILE RESULTS_FILE. The lab's scripts pass no channel through, hence the files.
import { readFileSync, writeFileSync } from "node:fs";
import { LabApi } from "../lab/api.ts";
import { creation } from "../lab/creation.ts";
import { gated } from "../lab/gated.ts";
import { Rig, type Settings } from "../rig.ts";

const [orderFile = "", resultsFile = ""] = process.argv.slice(2);
const { name, settings, isLabOurs } = JSON.parse(readFileSync(orderFile, "utf8")) as LabOrder;
const [rig, api] = [new Rig(settings), new LabApi()];
try {
  writeFileSync(resultsFile, JSON.stringify(await { creation, gated }[name](rig, api)));
} finally {
  rig.close();
  // Deleting thousands of pods takes as long as making them.
  if (!isLabOurs) await api.tidy();
}

export interface LabOrder {
  name: "creation" | "gated";
  settings: Settings;
  /** It is taken down afterwards. */
  isLabOurs: boolean;
}
