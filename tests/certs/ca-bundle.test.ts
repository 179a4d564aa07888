import { expect, test } from "@jest/globals";
import { pino } from "pino";
import { CaBundle } from "../../certs/ca-bundle.ts";
import { ApiError } from "../../kube/api-error.ts";
import { loopbackIdentity } from "../support/identity.ts";

const helm = { manager: "helm", operation: "Apply" };
const own = { manager: "stallwatch", operation: "Update" };

/** The patches of one configuration's owners, from an API server that notes who writes the webhooks. */
async function ownerPatches(managedFields: object[], isInPlace: boolean, refusal?: ApiError) {
  const { ca } = await loopbackIdentity();
  const webhooks = [{ clientConfig: { caBundle: isInPlace ? btoa(ca.replaceAll("\r", "")) : "" } }];
  const patches = [];
  const client = {
    clock: { now: () => 0 },
    get: async ({ resource }) =>
      resource.plural.startsWith("mutating")
        ? { metadata: { resourceVersion: "1", managedFields }, webhooks }
        : undefined,
    async patch(_target, patch) {
      if (patch.webhooks) return { metadata: { resourceVersion: "2", managedFields: [...managedFields, own] } };
      patches.push(patch.metadata);
      if (refusal) throw refusal;
    },
  };
  await new CaBundle(client, "sw", pino({ enabled: false })).publish(ca);
  return patches;
}

test.each([
  ["a caBundle that it writes is given up at once", [helm], false, [{ resourceVersion: "2", managedFields: [helm] }]],
  [
    "one that an earlier release wrote is given up",
    [helm, own],
    true,
    [{ resourceVersion: "1", managedFields: [helm] }],
  ],
  ["one that it does not own needs no write", [helm], true, []],
  ["an object with no other owner is left alone", [own], true, []],
])("%s", async (_name, owners, isInPlace, expected) => {
  expect(await ownerPatches(owners, isInPlace)).toEqual(expected);
});

test.each([403, 409])("a %i on giving it up does not fail the publication", async (status) => {
  expect(await ownerPatches([helm], false, new ApiError(status, "no"))).toHaveLength(1);
});
