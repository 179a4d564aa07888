import type { Writable } from "node:stream";
import { Counter, type Registry } from "@prometheus-io/client";
import { type Logger, pino } from "pino";

/** Limit on the lines that wait for a reader of the log, in UTF-16 code units. About 10,000 lines. */
export const MAX_LOG_BACKLOG_LENGTH = 4 * 2 ** 20;

/**
 * Writes JSON lines to `output`, and drops and counts those that a stalled reader has no capacity for. pino's own
 * destination is not used, because it blocks the process's exit until the reader has taken every line.
 */
export function createLogger(level: string, output: Writable, registry: Registry): Logger {
  const droppedLineCount = new Counter({
    name: "stallwatch_log_lines_dropped_total",
    help: "Log lines that were dropped because 4 MiB of earlier ones had not been read from standard output.",
    registers: [registry],
  });
  // A reader that has closed the pipe must not end the server, as it ends a command.
  output.removeAllListeners("error").on("error", () => undefined);
  const write = (line: string): void => {
    if (output.writableLength + line.length > MAX_LOG_BACKLOG_LENGTH) droppedLineCount.inc();
    else output.write(line);
  };
  return pino(
    { level, base: undefined, timestamp: pino.stdTimeFunctions.isoTime, formatters: { level: (level) => ({ level }) } },
    { write },
  );
}
