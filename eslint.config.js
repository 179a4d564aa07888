import js from "@eslint/js";
import { defineConfig } from "eslint/config";
import globals from "globals";
import ts from "typescript-eslint";

// Imports point down this list only. Folders on one line do not import each other.
const layers = [
  ["cli"],
  ["webhook", "watchdog", "certs"],
  ["kube"],
  ["core/decision"],
  ["core/diagnosis"],
  ["core/policy"],
  ["core/argo"],
  ["core/objects"],
  ["core/json"],
];

const anyOf = (folders) => `^(\\.\\./)+(${folders.map((one) => one.replace("core/", "(core/)?")).join("|")})/`;
const forbid = (patterns) => ({ "@typescript-eslint/no-restricted-imports": ["error", { patterns }] });

function importRules(folder, layer) {
  const above = layers
    .slice(0, layer + 1)
    .flat()
    .filter((other) => other !== folder);
  const patterns = [
    { regex: anyOf([...above, "tests", "hack"]), message: "Imports point from cli towards core only." },
    { regex: anyOf(["sandbox"]), allowTypeImports: folder === "cli", message: "The image has no sandbox." },
  ];
  if (folder !== "cli") patterns.push({ regex: "^node:fs", message: "Only cli reads files." });
  if (folder === "kube") patterns.push({ regex: "/core/(?!json/|objects/)", message: "kube knows nothing of Argo." });
  if (folder.startsWith("core/"))
    patterns.push({ regex: "^(node:(?!zlib$)|pino|fastify)", message: "core has no effects." });
  return { files: [`${folder}/**`], rules: forbid(patterns) };
}

export default defineConfig(
  { ignores: ["dist/"] },
  js.configs.recommended,
  { languageOptions: { globals: globals.node } },
  {
    files: ["tests/**/*.ts"],
    extends: [ts.configs.recommended],
    rules: {
      // Tests are linted without type information, so `no-floating-promises` is not available.
      "no-restricted-syntax": [
        "error",
        {
          selector: "ExpressionStatement > CallExpression[callee.object.name='fc']",
          message: "fast-check returns a promise. Without `await`, the test ends before the property is checked.",
        },
      ],
    },
  },
  {
    files: ["**/*.ts"],
    ignores: ["tests/**"],
    extends: [ts.configs.recommendedTypeChecked],
    languageOptions: { parserOptions: { projectService: true } },
    rules: {
      "@typescript-eslint/explicit-function-return-type": ["error", { allowExpressions: true }],
      "@typescript-eslint/no-unused-vars": ["error", { ignoreUsingDeclarations: true }],
    },
  },
  layers.flatMap((folders, layer) => folders.map((folder) => importRules(folder, layer))),
  {
    files: ["sandbox/**"],
    ignores: ["sandbox/demo/**"],
    rules: forbid([{ regex: anyOf(layers.flat()), message: "Only the demo imports product code." }]),
  },
  {
    files: layers.slice(1).flatMap((folders) => folders.map((folder) => `${folder}/**`)),
    rules: {
      "no-restricted-globals": ["error", { name: "process", message: "Only cli reads flags and environment." }],
    },
  },
  {
    files: ["core/**"],
    rules: {
      "no-restricted-properties": ["error", { object: "Date", property: "now", message: "Time is an argument." }],
    },
  },
);
