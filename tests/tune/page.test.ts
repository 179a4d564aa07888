import { spawnSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { pathToFileURL } from "node:url";
import { beforeAll, expect, test } from "@jest/globals";
import { file, stallwatch } from "../cli/command-line.ts";
import { many } from "./logs.ts";

const MARKUP = '</pre></svg><img src=x onerror="alert(1)">';
const page = file("", "page.html");

beforeAll(async () => {
  const lines = [...many(5000, 60), ...many(99, 1300, "recovered", { subject: MARKUP }), ...many(9, 5000, "vanished")];
  await stallwatch("tune", file(lines.join("\n")), "--html", page, "--policy", file(`# ${MARKUP}\nversion: 1`));
});

test("the page is small, and refers to nothing outside itself", () => {
  const html = readFileSync(page, "utf8");
  expect(html.length).toBeLessThan(10_000);
  expect(html).not.toMatch(/<(script|link|img)|url\(|href="[^#]/);
});

const withChromium = spawnSync("chromium", ["--version"]).status === 0 ? test : test.skip;

withChromium(
  "in Chromium (skipped without one on the PATH), it is drawn right and text stays text",
  () => {
    // The page allows no script, so it is measured from a frame's parent.
    const frame = file(
      `<script>function measure(page) {
      const left = (selector) => page.querySelector(selector).getBoundingClientRect().left;
      const marks = [".recovered", ".deadline path", ".killed", ".suggested path", ".others"];
      document.title = encodeURIComponent(JSON.stringify({
        text: page.body.innerText, images: page.images.length, lefts: marks.map(left),
        overflows: page.documentElement.scrollWidth > page.documentElement.clientWidth }));
    }</script>
    <iframe width="1000" src="${pathToFileURL(page)}" onload="measure(this.contentDocument)"></iframe>`,
      "frame.html",
    );
    const flags = [
      ...["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"],
      ...["--disable-background-networking", "--disable-component-update", "--allow-file-access-from-files"],
      ...(process.getuid?.() === 0 ? ["--no-sandbox"] : []),
      `--user-data-dir=${frame}-profile`,
    ];
    const { stdout } = spawnSync("chromium", [...flags, "--dump-dom", pathToFileURL(frame).href], {
      encoding: "utf8",
      timeout: 150_000,
    });
    const { text, images, lefts, overflows } = JSON.parse(decodeURIComponent(/<title>(.*?)</.exec(stdout)[1]));

    expect({ images, overflows }).toEqual({ images: 0, overflows: false });
    expect(text).toContain(`Mostly ${MARKUP} (99)`);
    expect(text).toContain(`# ${MARKUP}`);
    expect(text).toContain("ImagePullFailed: 30m");
    // At 1m, 15m, 22m, 30m and 83m.
    expect(lefts).toEqual([...new Set(lefts)].sort((a, b) => a - b));
  },
  180_000,
);
