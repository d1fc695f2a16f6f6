import { createHash } from 'node:crypto';
import type { Random } from '../shared/base/random.ts';

export interface SeededRandom extends Random {
  /** From 0 up to, but not including, 1. */
  fraction(): number;
  /** A sequence of its own, which no draw from another disturbs. The same name gives the same stream. */
  stream(name: string): SeededRandom;
}

export function seededRandom(seed: number | string): SeededRandom {
  return randomAt([String(seed)]);
}

/** The sfc32 generator, started from a hash of the seed and the stream's names. */
function randomAt(path: string[]): SeededRandom {
  const state = createHash('sha256').update(JSON.stringify(path)).digest();
  let [a, b, c, counter] = [state.readInt32LE(0), state.readInt32LE(4), state.readInt32LE(8), state.readInt32LE(12)];
  const streams = new Map<string, SeededRandom>();

  function fraction(): number {
    const result = (a + b + counter) | 0;
    counter = (counter + 1) | 0;
    a = b ^ (b >>> 9);
    b = (c + (c << 3)) | 0;
    c = (((c << 21) | (c >>> 11)) + result) | 0;
    return (result >>> 0) / 2 ** 32;
  }

  function stream(name: string): SeededRandom {
    const found = streams.get(name) ?? randomAt([...path, name]);
    streams.set(name, found);
    return found;
  }

  return { fraction, stream, below: (bound) => Math.floor(fraction() * bound) };
}
