// The whole of a plan: gangs and other pods by priority, and buffers last.
import { Label } from '../../../api/labels.ts';
import type { Claim } from '../../claims/claim.ts';
import type { ClusterView } from '../../model/cluster-view.ts';
import { type ShapeCounts, totalCount } from '../../model/resources.ts';
import { nodeLabelOf } from '../../model/rules.ts';
import type { Plan, PlanInput } from '../../planner/types.ts';
import type { Demand } from '../demand.ts';
import { type BufferPlan, planBuffers, yieldingNodes } from './buffers.ts';
import { type GangDemand, gangDemands, isBooked } from './gang-demand.ts';
import { type GangRecords, recordKey } from './gang-records.ts';
import { GANGS_PER_ROUND, queuedGangs } from './gang-turns.ts';
import { type GangOutcome, planGang, without } from './plan-gang.ts';
import { inputAfter, joined, NO_PLAN } from './stages.ts';

export interface BatchFacts {
  view: ClusterView;
  demand: Pick<Demand, 'unmet' | 'covered' | 'openNodes'>;
  active: readonly Claim[];
  /** Its demand holds no gang's pods. */
  planInput: PlanInput;
}

export interface WholePlan {
  /** For pods and gangs. */
  plan: Plan;
  /** The part of it that is for pods in no gang. */
  forPods: Plan;
  gangs: GangOutcome[];
  /** Made on what `plan` leaves. */
  buffers: BufferPlan;
  /** The nodes and claims that take pods now, by name. */
  open: ReadonlySet<string>;
}

/** A node that has not opened goes by its claim's name, which is no Node's. */
export function openPlaces({ view, demand }: BatchFacts): Set<string> {
  return new Set([...view.nodes.map(({ name }) => name), ...demand.openNodes.keys()]);
}

export function planAll(
  facts: BatchFacts & { parked?: { has(claim: string): boolean }; now: number },
  records: GangRecords,
  planPods: (input: PlanInput) => Plan,
  mostGangs = GANGS_PER_ROUND,
): WholePlan {
  const { view, demand, active, planInput: base, now } = facts;
  const { shapes, buffers = [] } = view;
  const open = openPlaces(facts);
  const zones = new Map([
    ...view.nodes.map(({ name, labels }) => [name, nodeLabelOf(labels, Label.zone)] as const),
    ...active.map(({ name, choice }) => [name, choice.zone] as const),
  ]);
  const priorityOf = (pods: ShapeCounts): number =>
    Object.keys(pods).reduce((most, id) => Math.max(most, shapes[id]?.priority ?? 0), -Number.MAX_SAFE_INTEGER);
  // One that holds room already is finished before another is begun.
  const rankOf = ({ gang, own }: GangDemand): number =>
    isBooked(gang) || own.length > 0 ? Number.MAX_SAFE_INTEGER : priorityOf(gang.pods);
  const demands = gangDemands(view, demand, active).sort((a, b) => rankOf(b) - rankOf(a));

  let plan = NO_PLAN;
  let left: PlanInput | undefined = base;
  const input = (): PlanInput => {
    left ??= inputAfter(base, plan);
    return left;
  };
  const add = (next: Plan): void => {
    plan = plan === NO_PLAN ? next : joined(plan, next, shapes);
    if (next.nodes.length + Object.keys(next.placements).length > 0) left = undefined;
  };
  const gangs: GangOutcome[] = [];
  const inLine = demands
    .filter(({ gang, unmet, own }) => !gang.problem && totalCount(unmet) > 0 && own.length === 0)
    .map(({ gang }) => gang);
  const queued = queuedGangs(inLine, records, mostGangs);
  const serve = (each: GangDemand): void => {
    if (queued.has(each.gang)) {
      gangs.push(without(each, 'queued', 'it waits for its turn among many'));
    } else {
      gangs.push(planGang(each, input(), { open, zones, now, record: records[recordKey(each.gang)] }));
    }
    add(gangs.at(-1)?.plan ?? NO_PLAN);
  };

  const podsPriority = priorityOf(base.demand);
  for (const each of demands) if (rankOf(each) >= podsPriority) serve(each);
  const forPods = planPods(input());
  add(forPods);
  for (const each of demands) if (rankOf(each) < podsPriority) serve(each);

  if (buffers.length === 0) return { plan, forPods, gangs, buffers: { plan: NO_PLAN, limited: new Set() }, open };
  const yielding = plan.unplaced.length > 0 ? yieldingNodes(base, demands) : new Set<string>();
  // Another launch in the pool of a parked claim would most likely end as one more dead letter.
  const pools = input().pools.filter(
    (pool) => !active.some((claim) => claim.pool === pool.name && facts.parked?.has(claim.name)),
  );
  return { plan, forPods, gangs, buffers: planBuffers({ ...input(), pools }, { buffers, open, yielding }), open };
}
