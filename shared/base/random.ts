import { randomInt } from 'node:crypto';

/** Injected, so that one seed decides a whole simulated run. */
export interface Random {
  /** A whole number from 0 up to, but not including, `bound`. */
  below(bound: number): number;
}

export const secureRandom: Random = { below: (bound) => randomInt(bound) };

export function randomText(random: Random, length: number, alphabet = 'abcdefghijklmnopqrstuvwxyz0123456789'): string {
  const letters: string[] = [];
  while (letters.length < length) letters.push(alphabet.charAt(random.below(alphabet.length)));
  return letters.join('');
}

/** At most `most` items, from a random place, so that those that always stay cannot crowd out the others. */
export function someOf<T>(random: Random, items: readonly T[], most: number): T[] {
  const start = items.length > most ? random.below(items.length) : 0;
  return [...items.slice(start), ...items.slice(0, start)].slice(0, most);
}
