import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { expect, test } from "@jest/globals";
import { play } from "../../sandbox/demo/play.ts";
import { Screen } from "../../sandbox/demo/screen.ts";
import { stories } from "../../sandbox/demo/stories.ts";
import { PROGRAM } from "../support/program.ts";

function capture(settings = {}) {
  const written = [];
  const screen = new Screen({ write: (text) => written.push(text), hasColour: false, columns: 200, ...settings });
  return { screen, text: () => written.join("") };
}

test.concurrent(
  "the built demo, run from any folder into a pipe, tells each story in plain text and exits by itself",
  async () => {
    const { stdout, stderr } = await promisify(execFile)(process.execPath, [PROGRAM, "demo"], { cwd: "/" });
    expect(stderr).toBe("");
    expect(stdout).toContain("The cluster is simulated");
    expect(stdout).not.toContain("\x1b");
    for (const { name, attempts } of stories) {
      expect(stdout).toMatch(new RegExp(`^ +ok +${name} `, "m"));
      if (attempts.length === 1) continue;
      const lines = [`stalled: ${attempts[0]}, \\d:\\d\\d left`, `attempt 1 Failed: ${attempts[0]}`, "Argo retries"];
      expect(stdout).toMatch(new RegExp(lines.map((line) => `${name}\\S* +${line}`).join("[^]*")));
    }
    expect(stdout).toMatch(
      /sick-node +stalled: SandboxFailed[^]*sick-node +moved: the new pod is on batch-2, not batch-1/,
    );
    expect(stdout).toMatch(/recovers +stalled: ConfigMissing[^]*recovers +recovered in time/);
  },
  300_000,
);

test.concurrent(
  "a step that ends otherwise, or at another time, than its story says makes the demo fail",
  async () => {
    const story = (name) => stories.find((one) => one.name === name);
    const { screen, text } = capture();
    const altered = [
      { ...story("init-error"), labels: {} },
      { ...story("main-error"), firstFailure: 120 },
    ];
    expect(await play(altered, screen, 1000)).toBe(false);
    expect(text()).toMatch(/WRONG +init-error .*expected Failed \(attempts: 2 x InitContainerFailed\)/);
    expect(text()).toMatch(/WRONG +main-error .*expected the first failure at 2:00/);
  },
  300_000,
);

test("on a terminal a row is coloured, and wraps within its own column", () => {
  const { screen, text } = capture({ hasColour: true, columns: 32 });
  screen.row("1:05", "job", "one two three", "red");
  expect(text()).toContain("\x1b[31mone two\x1b[39m\n" + " ".repeat(22) + "\x1b[31mthree\x1b[39m\n");
});

test("a row's subject is padded, and its text wrapped, by terminal columns", () => {
  const { screen, text } = capture({ hasColour: false, columns: 32 });
  screen.row("1:05", "学習", "一二三 四五六");
  expect(text()).toBe(` 1:05  学習${" ".repeat(11)}一二三\n${" ".repeat(22)}四五六\n`);
});
