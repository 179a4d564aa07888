import { formatDuration } from "../../core/policy/duration.ts";
import { families, familyNames } from "../../core/policy/families.ts";
import { defaultRules } from "../../core/policy/rules.ts";
import { waitCauses } from "../../core/policy/waits.ts";
import { markdownTable } from "./markdown-table.ts";

/** One table for each family, with its rows in the order in which they are tried. */
export function causesTable(): string {
  const sections = [...familyNames, undefined].map((family) => {
    const aliases: readonly string[] = family ? families[family] : [];
    const title = (family ?? "No family") + aliases.map((alias) => ` (also ${alias})`).join("");
    const rows = defaultRules.causes
      .filter((cause) => cause.family === family)
      .map(({ name, deadline, cure, clearsByItself, sign, hint }) => [
        `\`${name}\``,
        formatDuration(deadline),
        cure ? `${cure.name}, ${cure.after === Infinity ? "if asked" : formatDuration(cure.after)}` : "",
        clearsByItself ? "often" : "seldom",
        sign,
        hint,
      ]);
    return `### ${title}\n\n${markdownTable(["Cause", "Default", "Cure", "Clears", "Sign", "What to do"], rows)}`;
  });
  return sections.join("\n\n");
}

export function waitsTable(): string {
  return markdownTable(
    ["Cause", "Sign", "What to do"],
    waitCauses.map(({ name, sign, hint }) => [`\`${name}\``, sign, hint]),
  );
}
