import { z } from "zod";
import { type Json, record } from "../../core/json/fields.ts";
import { formatDuration } from "../../core/policy/duration.ts";
import { families, familyNames } from "../../core/policy/families.ts";
import { policySchema } from "../../core/policy/policy-schema.ts";
import { defaultRules } from "../../core/policy/rules.ts";

/** The policy file's JSON Schema, in draft 7, which editors and every Helm 3 read. */
export function policyJsonSchema(): Json {
  const schema = z.toJSONSchema(policySchema, {
    io: "input",
    target: "draft-7",
    override({ zodSchema, jsonSchema }) {
      if (!(zodSchema instanceof z.ZodRecord)) return;
      // Names are offered and not required: they match in any case, and the file can define its own.
      const patternProperties = { "^.*$": record(jsonSchema.additionalProperties) };
      Object.assign(jsonSchema, { properties: knownNames(), patternProperties, additionalProperties: undefined });
    },
  });
  return { title: "stallwatch policy file", ...schema };
}

function knownNames(): Record<string, { description: string }> {
  const described = [
    ...familyNames.flatMap((family) => [family, ...families[family]].map((name) => [name, `The family ${family}.`])),
    ...defaultRules.causes.map(({ name, deadline, cure }) => [
      name,
      `Default deadline: ${formatDuration(deadline)}.${cure ? ` Default heal: ${formatDuration(cure.after)}.` : ""}`,
    ]),
  ];
  return Object.fromEntries(described.map(([name = "", description = ""]) => [name, { description }]));
}
