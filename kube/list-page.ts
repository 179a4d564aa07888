import { type Json, parseJson, record, records } from "../core/json/fields.ts";

const ITEMS = '"items":[';

/**
 * Hands over the items of one page of a list while it arrives, so that they die young: a page of pods parsed whole is
 * megabytes of text and objects, which outlive the young generation and pile up until a full collection.
 *
 * Where to cut is a guess that JSON.parse then proves, since text cut anywhere but between two items does not parse.
 * After a wrong guess, or with no seam to guess from, the rest is parsed in one piece.
 *
 * Returns the list's own metadata, or undefined if the page is not JSON.
 */
export async function readListPage(
  chunks: AsyncIterable<string>,
  onItem: (item: Json) => unknown,
): Promise<Json | undefined> {
  /** Everything before the first item, once that is known. */
  let head = "";
  let rest = "";
  let isGuessing = true;
  let gap: string | undefined;
  for await (const chunk of chunks) {
    gap ??= gapBetweenItems(chunk);
    const seam: number = isGuessing ? chunk.lastIndexOf(gap) : -1;
    rest += chunk;
    if (seam < 0) continue;

    const end: number = rest.length - chunk.length + seam + 1;
    const start = head === "" ? startOfItems(rest) : 0;
    const items: unknown = start === undefined || start >= end ? undefined : parseJson(`[${rest.slice(start, end)}]`);
    isGuessing = items !== undefined;
    if (!isGuessing) continue;
    head ||= rest.slice(0, start);
    rest = rest.slice(end + 1);
    await handOver(items, onItem);
  }
  const page = parseJson(head + rest);
  await handOver(record(page).items, onItem);
  return page === undefined ? undefined : record(record(page).metadata);
}

async function handOver(items: unknown, onItem: (item: Json) => unknown): Promise<void> {
  for (const item of records(items)) {
    const taking = onItem(item);
    if (taking instanceof Promise) await taking;
  }
}

/** The API server writes a custom resource's fields in alphabetical order, and a built-in kind's metadata first. */
function gapBetweenItems(start: string): string {
  if (start.startsWith('{"kind":"PartialObjectMetadataList"')) return '},{"kind":"PartialObjectMetadata",';
  const version = /^\{("apiVersion":"[^"]+"),"items":/.exec(start)?.[1];
  return version === undefined ? '},{"metadata":' : `},{${version},"kind":`;
}

function startOfItems(text: string): number | undefined {
  const start = text.indexOf(ITEMS) + ITEMS.length;
  return Array.isArray(record(parseJson(`${text.slice(0, start)}]}`)).items) ? start : undefined;
}
