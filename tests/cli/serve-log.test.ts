import { once } from "node:events";
import { PassThrough, Writable } from "node:stream";
import { text } from "node:stream/consumers";
import { expect, test } from "@jest/globals";
import { Registry } from "@prometheus-io/client";
import { createLogger, MAX_LOG_BACKLOG_LENGTH } from "../../cli/serve/log.ts";

test("lines past the backlog limit are dropped whole and counted, and logging resumes with the reader", async () => {
  const output = new PassThrough();
  const registry = new Registry();
  const log = createLogger("info", output, registry);
  const lineCount = 10_000;
  for (let index = 0; index < lineCount; index++) log.info({ index }, "x".repeat(1000));
  expect(output.writableLength).toBeLessThanOrEqual(MAX_LOG_BACKLOG_LENGTH);

  const received = text(output);
  await once(output, "drain");
  log.info("resumed");
  output.end();
  const lines = (await received)
    .trimEnd()
    .split("\n")
    .map((line) => JSON.parse(line));
  expect(lines.pop().msg).toBe("resumed");
  expect(lines.map(({ index }) => index)).toEqual([...lines.keys()]);
  expect(await registry.metrics()).toContain(`stallwatch_log_lines_dropped_total ${lineCount - lines.length}\n`);
});

test("a closed pipe does not reach the handler that ends a command", async () => {
  const output = new Writable({ write: (_line, _encoding, done) => done(new Error("EPIPE")) });
  const errors = [];
  output.on("error", (error) => errors.push(error));
  createLogger("info", output, new Registry()).info("lost");
  await new Promise((resolve) => output.on("close", resolve));
  expect([errors, output.errored.message]).toEqual([[], "EPIPE"]);
});
