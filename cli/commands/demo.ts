import { existsSync } from "node:fs";
import type { Command } from "commander";
import type { runDemo } from "../../sandbox/demo/main.ts";
import { InputError } from "../input-error.ts";

export function addDemo(program: Command): void {
  program
    .command("demo")
    .description("Watch the real webhook and watchdog at work on a simulated cluster.")
    .action(async () => {
      // A bundle of its own, beside this one, so that the image can leave the sandbox out.
      const bundle = new URL("demo.js", import.meta.url);
      if (!existsSync(bundle))
        throw new InputError("this build has no demo; run it from a checkout or the npm package");
      const demo = (await import(bundle.href)) as { runDemo: typeof runDemo };
      process.exitCode = await demo.runDemo();
    });
}
