// What could be done with the fleet as it stands: who may go, where their pods may land, and what each trial gives.

import { Label } from '../../api/labels.ts';
import { remembered } from '../../base/memo.ts';
import { NEVER } from '../../base/time.ts';
import { describeChoice } from '../claims/claim.ts';
import { whyClosed } from '../demand/growable-pools.ts';
import { ordersFor } from '../demand/orders.ts';
import type { PodShape } from '../model/pod-shape.ts';
import { amountsBeyond, type ShapeCounts, totalCount } from '../model/resources.ts';
import { plan } from '../planner/plan.ts';
import type { ExistingNode, Plan } from '../planner/types.ts';
import {
  blocksOf,
  consolidationReason,
  isForced,
  nodesInMoves,
  policyBlock,
  quietAt,
  rolloutBlock,
  suddenLossBlock,
} from './blocks.ts';
import {
  type Candidate,
  type Consolidation,
  candidateOf,
  disruptionOf,
  dollars,
  keepersFirst,
  tryConsolidating,
} from './consolidate.ts';
import { type Fleet, isLeaving, type ManagedNode } from './fleet.ts';
import { type Proposal, type Reason, sourceNames } from './move.ts';
import { podsOf, Simulator, type Source, withPlacements } from './simulate.ts';
import { inStages } from './stages.ts';

/** Under `Balanced`, the share of the pool's cost that is saved must be this times the share of it that is disrupted. */
const BALANCE = 0.5;
const NO_PLAN: Plan = { nodes: [], placements: {}, unplaced: [], costPerHour: 0 };
/** Makes the planner buy a node for a pool with `replicas`, even when there is no pod to move. */
const SEAT: PodShape = {
  id: 'seat',
  namespace: '',
  workload: 'a replica',
  role: 'workload',
  labels: {},
  requests: {},
  priority: 0,
  tolerations: [{ operator: 'Exists' }],
};

export function sourceOf({ node, pods, poolName }: ManagedNode): Source & { pool: string } {
  return { name: node.name, pods, pool: poolName };
}

function listed(names: readonly string[]): string {
  return names.length > 3 ? `${names.slice(0, 3).join(', ')} and ${names.length - 3} more` : names.join(', ');
}

export class DisruptionPlanner {
  readonly fleet: Fleet;
  /** Where waiting pods are about to land. They come before any move. */
  readonly #promised: Plan['placements'];
  /** The pods of nodes that are on their way out. */
  readonly #going: ShapeCounts;
  readonly #simulators = new Map<string, Simulator>();
  readonly #candidates = new Map<ManagedNode, Candidate>();
  readonly #leastRates = new Map<string, number>();

  constructor(fleet: Fleet) {
    this.fleet = fleet;
    const { planInput, state } = fleet.facts;
    const moving = new Set(state.moves.flatMap(sourceNames));
    const going = [...fleet.members.values()].filter((member) => isLeaving(member) || moving.has(member.node.name));
    this.#going = podsOf(going.map(sourceOf));
    this.#promised = totalCount(planInput.demand) > 0 ? plan({ ...planInput, pools: [] }).placements : {};
  }

