// One suite for every back end. Scenarios run side by side, each in a namespace of its own.
import { afterAll, beforeAll, describe, test } from "@jest/globals";
import { type Backend, registerWebhooks } from "./backend.ts";
import { control } from "./control.ts";
import { reportRestaging } from "./restaging.ts";
import { restraint } from "./restraint.ts";
import { type Scenarios, sceneOn } from "./scene.ts";
import { stalls } from "./stalls.ts";

const PATIENCE = 600_000;

export function acceptanceSuite(backend: Backend) {
  let cluster;
  reportRestaging();
  beforeAll(async () => void (cluster = await backend.cluster()), PATIENCE);
  afterAll(() => cluster?.stop(), PATIENCE);

  function group(title: string, parts: "webhook" | "both", scenarios: Scenarios) {
    describe(title, () => {
      let product, unregister;
      beforeAll(async () => {
        product = await backend.product(cluster, parts);
        unregister = await registerWebhooks(cluster, product);
      }, PATIENCE);
      afterAll(async () => {
        await unregister?.();
        await product?.stop();
      }, PATIENCE);
      for (const [name, play] of Object.entries(scenarios)) {
        test.concurrent(name, () => play(sceneOn(cluster, backend)), PATIENCE);
      }
    });
  }

  group("without the watchdog", "webhook", control);
  group("with stallwatch", "both", { ...stalls, ...restraint });
}
