import { randomInt } from 'node:crypto';

/** Injected, so that one seed decides a whole simulated run. */
export interface Random {
  /** A whole number from 0 up to, but not including, `bound`. */
  below(bound: number): number;
}

export const secureRandom: Random = { below: (bound) => randomInt(bound) };

export function randomText(random: Random, length: number, alphabet = 'abcdefghijklmnopqrstuvwxyz0123456789'): string {
  return Array.from({ length }, () => alphabet[random.below(alphabet.length)]).join('');
}