  get work(): number {
    return [...this.#simulators.values()].reduce((sum, { work }) => sum + work, 0);
  }

  blocks(member: ManagedNode, reason: Reason): string[] {
    const blocks = blocksOf(member, reason, this.fleet);
    return Object.hasOwn(this.#promised, member.node.name) ? [...blocks, 'waiting pods are about to use it'] : blocks;
  }

  candidate(member: ManagedNode): Candidate {
    return remembered(this.#candidates, member, () => {
      const { node, claim, poolName: pool, pods, price = 0 } = member;
      const facts = { pool, pods, price, isSpot: claim.choice.capacityType === 'spot' };
      return { ...candidateOf(node, facts, this.fleet.facts.view.shapes), leastRate: this.#leastRate(member) };
    });
  }

  removeEmpty(members: readonly ManagedNode[]): Proposal {
    return this.#propose('Empty', members, NO_PLAN, 'no pod needs it');
  }

  consolidate(sources: readonly Candidate[]): Consolidation | string {
    const { view, planning } = this.fleet.facts;
    const outcome =
      suddenLossBlock(podsOf(sources), this.#going, view) ??
      tryConsolidating(sources, this.#simulator('Underutilized'), planning);
    return typeof outcome === 'string' ? outcome : (this.#pauseBlock(outcome.plan) ?? outcome);
  }

  proposeConsolidation({ sources, plan: planned, saving }: Consolidation): Proposal {
    const members = sources.flatMap(({ name }) => this.fleet.members.get(name) ?? []);
    const whole = this.#propose('Underutilized', members, planned, `this saves ${dollars(saving)} an hour`);
    return inStages(whole, (pool) => this.fleet.allowance(pool, 'Underutilized'));
  }

  /** The move that replaces outdated nodes of one pool, or a clause on why there is none. */
  renew(members: readonly [ManagedNode, ...ManagedNode[]]): Proposal | string {
    const [{ outdated, pool, claim, poolName }] = members;
    const { reason = 'Drifted', why = '' } = outdated ?? {};
    const guarded = members.filter((member) => !isForced(member, reason)).map(sourceOf);
    const loss = suddenLossBlock(podsOf(guarded), this.#going, this.fleet.facts.view);
    if (loss) return loss;
    // Whoever wrote a NodeClaim writes the next one.
    if (claim.cause === 'direct') return this.#propose(reason, members, NO_PLAN, why);
    const sources = members.map(sourceOf);
    const planned =
      pool?.spec.replicas === undefined
        ? this.#simulator('Drifted').without(sources)
        : this.#planReplica(sources, poolName);
    const [stuck] = planned.unplaced;
    if (!stuck) return this.#pauseBlock(planned) ?? this.#propose(reason, members, planned, why);
    return `no replacement can be had: ${[stuck.reason, ...whyClosed(this.fleet.facts.growable)].join(' ')}`;
  }

  #pauseBlock({ nodes }: Plan): string | undefined {
    const isHeld = this.fleet.facts.launchesPaused && nodes.length > 0;
    return isHeld ? 'it needs a replacement, and launches are paused' : undefined;
  }

  #planReplica(sources: readonly Source[], poolName: string): Plan {
    const { growable, planInput } = this.fleet.facts;
    const pools = growable.fixedPools
      .filter(({ name }) => name === poolName)
      .map((pool) => ({ ...pool, remaining: { nodes: Math.min(1, pool.remaining.nodes ?? 1) } }));
    const seat = { [SEAT.id]: 1 };
    const planned = this.#simulator('replica').without(sources, {
      pools,
      shapes: { ...planInput.shapes, [SEAT.id]: SEAT },
      demand: { ...podsOf(sources), ...seat },
    });
    return { ...planned, nodes: planned.nodes.map((node) => ({ ...node, pods: amountsBeyond(node.pods, seat) })) };
  }

  #leastRate({ pool, poolName }: ManagedNode): number {
    if (pool?.spec.disruption.consolidationPolicy !== 'Balanced') return 0;
    return remembered(this.#leastRates, poolName, () => {
      const members = this.fleet.pools.get(poolName) ?? [];
      const cost = members.reduce((sum, { price = 0 }) => sum + price, 0);
      const disruption = members.reduce((sum, { pods }) => sum + disruptionOf(pods, this.fleet.facts.view.shapes), 0);
      return (BALANCE * cost) / disruption;
    });
  }

  #simulator(purpose: 'Underutilized' | 'Drifted' | 'replica'): Simulator {
    return remembered(this.#simulators, purpose, () => {
      const { planInput } = this.fleet.facts;
      const nodes = withPlacements(planInput.nodes, this.#promised).map((node) =>
        purpose !== 'replica' && this.#takesPods(node, purpose) ? node : { ...node, closed: true },
      );
      const movable = [...this.fleet.members.values()].filter((member) => !policyBlock(member, 'Underutilized'));
      const candidates = movable.map((member) => this.candidate(member));
      return new Simulator({ ...planInput, nodes: keepersFirst(nodes, candidates) });
    });
  }

  #takesPods({ name, labels, pods }: ExistingNode, reason: Reason): boolean {
    const { view, demand, now } = this.fleet.facts;
    if (nodesInMoves(this.fleet).has(name) || rolloutBlock(pods, view)) return false;
    const member = this.fleet.members.get(name);
    if (!member) return labels[Label.claim] === undefined;
    if (demand.covered.has(member.claim.name)) return false;
    if (reason === 'Drifted') return !member.outdated;
    // Filling an empty node would save nothing, since it is about to go.
    if (consolidationReason(member) === 'Empty' && !policyBlock(member, 'Empty')) return false;
    return quietAt(member) <= now || quietAt(member) === NEVER;
  }

  #propose(reason: Reason, members: readonly ManagedNode[], planned: Plan, why: string): Proposal {
    const { view, classes } = this.fleet.facts;
    const replaces = members.map(({ node }) => node.name);
    const pods = podsOf(members.map(sourceOf));
    const bought = listed(planned.nodes.map(({ choice }) => describeChoice(choice)));
    const action = bought ? `replace ${listed(replaces)} with ${bought}` : `remove ${listed(replaces)}`;
    return {
      reason,
      message: `${action}${totalCount(pods) > 0 ? `, moving ${totalCount(pods)} pods` : ''} (${why})`,
      sources: members.map(({ node, claim, poolName: pool, price = 0 }) => ({
        node: node.name,
        claim: claim.name,
        pool,
        price,
      })),
      shapes: Object.keys(pods),
      orders: ordersFor(planned.nodes, 'replacement', view, classes).map((order) => ({ ...order, replaces })),
      placements: planned.placements,
      saving: members.reduce((sum, { price = 0 }) => sum + price, 0) - planned.costPerHour,
    };
  }
}
