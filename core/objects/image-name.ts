/** The grammar by which the kubelet reads an image's name. Where its releases differ, this takes what any of them does. */

const PATH_PART = /^[a-z0-9]+(?:(?:\.|__?|-+)[a-z0-9]+)*$/;
const HOST = /^(?:[a-z0-9]+(?:(?:\.|-+)[a-z0-9]+)*|\[[a-f0-9:]+\])(?::\d+)?$/i;
const TAG = /^\w[\w.-]{0,127}$/;
const DIGEST = /^[a-z][a-z0-9]*(?:[-_+.][a-z][a-z0-9]*)*:[a-f0-9]{32,}$/i;
const DIGEST_LENGTHS = new Map([
  ["sha256", 64],
  ["sha384", 96],
  ["sha512", 128],
]);
const LONGEST_PATH = 255;

/** Why the kubelet would call this an InvalidImageName, if it would. */
export function imageNameProblem(image: string): string | undefined {
  if (/\s/.test(image)) return "it has a blank";
  if (image.includes("://")) return "it must not begin with a scheme";
  if (/^[a-f0-9]{64}$/.test(image)) return "it is an ID, with no repository";
  const [tagged, digest] = splitAt(image, image.indexOf("@"));
  const [name, tag] = splitAt(tagged, tagged.indexOf(":", tagged.lastIndexOf("/") + 1));
  const parts = name.split("/");
  const [first = ""] = parts;
  const hasHost = parts.length > 1 && HOST.test(first);
  const path = hasHost ? parts.slice(1) : parts;
  if (!path.every((part) => PATH_PART.test(part)))
    return path.every((part) => PATH_PART.test(part.toLowerCase()))
      ? "the repository must be in lower case"
      : "the registry or repository is malformed";
  if (path.join("/").length > LONGEST_PATH) return `the repository is over ${LONGEST_PATH} characters`;
  if (tag !== undefined && !TAG.test(tag)) return tag === "" ? "the tag is empty" : "the tag is malformed";
  return digest === undefined || isDigest(digest) ? undefined : "the digest is malformed";
}

function splitAt(source: string, at: number): [string, string?] {
  return at < 0 ? [source] : [source.slice(0, at), source.slice(at + 1)];
}

function isDigest(digest: string): boolean {
  const [algorithm = "", hex = ""] = digest.split(":");
  const length = DIGEST_LENGTHS.get(algorithm);
  return DIGEST.test(digest) && (length === undefined || (hex.length === length && hex === hex.toLowerCase()));
}
