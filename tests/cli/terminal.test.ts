import { describe, expect, test } from "@jest/globals";
import * as fc from "fast-check";
import { fields, table, wrapText } from "../../cli/inspect/terminal.ts";
import { bundle } from "../../hack/build/bundle.js";

describe("table", () => {
  test.each([
    ["ASCII", "train", 5],
    ["CJK", "学習ジョブ", 10],
    ["an emoji", "go🚀", 4],
    ["an emoji with a skin tone", "👍🏽", 2],
    ["a flag", "🇯🇵", 2],
    ["a combining accent", "cafe\u0301", 4],
  ])("aligns the column after a cell with %s", (_name, cell, cellWidth) => {
    const [, paddedRow] = table([["x".repeat(12)], [cell, "next"]]);
    expect(paddedRow).toBe(`${cell}${" ".repeat(15 - cellWidth)}next`);
    const [, rowBelow] = table([[cell], ["x", "next"]]);
    expect(rowBelow).toBe(`${"x".padEnd(cellWidth + 3)}next`);
  });
});

describe("wrapText", () => {
  const image = `registry.test/team-a/some-app@sha256:${"0a".repeat(32)}`;

  test.each([
    ["returns one empty line for empty text", "", 10, [""]],
    ["fills a line to exactly the width", "one two", 7, ["one two"]],
    ["breaks a line that is one column wider", "one two", 6, ["one", "two"]],
    ["does not break at an infinite width", `pull ${image} now`, Infinity, [`pull ${image} now`]],
    ["gives a long word a line of its own", `pull ${image} now`, 30, ["pull", image, "now"]],
    ["counts two columns for a CJK character", "一二 三四 五", 9, ["一二 三四", "五"]],
    ["counts no column for a combining accent", "cafe\u0301 cafe\u0301", 9, ["cafe\u0301 cafe\u0301"]],
    ["keeps a CJK compatibility ideograph", "/data/\uf900", 30, ["/data/\uf900"]],
    ["keeps a word of zero width", "\u0301 a", 30, ["\u0301 a"]],
    ["does not break at a no-break space", "a job\u00a01:05", 6, ["a", "job\u00a01:05"]],
  ])("%s", (_name, text, width, expectedLines) => {
    expect(wrapText(text, width)).toEqual(expectedLines);
  });

  const textOf = (unit: "binary" | "grapheme-ascii") =>
    fc
      .array(fc.string({ unit, minLength: 1 }), { size: "medium" })
      .map((words) => words.join(" ").replace(/ +/g, " ").replace(/^ | $/g, ""));
  const widths = fc.integer({ min: 1, max: 40 });

  test("changes nothing but the spaces at which it breaks", async () => {
    await fc.assert(
      fc.asyncProperty(textOf("binary"), widths, async (text, width) => {
        expect(wrapText(text, width).join(" ")).toBe(text);
      }),
    );
  });

  test("puts as many ASCII words on each line as fit", async () => {
    await fc.assert(
      fc.asyncProperty(textOf("grapheme-ascii"), widths, async (text, width) => {
        const lines = wrapText(text, width);
        for (const [index, line] of lines.entries()) {
          if (line.includes(" ")) expect(line.length).toBeLessThanOrEqual(width);
          const nextWord = lines[index + 1]?.split(" ")[0];
          if (nextWord) expect(`${line} ${nextWord}`.length).toBeGreaterThan(width);
        }
      }),
    );
  });
});

test("fields aligns wrapped text beside a CJK label", () => {
  const word = "語".repeat(10);
  expect(fields([["原因", `${word} ${word}`]], 42)).toEqual([`  原因      ${word}`, `            ${word}`]);
});

test("no static import leads from the entry point to string-width, so serve does not load it", async () => {
  const { inputs } = (await bundle()).metafile;
  const loadedFiles = new Set(["cli/main.ts"]);
  for (const file of loadedFiles) {
    for (const { path, kind, external } of inputs[file].imports)
      if (kind !== "dynamic-import" && !external && path in inputs) loadedFiles.add(path);
  }
  const isStringWidth = (file: string): boolean => file.includes("node_modules/string-width/");
  expect(Object.keys(inputs).some(isStringWidth)).toBe(true);
  expect(loadedFiles).toContain("cli/serve/run.ts");
  expect([...loadedFiles].filter(isStringWidth)).toEqual([]);
});
