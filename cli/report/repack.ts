// For clusters that are too large to follow move by move.

import { Label } from '../../shared/api/labels.ts';
import { DAY } from '../../shared/base/time.ts';
import { successorsOf } from '../../shared/domain/demand/existing-nodes.ts';
import type { ConsolidationSettings } from '../../shared/domain/disruption/consolidate.ts';
import { billFor, billOf, leastSaving } from '../../shared/domain/disruption/consolidate.ts';
import type { Movable } from '../../shared/domain/disruption/preview.ts';
import { costOfMoving, waitUntilWorth } from '../../shared/domain/disruption/worth.ts';
import { idleShare, requestsOf } from '../../shared/domain/model/resources.ts';
import { nodeValueMeets } from '../../shared/domain/model/rules.ts';
import { plan } from '../../shared/domain/planner/plan.ts';
import type { PlanInput } from '../../shared/domain/planner/types.ts';
import { sumOf } from '../cost/invoice.ts';

/** An estimate needs no close packing. */
const EFFORT = 0.02;

interface Source extends Movable {
  name: string;
  pods: [id: string, count: number][];
}

function wastefulNodes(
  { nodes, shapes }: PlanInput,
  movable: ReadonlyMap<string, Movable>,
  evictionPrice: number,
): Source[] {
  return nodes.flatMap(({ name, pods: all, allocatable }) => {
    const facts = movable.get(name);
    if (!facts) return [];
    const pods = Object.entries(all).filter(([id]) => shapes[id]?.role === 'workload');
    const waste = facts.price * idleShare(requestsOf(all, shapes), allocatable);
    const cost = costOfMoving(
      { evictions: sumOf(pods, ([, count]) => count), launches: 1, newCost: facts.price - waste },
      evictionPrice,
    );
    return waitUntilWorth(waste, cost, { idleFor: DAY, calmFor: DAY }) === 0 ? { name, pods, ...facts } : [];
  });
}

/** Whether a repack could buy spot nodes. */
export function offersSpot({ pools }: PlanInput): boolean {
  return pools.some(
    ({ requirements, instanceTypes }) =>
      requirements.every((rule) => rule.key !== Label.capacityType || nodeValueMeets(rule, 'spot')) &&
      instanceTypes.some(({ offerings }) => offerings.some((each) => each.capacityType === 'spot' && !each.unpriced)),
  );
}

/** An estimate of the saving per hour: every node whose idle room is worth its evictions is replaced, all at once. */
export function savingOfRepack(
  input: PlanInput,
  movable: ReadonlyMap<string, Movable>,
  settings: ConsolidationSettings,
): number {
  let sources = wastefulNodes(input, movable, settings.evictionPrice);
  const pools = input.pools.map((pool) => ({ ...pool, remaining: {} }));
  // The second try leaves out the nodes whose pods found no place in the first.
  for (let tries = 0; tries < 2 && sources.length > 0; tries++) {
    const pods: Record<string, number> = {};
    for (const source of sources) for (const [id, count] of source.pods) pods[id] = (pods[id] ?? 0) + count;
    const result = plan({
      ...input,
      demand: successorsOf(pods, input.shapes),
      nodes: [],
      pools,
      headroom: {},
      prepaid: input.prepaid?.without(sources.map(({ name }) => name)),
      settings: { ...input.settings, effort: EFFORT },
      purpose: 'move',
    });
    if (result.unplaced.length === 0) {
      const cost = billFor(sources, input.prepaid);
      const saving = cost - billOf(result);
      return saving >= leastSaving(cost, false, settings) ? saving : 0;
    }
    const stuck = new Set(result.unplaced.map(({ shape }) => shape));
    sources = sources.filter((source) => !source.pods.some(([id]) => stuck.has(id)));
  }
  return 0;
}
