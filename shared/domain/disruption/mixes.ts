// In a small pool one missed merge is a large share of the bill, and the nodes that merge well need not rank together.
import { stableHash } from '../../base/hash.ts';
import type { ShapeCounts } from '../model/resources.ts';

const SMALL_POOL = 12;
const MOST_NODES_IN_MIX = 4;
const MOST_MIXES = 150;

interface Priced {
  price: number;
  pods: ShapeCounts;
}

/** The sets of a few nodes of a small pool, smallest first. Nodes with the same price and pods stand for each other. */
export function mixesOf<T extends Priced>(pool: readonly T[], allowance: number): T[][] {
  if (pool.length > SMALL_POOL) return [];
  const kinds = new Map(pool.map((node) => [node, stableHash([node.price, node.pods])]));
  const mixes = new Map<string, T[]>([['', []]]);
  // A Map's iterator also visits what is added on the way.
  for (const mix of mixes.values()) {
    if (mix.length >= Math.min(MOST_NODES_IN_MIX, allowance) || mixes.size > MOST_MIXES) break;
    for (const node of pool.filter((each) => !mix.includes(each))) {
      const larger = [...mix, node];
      const key = String(larger.map((each) => kinds.get(each)).sort());
      if (!mixes.has(key)) mixes.set(key, larger);
    }
  }
  return [...mixes.values()].slice(1, MOST_MIXES + 1);
}
