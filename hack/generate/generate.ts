// Rewrites the docs and schemas that come from the code.
import { existsSync, writeFileSync } from "node:fs";
import { generatedFiles, read } from "./generated-files.ts";

for (const file of generatedFiles) {
  const current = existsSync(file.path) ? read(file.path) : "";
  const wanted = file.render(current);
  if (wanted === current) continue;
  writeFileSync(file.path, wanted);
  console.log(`wrote ${file.path}`);
}
