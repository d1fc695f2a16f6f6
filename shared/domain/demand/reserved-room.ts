// A move's pods run until they are evicted, so they are never demand: if their room is lost, the move ends and nothing
// is bought. They only keep the room that is reserved for them.
import { remembered } from '../../base/memo.ts';
import { type Claim, isEnding } from '../claims/claim.ts';
import { vmNameOf } from '../claims/names.ts';
import type { ClusterView, NodeView } from '../model/cluster-view.ts';
import { addAmounts, amountsBeyond, type ShapeCounts } from '../model/resources.ts';
import { movablePods, successorsOf } from './existing-nodes.ts';

/** By claim name, the reserved pods that still run on one of `staying`. The rest of a reservation is for waiting pods. */
export function podsYetToMove(
  active: readonly Claim[],
  staying: ReadonlyMap<string, NodeView>,
  shapes: ClusterView['shapes'],
): Map<string, ShapeCounts> {
  const leftByMove = new Map<string, ShapeCounts>();
  const byClaim = new Map<string, ShapeCounts>();
  for (const claim of active) {
    if (!claim.reservation || isEnding(claim)) continue;
    const { moveId, sources, pods } = claim.reservation;
    const left = remembered(leftByMove, moveId, () =>
      sources
        .flatMap((name) => staying.get(name) ?? [])
        .reduce((sum, node) => addAmounts(sum, successorsOf(movablePods(node, shapes), shapes)), {}),
    );
    const outstanding = amountsBeyond(pods, staying.get(vmNameOf(claim) ?? '')?.pods ?? {});
    const kept = amountsBeyond(outstanding, amountsBeyond(outstanding, left));
    byClaim.set(claim.name, kept);
    leftByMove.set(moveId, amountsBeyond(left, kept));
  }
  return byClaim;
}
