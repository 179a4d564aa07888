// YAML that the 1.2 specification forbids, but that kubectl accepts and people write.
import { expect, test } from "@jest/globals";
import { parseDocuments } from "../../cli/kubeconfig/document.ts";
import { parseYaml } from "../../core/json/yaml.ts";

test.each([
  ["a closing bracket under its key", "a:\n  b: [\n    x, y\n  ]\n", { a: { b: ["x", "y"] } }],
  ["a closing brace under its key", "a: {\n  b: x\n}\n", { a: { b: "x" } }],
  ["flow items under their key", "a:\n  b: [\n  x,\n  y]\n", { a: { b: ["x", "y"] } }],
  ["a quoted string that continues under its key", 'a:\n  b: "x\n  y"\n', { a: { b: "x y" } }],
  ["a comment directly after a quote", "a: 'x'#note\n", { a: "x" }],
])("%s is read in manifests, policy files and kubeconfigs", (_name, source, expected) => {
  expect([parseYaml(source, 1), ...parseDocuments(source)]).toEqual([expected, expected]);
});
