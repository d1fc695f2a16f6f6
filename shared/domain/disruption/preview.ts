// Where consolidation would take a cluster if no budget or waiting time held it back.
import { DAY } from '../../base/time.ts';
import { withPlacements } from '../demand/existing-nodes.ts';
import type { ClusterView } from '../model/cluster-view.ts';
import { addAmounts, type Resources } from '../model/resources.ts';
import type { ExistingNode, PlanInput, PlannedNode } from '../planner/types.ts';
import { isBlock } from './block.ts';
import {
  bestOf,
  type Candidate,
  type Consolidation,
  type ConsolidationSettings,
  candidateOf,
  hopelessBlock,
  keepersFirst,
  TRIALS_TO_COMPARE,
  trialsOf,
  tryConsolidating,
} from './consolidate.ts';
import { boughtNode, Simulator } from './simulate.ts';

/** In the simulator's units: about ten decisions of `disrupt-nodes`. */
const MOST_WORK = 400_000;

/** A preview has no history, so it shows what is saved once the cluster has stayed as it is for this long. */
const ASSUMED_AGE = DAY;

/** A node that may go. */
export interface Movable extends Pick<Candidate, 'pool' | 'price' | 'extras' | 'instanceType' | 'isSpot'> {
  capacity: Resources;
}

export interface Preview {
  removed: string[];
  added: PlannedNode[];
  /** USD per hour. */
  saving: number;
  /** `touched` holds the nodes that a move empties or fills, as they were before it. */
  moves: { touched: ExistingNode[]; saving: number }[];
  /** The cluster after those moves. */
  end: PlanInput;
  /** The nodes that would save something, but too little for their evictions. */
  notWorthMoving: Set<string>;
  /** False when the search stopped at its bound, so that there may be more to save. */
  isComplete: boolean;
}

function applied(input: PlanInput, { sources, plan }: Consolidation, movable: ReadonlyMap<string, Movable>): PlanInput {
  const change = new Map<string, Resources>();
  const charge = (pool: string, capacity: Resources, times: number): void => {
    change.set(pool, addAmounts(change.get(pool) ?? {}, { ...capacity, nodes: 1 }, times));
  };
  for (const { name, pool } of sources) charge(pool, movable.get(name)?.capacity ?? {}, 1);
  const bought = plan.nodes.flatMap((planned, at): ExistingNode[] => {
    const node = boughtNode(planned, `${sources[0]?.name}/${at}`, input.pools);
    if (node) charge(planned.pool, node.capacity, -1);
    return node ? [node] : [];
  });
  const staying = input.nodes.filter((node) => !sources.some(({ name }) => name === node.name));
  const pools = input.pools.map((pool) => {
    const limits = Object.entries(pool.remaining).map(([key, left]) => [
      key,
      left + (change.get(pool.name)?.[key] ?? 0),
    ]);
    return { ...pool, remaining: Object.fromEntries(limits) };
  });
  const prepaid = input.prepaid?.without(sources.map(({ name }) => name)).with(plan.nodes.map(({ choice }) => choice));
  return { ...input, pools, prepaid, nodes: [...withPlacements(staying, plan.placements), ...bought] };
}

/** `movable` is by node name. The other nodes of `start` stay, and may take pods. */
export function previewConsolidation(
  start: PlanInput,
  movable: ReadonlyMap<string, Movable>,
  settings: ConsolidationSettings,
  now: number,
  mostWork = MOST_WORK,
  view?: ClusterView,
): Preview {
  const preview: Preview = {
    removed: [],
    added: [],
    saving: 0,
    moves: [],
    end: start,
    notWorthMoving: new Set(),
    isComplete: false,
  };
  for (let work = 0; work < mostWork; ) {
    const input = preview.end;
    const { nodes, shapes } = input;
    const candidates = nodes.flatMap((node) => {
      const facts = movable.get(node.name);
      const pods = Object.fromEntries(Object.entries(node.pods).filter(([id]) => shapes[id]?.role === 'workload'));
      return facts ? candidateOf(node, { ...facts, pods, idleFor: ASSUMED_AGE, calmFor: ASSUMED_AGE }, shapes) : [];
    });
    const simulator = new Simulator({ ...input, nodes: keepersFirst(nodes, candidates) }, view);
    const found: Consolidation[] = [];
    preview.notWorthMoving.clear();
    for (const [tried, sources] of trialsOf(candidates, () => Infinity).entries()) {
      if (found.length > 0 && tried >= TRIALS_TO_COMPARE) break;
      if (found.length === 0 && work + simulator.work >= mostWork) return preview;
      const outcome =
        (sources.length > 1 ? hopelessBlock(sources, simulator, settings, now) : undefined) ??
        tryConsolidating(sources, simulator, settings, now);
      if (!isBlock(outcome)) found.push(outcome);
      else if (outcome.code === 'NotWorthEvictions' && sources.length === 1)
        for (const { name } of sources) preview.notWorthMoving.add(name);
    }
    const best = bestOf(found, settings);
    if (!best) return { ...preview, isComplete: true };
    preview.removed.push(...best.sources.map(({ name }) => name));
    preview.added.push(...best.plan.nodes);
    preview.saving += best.saving;
    const names = new Set([...best.sources.map(({ name }) => name), ...Object.keys(best.plan.placements)]);
    preview.moves.push({ touched: nodes.filter(({ name }) => names.has(name)), saving: best.saving });
    preview.end = applied(input, best, movable);
    work += simulator.work + nodes.length;
  }
  return preview;
}
