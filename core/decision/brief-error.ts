/**
 * An error from the kubelet is a chain, in which each layer has put its own words before those of the next:
 *
 *     Failed to pull image "X": rpc error: code = NotFound desc = failed to pull and unpack image "X": X: not found
 *
 * Only the first link and the last say anything: `Failed to pull image "X": not found`. Not every message with colons is a
 * chain, so a link is dropped only if it is known for a wrapper.
 */

/** After a colon, or after the comma between the errors of two tries. */
const LINK_END = /(?<=: )|(?<=, )(?=failed to |rpc error: )/;
const GRPC_STATUS = /^code = \w+ desc = /;
const WRAPPER =
  /^(\(?(failed|unable) |error |rpc error|could ?n.t |\w+ (failed|error): |(Get|Head|Post) "|Error response from daemon|httpReadSeeker)/;
/** containerd ends an error that it has no class for with this. */
const NO_CLASS = /^unknown\]?$/;
/** The scheduler adds this to every refusal. */
const PREEMPTION =
  / (no new claims to deallocate, )?preemption: (\d+\/\d+ nodes are available: [^.]*|not eligible [^.]*\.?\w*)\./g;

/** What is in quotes, and words with a slash: images, paths and URLs. */
const NAME = /"[^"\s]+"|[^\s"/]*\/[^\s"]*/g;
const ID = /^(sha256:|layer-sha256:)?[0-9a-f]+$/;

/** The error's first words and its innermost error, with whatever between them adds a name or is no wrapper. */
export function briefError(error: string): string {
  const [first = "", ...links] = error.replace(PREEMPTION, "").split(LINK_END);
  const innermost = links.length - (NO_CLASS.test(links.at(-1) ?? "") ? 2 : 1);
  let brief = first;
  for (const [index, whole] of links.entries()) {
    const link = whole.replace(GRPC_STATUS, "");
    const names = namesIn(link);
    const isKnown = names.every((name) => brief.includes(name));
    if (index < innermost && isKnown && (names.length > 0 || WRAPPER.test(link))) continue;
    brief += index === 0 && first === "rpc error: " ? whole : link;
  }
  return brief;
}

/** A URL counts as its host. The ids of sandboxes and layers mean nothing to a reader. */
function namesIn(link: string): string[] {
  return (link.match(NAME) ?? [])
    .map((name) => name.replace(/^["[(]+|[":,)\]]+$/g, "").replace(/^\w+:\/\/([^/]*).*/, "$1"))
    .filter((name) => !ID.test(name));
}
