import { hasTaint } from '../../shared/api/core/node.ts';
import { Label, TaintKey } from '../../shared/api/labels.ts';
import { isEnding, isStarting } from '../../shared/domain/claims/claim.ts';
import { vmNameOf } from '../../shared/domain/claims/names.ts';
import { sourceNames } from '../../shared/domain/disruption/move.ts';
import { hasReleasedPod } from '../../shared/domain/disruption/pod-blocks.ts';
import type { NodeView } from '../../shared/domain/model/cluster-view.ts';
import { Claims } from '../../shared/state/claims.ts';
import type { StateAccess } from '../../shared/state/collection.ts';
import { Cuts } from '../../shared/state/cuts.ts';
import { readMoves } from '../../shared/state/moves.ts';

const PASSING_TAINTS = [TaintKey.gate, TaintKey.disrupted, TaintKey.outdated];

function hasMark(node: NodeView): boolean {
  return PASSING_TAINTS.some((key) => hasTaint(node, key)) || node.labels[Label.windingDown] !== undefined;
}

/** The nodes that are half made, half moved or half gone. After a pause, the functions finish with each. */
export async function nodesUnderWay(access: StateAccess): Promise<string[]> {
  // The moves come first, since the last step of one begins to remove its replacements.
  const { moves } = await readMoves(access);
  const claims = await new Claims(access).listLive();
  const view = await new Cuts(access).latest();
  const busy = claims.filter((claim) => isEnding(claim) || (isStarting(claim) && claim.phase !== 'planned'));
  const ours = new Set(claims.map(vmNameOf));
  const marked = view?.nodes.filter((node) => ours.has(node.name) && (hasMark(node) || hasReleasedPod(node, view)));
  const names = [...busy.map((claim) => vmNameOf(claim) ?? claim.name), ...(marked ?? []).map(({ name }) => name)];
  return [...new Set([...moves.flatMap(sourceNames), ...names])];
}
