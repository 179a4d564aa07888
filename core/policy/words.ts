import type { Cause } from "./cause.ts";
import type { Parsed } from "./duration.ts";
import { families, familyNamed, familyNames } from "./families.ts";
import { didYouMean, nearest } from "./spelling.ts";
import { waitCauses } from "./waits.ts";

export const outcomes = ["auto", "Failed", "Error", "no-retry"] as const;
export type Outcome = (typeof outcomes)[number];

/** What is done about a lasting fault in one container while the user's code runs, or has ended, in another. */
export const afterStarts = ["report", "fail"] as const;
export type AfterStart = (typeof afterStarts)[number];

/** From the firmest to the softest. */
export const modes = ["enforce", "observe", "off"] as const;
export type Mode = (typeof modes)[number];

export function parseWord<Word extends string>(source: string, words: readonly Word[]): Parsed<Word> {
  const value = words.find((word) => word.toLowerCase() === source.trim().toLowerCase());
  if (value !== undefined) return { value };
  const choices = `"${source.trim().slice(0, 64)}" is not one of ${words.join(", ")}`;
  const meant = nearest(source, words);
  return { problem: meant === undefined ? choices : `${choices}; did you mean ${meant}?` };
}

/** The proper spelling of a cause or a family. An alias gives its family. */
export function parseName(source: string, causes: readonly Pick<Cause, "name">[], suggest = true): Parsed<string> {
  const wanted = source.trim().toLowerCase();
  const value = causes.find(({ name }) => name.toLowerCase() === wanted)?.name ?? familyNamed(source);
  if (value !== undefined) return { value };
  const reported = waitCauses.find(({ name }) => name.toLowerCase() === wanted)?.name;
  if (reported) return { problem: `${reported} is only reported, and takes no deadline or other override` };
  const known = (): string[] => [
    ...causes.map(({ name }) => name),
    ...familyNames.flatMap((family) => [family, ...families[family]]),
  ];
  const advice = didYouMean(suggest ? nearest(source, known()) : undefined, "`stallwatch policy` lists them");
  return { problem: `"${source.slice(0, 64)}" is not a cause or a family; ${advice}` };
}
