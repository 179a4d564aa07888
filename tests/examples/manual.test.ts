// The manual's links lead somewhere, and its commands have the flags that it gives them.
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "@jest/globals";
import { buildProgram } from "../../cli/program.ts";

const pages = [".", "docs", "examples", "charts/stallwatch"].flatMap((folder) =>
  readdirSync(folder)
    .filter((name) => name.endsWith(".md"))
    .map((name) => join(folder, name)),
);
const read = (page: string) => readFileSync(page, "utf8");
const anchorsOf = (page: string) =>
  [...read(page).matchAll(/^#+ (.*)/gm)].map(([, title]) =>
    title
      .toLowerCase()
      .replace(/[^\w -]/g, "")
      .replaceAll(" ", "-"),
  );

test.each(pages)("every link in %s leads to a file and a heading", (page) => {
  const broken = [...read(page).matchAll(/\]\((?!https?:)([^)#]*)(?:#([^)]*))?\)/g)].filter(([, path, anchor]) => {
    const file = path ? join(dirname(page), path) : page;
    return !existsSync(file) || (anchor && !anchorsOf(file).includes(anchor));
  });
  expect(broken.map(([link]) => link)).toEqual([]);
});

test("every flag that the manual gives a command is one of that command's", () => {
  const uses = buildProgram().commands.flatMap((command) => {
    const known = ["--help", ...command.options.flatMap(({ short, long }) => [short, long])];
    const lines = pages.flatMap(
      (page) => read(page).match(RegExp(`stallwatch ${command.name()} [^\`|#\\n]*`, "g")) ?? [],
    );
    return lines.flatMap((line) =>
      (line.match(/(?<= )--?[a-z][\w-]*/g) ?? []).map((flag) => ({ line, isKnown: known.includes(flag) })),
    );
  });
  expect(uses.length).toBeGreaterThan(10);
  expect(uses.filter(({ isKnown }) => !isKnown)).toEqual([]);
});
