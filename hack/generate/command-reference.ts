import type { Command, Option } from "commander";
import { markdownTable } from "./markdown-table.ts";

/** A flag that means the same in this many commands is described once. */
const SHARED_BY = 3;
const COLUMNS = ["Argument", "Meaning"];

/** What `--help` says of each command, as Markdown. */
export function commandReference(program: Command): string {
  const help = program.createHelp();
  const commands = help.visibleCommands(program).filter((command) => command.name() !== "help");
  const optionsOf = (command: Command): Option[] =>
    help.visibleOptions(command).filter(({ long }) => long !== "--help");
  const rowOf = (option: Option): string[] => [`\`${option.flags}\``, help.optionDescription(option)];
  const keyOf = (option: Option): string => rowOf(option).join();
  const all = commands.flatMap(optionsOf);
  const isShared = (option: Option): boolean => all.filter((one) => keyOf(one) === keyOf(option)).length >= SHARED_BY;

  const sections = commands.map((command) => {
    const rows = [
      ...help.visibleArguments(command).map((one) => [`\`${one.name()}\``, help.argumentDescription(one)]),
      ...optionsOf(command)
        .filter((option) => !isShared(option))
        .map(rowOf),
    ];
    const shared = optionsOf(command)
      .filter(isShared)
      .map(({ short, long }) => `\`${short ?? long}\``);
    const summary = command.description() + (shared.length > 0 ? ` Takes ${shared.join(", ")}.` : "");
    return [
      `### ${command.name()}`,
      `\`${help.commandUsage(command)}\``,
      summary,
      ...(rows.length > 0 ? [markdownTable(COLUMNS, rows)] : []),
    ].join("\n\n");
  });
  const sharedRows = new Map(all.filter(isShared).map((option) => [keyOf(option), rowOf(option)]));
  return ["These flags are shared:", markdownTable(COLUMNS, [...sharedRows.values()]), ...sections].join("\n\n");
}
