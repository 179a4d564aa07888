/** Text that cannot be read as YAML or JSON, or is past a limit. */
export class SyntaxProblem extends Error {
  constructor(
    readonly line: number,
    message: string,
  ) {
    super(message);
  }
}

/** Real objects, managedFields and inline templates included, nest about 25 deep. */
export const DEEPEST = 200;

export function tooDeep(line: number): SyntaxProblem {
  return new SyntaxProblem(line, `it is nested more than ${DEEPEST} levels deep`);
}

/** How many lines end in this text. */
export function lineBreaks(source: string): number {
  let count = 0;
  for (let at = source.indexOf("\n"); at >= 0; at = source.indexOf("\n", at + 1)) count++;
  return count;
}
