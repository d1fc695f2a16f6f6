// The room that disruption must leave alone, though no pod is in it.
import { remembered } from '../../../base/memo.ts';
import { vmNameOf } from '../../claims/names.ts';
import { addAmounts, totalCount } from '../../model/resources.ts';
import { plan } from '../../planner/plan.ts';
import type { Plan, PlanInput } from '../../planner/types.ts';
import { withPlacements } from '../existing-nodes.ts';
import { placeBuffers, yieldingNodes } from './buffers.ts';
import { gangDemands, isBooked } from './gang-demand.ts';
import { type BatchFacts, openPlaces } from './plan-all.ts';

export interface KeptRoom {
  /** Where waiting pods are about to land, and the nodes that wait for the rest of their gang. */
  promised: Plan['placements'];
  /** Where the buffers' placeholders lie. They may be moved, for nothing. */
  spare: Plan['placements'];
}

const known = new WeakMap<PlanInput, KeptRoom>();

export function keptRoom(facts: BatchFacts): KeptRoom {
  const { view, demand, active, planInput } = facts;
  return remembered(known, planInput, () => {
    const gangs = gangDemands(view, demand, active);
    // A gang that cannot have all its nodes keeps none.
    const underWay = gangs.filter(({ gang, own, coveredBy }) => isBooked(gang) || own.length + coveredBy.length > 0);
    const waiting = underWay.reduce((sum, { unmet }) => addAmounts(sum, unmet), planInput.demand);
    const placements = totalCount(waiting) > 0 ? plan({ ...planInput, demand: waiting, pools: [] }).placements : {};
    const assembling = gangs.flatMap(({ gang, own }) => (isBooked(gang) ? [] : own));
    const promised = {
      ...Object.fromEntries(assembling.map((claim) => [vmNameOf(claim) ?? claim.name, {}])),
      ...placements,
    };
    if (!view.buffers?.length) return { promised, spare: {} };
    const after = { ...planInput, nodes: withPlacements(planInput.nodes, placements) };
    const bufferFacts = { buffers: view.buffers, open: openPlaces(facts), yielding: yieldingNodes(planInput, gangs) };
    return { promised, spare: placeBuffers(after, bufferFacts).placements };
  });
}
