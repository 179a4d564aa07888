import { distance } from "fastest-levenshtein";

/** The known word that a wrong one was most likely meant to be, if any is near. */
export function nearest(wrong: string, known: readonly string[]): string | undefined {
  const typed = wrong.trim().toLowerCase().slice(0, 100);
  const ranked = known
    .map((word) => ({ word, cost: distance(typed, word.toLowerCase()) }))
    .sort((a, b) => a.cost - b.cost);
  const best = ranked[0];
  if (best && best.cost <= Math.max(2, best.word.length * 0.4)) return best.word;
  return typed.length < 4 ? undefined : ranked.find(({ word }) => word.toLowerCase().includes(typed))?.word;
}

export function didYouMean(word: string | undefined, otherwise: string): string {
  return word === undefined ? otherwise : `did you mean ${word}?`;
}
