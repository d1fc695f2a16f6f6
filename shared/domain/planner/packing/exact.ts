import { addTo, fits, zeroVector } from '../vector.ts';
import type { Item } from './items.ts';
import type { Batch, BinType, Problem } from './problem.ts';

/** The most pairs of a set of pods and a subset of it that are tried. Ten different pods make 59,049. */
const MAX_SPLITS = 60_000;

export function isTiny({ items }: Problem): boolean {
  return items.reduce((splits, { count }) => (splits * (count + 1) * (count + 2)) / 2, 1) <= MAX_SPLITS;
}

function obeysCaps(items: readonly Item[], counts: readonly number[]): boolean {
  const held = (group: number): number =>
    items.reduce(
      (sum, { adds }, at) => sum + (adds.find(([id]) => id === group)?.[1] ?? 0) * (counts[at] as number),
      0,
    );
  return items.every(({ caps }, at) => counts[at] === 0 || caps.every(([group, most]) => held(group) <= most));
}

/** A subset of the pods. Its number has the counts as digits, so that the number of a difference is a difference. */
interface Subset {
  counts: number[];
  load: number[];
  /** The cheapest bin type that holds it all, or the number of bin types if none does. */
  binType: number;
}

function subsetsOf({ items, binTypes }: Problem): Subset[] {
  const subsets = [{ counts: items.map(() => 0), load: zeroVector((items[0] as Item).size.length), binType: 0 }];
  items.forEach(({ size, count }, item) => {
    for (let smaller = 0, end = subsets.length * count; smaller < end; smaller++) {
      const before = subsets[smaller] as Subset;
      const counts = before.counts.with(item, (before.counts[item] as number) + 1);
      const load = addTo(before.load.slice(), size);
      const holds = ({ room, takes }: BinType): boolean =>
        fits(load, room) && counts.every((n, at) => n === 0 || takes[at]);
      let binType = before.binType < binTypes.length && obeysCaps(items, counts) ? before.binType : binTypes.length;
      while (binType < binTypes.length && !holds(binTypes[binType] as BinType)) binType++;
      subsets.push({ counts, load, binType });
    }
  });
  return subsets;
}

/** The cheapest packing of a few pods, by dynamic programming over their subsets. Of equals, the fewest nodes. */
export function packExactly(problem: Problem): Batch[] {
  const subsets = subsetsOf(problem);
  const alone = subsets.map(({ binType }) => (problem.binTypes[binType]?.cost ?? Number.POSITIVE_INFINITY) + 1e-9);
  const least = subsets.map((_, at) => (at === 0 ? 0 : Number.POSITIVE_INFINITY));
  const firstNode = subsets.map(() => 0);
  subsets.forEach(({ counts }, whole) => {
    const split = (item: number, stride: number, part: number): void => {
      if (item < counts.length) {
        const next = stride * ((problem.items[item] as Item).count + 1);
        for (let n = 0; n <= (counts[item] as number); n++) split(item + 1, next, part + n * stride);
      } else if (part > 0 && (alone[part] as number) + (least[whole - part] as number) < (least[whole] as number)) {
        least[whole] = (alone[part] as number) + (least[whole - part] as number);
        firstNode[whole] = part;
      }
    };
    split(0, 1, 0);
  });
  const batches: Batch[] = [];
  for (let rest = subsets.length - 1; rest > 0; rest -= firstNode[rest] as number) {
    const { counts, binType } = subsets[firstNode[rest] as number] as Subset;
    const items = [...counts.keys()].filter((item) => counts[item] !== 0);
    batches.push({
      pattern: { binType: problem.binTypes[binType] as BinType, items, counts: counts.filter((n) => n > 0) },
      times: 1,
    });
  }
  return batches;
}
