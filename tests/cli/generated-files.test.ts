import { expect, test } from "@jest/globals";
import { generatedFiles, read } from "../../hack/generate/generated-files.ts";

test.each(generatedFiles)("$path agrees with the code (if not, run npm run generate)", (file) => {
  const current = read(file.path);
  expect(current).toBe(file.render(current));
});
