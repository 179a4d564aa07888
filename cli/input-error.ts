/** Bad usage or unreadable input. It is shown as one line, with no stack, and the program exits with 2. */
export class InputError extends Error {}

/** Why a file could not be read, in the words a shell would use. */
export function unreadable(path: string, error: unknown): InputError {
  const reasons: Record<string, string> = {
    ENOENT: "no such file",
    EISDIR: "it is a directory",
    EACCES: "permission denied",
  };
  const { code = "", message } = error as NodeJS.ErrnoException;
  return new InputError(`cannot read ${path}: ${reasons[code] ?? message}`);
}
