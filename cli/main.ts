#!/usr/bin/env node
import { CommanderError } from "commander";
import { plainText } from "../core/json/plain-text.ts";
import { messageOf } from "../kube/api-error.ts";
import { buildProgram } from "./program.ts";

// As in `stallwatch status | head`.
process.stdout.on("error", (error: NodeJS.ErrnoException) => process.exit(error.code === "EPIPE" ? 0 : 2));

try {
  await buildProgram().parseAsync();
} catch (error) {
  const isUsage = error instanceof CommanderError; // Commander has already said what is wrong.
  if (!isUsage) console.error(`stallwatch: ${plainText(messageOf(error))}`);
  process.exitCode = isUsage && error.exitCode === 0 ? 0 : 2;
}
