import * as z from "zod";
import { DURATION_PATTERN, parseDuration, type Parsed } from "./duration.ts";
import { families, familyNamed, familyNames } from "./families.ts";
import { didYouMean, nearest } from "./spelling.ts";
import { afterStarts, outcomes, parseWord } from "./words.ts";

/** Text that one of our parsers accepts. A number is handed to it too, so that `5` is told that it needs a unit. */
function parsedBy<T>(parse: (source: string) => Parsed<T>, jsonSchema: Record<string, unknown>): z.ZodType<T> {
  const given = z.unknown().refine((input) => input !== undefined, "this is required");
  return given.meta({ type: "string", ...jsonSchema }).transform((input, context) => {
    const { value, problem } = parse(typeof input === "string" ? input : (JSON.stringify(input ?? undefined) ?? ""));
    if (problem === undefined) return value;
    context.addIssue(problem);
    return z.NEVER;
  });
}

/** An object that refuses unknown keys, and says which was meant. */
function closed<Shape extends z.ZodRawShape>(shape: Shape): z.ZodObject<Shape, z.core.$strict> {
  const known = Object.keys(shape);
  const advice = (key: string): string => didYouMean(nearest(key, known), `the keys here are ${known.join(", ")}`);
  return z.strictObject(shape, {
    error: (issue) =>
      issue.code === "unrecognized_keys"
        ? `there is no such key; ${advice(issue.keys[0] ?? "")}`
        : `this should be a mapping with the keys ${known.join(", ")}`,
  });
}

const duration = parsedBy(parseDuration, { pattern: DURATION_PATTERN, examples: ["90s", "1h30m", "never"] });
const outcome = parsedBy((source) => parseWord(source, outcomes), { enum: outcomes });
const familyWords = familyNames.flatMap((name) => [name, ...families[name]]);
const family = parsedBy(
  (source) => {
    const value = familyNamed(source);
    return value ? { value } : { problem: parseWord(source, familyWords).problem ?? "" };
  },
  { enum: familyWords },
);

const byName = <T>(value: z.ZodType<T>): z.ZodType<Record<string, T> | null | undefined> =>
  z.record(z.string(), value, "this should be a mapping from causes or families to values").nullish();

const customCause = closed({
  name: z
    .string("give the cause a name")
    .regex(/^[A-Za-z][A-Za-z0-9]{0,47}$/, "use a letter and then up to 47 letters and digits"),
  family: family.describe("Whose messages the pattern is tried against."),
  pattern: z
    .string("give an RE2 pattern")
    .min(1, "an empty pattern would match every message")
    .max(1000)
    .describe("RE2."),
  deadline: duration,
  hint: z.string().max(200).optional().describe("Shown to the step's author."),
});

/** The shape of the policy file. Names and patterns are checked afterwards, since they depend on one another. */
export const policySchema = closed({
  version: z.literal(1, "this release reads version 1 only").optional().describe("The format's version."),
  deadlines: byName(duration).describe("How long to wait, by cause or family."),
  heals: byName(duration).describe("How long to wait before a cure is tried, by cause or family."),
  afterStart: parsedBy((source) => parseWord(source, afterStarts), { enum: afterStarts })
    .optional()
    .describe("What to do about a lasting fault in one container once the step's own code has started in another."),
  outcomes: byName(outcome).describe("How to end the node, by cause or family."),
  limits: byName(closed({ min: duration.optional(), max: duration.optional() })).describe(
    "Floors and ceilings that no override can pass, by cause or family.",
  ),
  causes: z
    .array(customCause, "this should be a list")
    .max(100)
    .nullish()
    .describe("Tried before the built-in causes."),
  breaker: closed({
    steps: z
      .int("this should be a whole number, without quotes")
      .min(2, "an outage takes at least 2 steps")
      .optional()
      .describe("How many steps make an outage."),
    hold: duration
      .optional()
      .describe("How long past its deadline a step is held in an outage. 0s turns the breaker off."),
  }).nullish(),
});

export type PolicyDocument = z.output<typeof policySchema>;
