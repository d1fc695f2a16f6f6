import { bytesOf, KIB } from '../../base/size.ts';
import type { ClusterView } from '../model/cluster-view.ts';
import type { Move, Moves } from './move.ts';

/** All moves share one Cosmos item, which holds 2 MB. */
const MOST_BYTES = 1536 * KIB;

/** Why there is no room to store one more move. Undefined when there is. */
export function whyTooLarge(move: Move, state: Moves, { shapes }: ClusterView): string | undefined {
  const moves = [...state.moves, move];
  // A move may yet note the replicas of each of its workloads.
  const toCome = moves.map((each) =>
    each.replicas ? [] : [...new Set(each.shapes.map((id) => shapes[id]?.workload))],
  );
  if (bytesOf([{ ...state, moves }, toCome]) <= MOST_BYTES) return undefined;
  const [own, all] = [Math.ceil(bytesOf(move) / KIB), MOST_BYTES / KIB];
  return `its next change takes ${own} KiB to store, with its spec.template for each new node, and all changes share ${all}`;
}
