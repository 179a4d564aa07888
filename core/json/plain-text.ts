/** Control characters, line breaks and the marks that reorder or hide text. */
const UNPRINTABLE = /[\p{Cc}\p{Cf}\p{Cs}\p{Zl}\p{Zp}]+/gu;

/** One line that is safe to put in a terminal, a log, an Event or a node's message: no escapes and no credentials. */
export function plainText(source: string): string {
  return withoutCredentials(source.replace(UNPRINTABLE, " ")).replace(/ {2,}/g, " ").trim();
}

function withoutCredentials(source: string): string {
  return (
    source
      // Mount options are quoted in mount errors.
      .replace(/(pass(?:word|wd)?|secret|token|(?:access|account|api)_?key)=(?:"[^"\s]*"|[^\s,;&"']+)/gi, "$1=***")
      .replace(/\b(Bearer|Basic) [\w+/=.~-]{16,}/g, "$1 ***")
      .replace(/[^\s"'<>]+/g, (word) => withoutLogin(withoutQuery(word)))
  );
}

/** Registries redirect to signed URLs, whose query is the credential. */
function withoutQuery(word: string): string {
  const scheme = word.indexOf("://");
  const query = scheme < 0 ? -1 : word.indexOf("?", scheme);
  return query < 0 ? word : word.slice(0, query) + (/[:,]$/.exec(word)?.[0] ?? "");
}

/** A password may be of any length and hold anything. An image's digest follows an @ too, and is left alone. */
function withoutLogin(word: string): string {
  const end = word.replace(/@(?=sha\d{3}:)/g, " ").lastIndexOf("@");
  if (end < 0) return word;
  const scheme = word.lastIndexOf("://", end);
  const start = scheme < 0 ? (/^[^:]*[=(]/.exec(word.slice(0, end))?.[0].length ?? 0) : scheme + "://".length;
  const isLogin = scheme >= 0 || word.slice(start, end).includes(":");
  return isLogin ? word.slice(0, start) + word.slice(end + 1) : word;
}

/** Cuts from the middle: an error names its subject first and its root cause last. */
export function shorten(source: string, limit: number): string {
  if (source.length <= limit) return source;
  const head = Math.max(Math.floor((limit - 3) * 0.4), 0);
  const tail = Math.max(limit - 3 - head, 0);
  return `${source.slice(0, head)}...${source.slice(source.length - tail)}`.replace(/\p{Cs}/gu, "");
}
