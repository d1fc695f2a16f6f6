// What could be done with the fleet as it stands: who may go, where their pods may land, and what each trial gives.

import { Label } from '../../api/labels.ts';
import { remembered } from '../../base/memo.ts';
import { NEVER } from '../../base/time.ts';
import { type Claim, describeChoice, isStarting } from '../claims/claim.ts';
import { NO_PLAN } from '../demand/batch/stages.ts';
import { successorsOf, withPlacements } from '../demand/existing-nodes.ts';
import { type GrowablePools, whyClosed } from '../demand/growable-pools.ts';
import { ordersFor } from '../demand/orders.ts';
import type { PodShape } from '../model/pod-shape.ts';
import { amountsBeyond, type ShapeCounts, totalCount } from '../model/resources.ts';
import type { ExistingNode, Plan } from '../planner/types.ts';
import { planRescue } from './at-limit.ts';
import { type Block, block, isBlock } from './block.ts';
import { blocksOf, deadlineOf, isForced, policyBlock, quietAt } from './blocks.ts';
import { type Confinement, describeConfinement } from './confinement.ts';
import {
  billFor,
  billOf,
  type Candidate,
  type Consolidation,
  candidateOf,
  disruptionOf,
  dollars,
  hopelessBlock,
  keepersFirst,
  tryConsolidating,
} from './consolidate.ts';
import { billed, type Fleet, isLeaving, type ManagedNode } from './fleet.ts';
import { type Proposal, type Reason, sourceNames } from './move.ts';
import type { MovePlan } from './plan-confined.ts';
import { budgetsOver, podCountOf, rolloutBlock, suddenLossBlock } from './pod-blocks.ts';
import { podsOf, Simulator, type Source } from './simulate.ts';
import { inStages } from './stages.ts';
import { wasteAgeOf } from './waste-age.ts';

/** Under `Balanced`, the share of the pool's cost that is saved must be this times the share of it that is disrupted. */
const BALANCE = 0.5;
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

/** What could be bought once the claim's node had gone. */
function withRoomOf({ pool, choice }: Claim, growable: GrowablePools): GrowablePools {
  const credited = (pools: GrowablePools['pools']): GrowablePools['pools'] =>
    pools.map((each) => {
      if (each.name !== pool) return each;
      const limits = Object.entries(each.remaining).map(([key, left]) => [
        key,
        left + (choice.charge.capacity[key] ?? 0),
      ]);
      return { ...each, remaining: Object.fromEntries(limits) };
    });
  const headroom = { ...growable.headroom };
  if (headroom.vcpus !== undefined) headroom.vcpus += choice.vcpus;
  if (headroom.hourlyCost !== undefined) headroom.hourlyCost += choice.charge.listPrice;
  return { ...growable, pools: credited(growable.pools), fixedPools: credited(growable.fixedPools), headroom };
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
    const { state } = fleet.facts;
    const moving = new Set(state.moves.flatMap(sourceNames));
    const going = [...fleet.members.values()].filter((member) => isLeaving(member) || moving.has(member.node.name));
    this.#going = podsOf(going.map(sourceOf));
    this.#promised = fleet.keptRoom.promised;
  }

  get work(): number {
    return [...this.#simulators.values()].reduce((sum, { work }) => sum + work, 0);
  }

  blocks(member: ManagedNode, reason: Reason): Block[] {
    const blocks = blocksOf(member, reason, this.fleet);
    if (Object.hasOwn(this.#promised, member.node.name))
      blocks.push(block('PodsExpected', 'waiting pods are about to use it'));
    return blocks;
  }

  candidate(member: ManagedNode): Candidate {
    return remembered(this.#candidates, member, () => {
      const { view } = this.fleet.facts;
      const { node, poolName: pool, pods } = member;
      const facts = { ...billed(member), ...wasteAgeOf(member, this.fleet), pool, pods };
      return candidateOf(node, { ...facts, leastRate: this.#leastRate(member) }, view.shapes);
    });
  }

  removeEmpty(members: readonly ManagedNode[]): Proposal {
    return this.#propose('Empty', members, NO_PLAN, 'no pod needs it');
  }

  consolidate(sources: readonly Candidate[]): Consolidation | Block {
    const { view, planning, now } = this.fleet.facts;
    const outcome =
      suddenLossBlock(podsOf(sources), this.#going, view) ??
      tryConsolidating(sources, this.#simulator('Underutilized'), planning, now);
    return isBlock(outcome) ? outcome : (this.#pauseBlock(outcome.plan) ?? outcome);
  }

  /** As `consolidate`, but a trial that cannot succeed is refused without a plan, and so without its details. */
  screenAndConsolidate(sources: readonly Candidate[]): Consolidation | Block {
    const { planning, now } = this.fleet.facts;
    return hopelessBlock(sources, this.#simulator('Underutilized'), planning, now) ?? this.consolidate(sources);
  }

  proposeConsolidation({ sources, plan: planned, saving }: Consolidation): Proposal {
    const members = sources.flatMap(({ name }) => this.fleet.members.get(name) ?? []);
    const whole = this.#propose('Underutilized', members, planned, `this saves ${dollars(saving)} an hour`);
    return inStages(whole, (pool) => this.fleet.allowance(pool, 'Underutilized'));
  }

  /** The move that replaces outdated nodes of one pool. */
  renew(members: readonly [ManagedNode, ...ManagedNode[]]): Proposal | Block {
    const { view, growable, now } = this.fleet.facts;
    const [first] = members;
    const { reason = 'Drifted', why = '' } = first.outdated ?? {};
    const guarded = members.filter((member) => !isForced(member, now)).map(sourceOf);
    const loss = suddenLossBlock(podsOf(guarded), this.#going, view, { mustGo: true });
    if (loss) return loss;
    const deadline = deadlineOf(first, now);
    // Whoever wrote a NodeClaim writes the next one.
    if (first.claim.cause === 'direct') return { ...this.#propose(reason, members, NO_PLAN, why), deadline };
    const planned = this.#planRenewal(members, growable);
    if (isBlock(planned)) return planned;
    // A buffer that cannot have its room again holds no renewal back.
    const stuck = planned.unplaced.find(({ shape }) => !view.shapes[shape]?.placeholder);
    if (!stuck) return this.#pauseBlock(planned) ?? { ...this.#propose(reason, members, planned, why), deadline };

    const afterwards = members.length === 1 && this.#planRenewal(members, withRoomOf(first.claim, growable));
    if (!afterwards || isBlock(afterwards) || afterwards.unplaced.length > 0) {
      const causes = [stuck.reason, ...whyClosed(growable)].join(' ');
      return block('NoReplacement', `no replacement can be had: ${causes}`);
    }
    const { placements, stranded } = planRescue(first.node, sourceOf(first), this.#simulator('rescue'), view);
    const inPlace = { ...NO_PLAN, placements };
    const proposal = this.#propose(
      reason,
      members,
      inPlace,
      `${why}; its limit leaves no room for a replacement first${stranded ? `, so ${stranded} will be down until then` : ''}`,
    );
    return (
      this.#pauseBlock(afterwards) ??
      this.#atLimitBlock(first, afterwards) ?? { ...proposal, deadline, atLimit: true, saving: 0 }
    );
  }

  /** At its limit a pool gives up one node at a time, and only one whose drain can end without new room. */
  #atLimitBlock({ poolName, claim }: ManagedNode, afterwards: Plan): Block | undefined {
    const { view, claims, state } = this.fleet.facts;
    const isBusy =
      claims.some((other) => other.pool === poolName && (isStarting(other) || other.phase === 'terminating')) ||
      state.moves.some(({ sources }) => sources.some(({ pool }) => pool === poolName));
    if (isBusy) return block('WaitingItsTurn', 'its pool is at its limit, and replaces one node at a time');
    if (claim.template.terminationGracePeriod !== undefined) return undefined;
    const homeless = podsOf(afterwards.nodes.map(({ pods }) => ({ name: '', pods })));
    for (const [id, count] of Object.entries(homeless)) {
      const [budget] = view.shapes[id] ? budgetsOver(view.shapes[id], view) : [];
      if (!budget || count <= budget.disruptionsAllowed) continue;
      const name = `${budget.namespace}/${budget.name}`;
      return block(
        'NoReplacement',
        `its pool's limit leaves no room for a replacement, and PodDisruptionBudget ${name} cannot spare ${count} pods`,
      );
    }
    return undefined;
  }

  #pauseBlock({ nodes }: Plan): Block | undefined {
    const isHeld = this.fleet.facts.launchesPaused && nodes.length > 0;
    return isHeld ? block('Paused', 'it needs a replacement, and launches are paused') : undefined;
  }

  /** A workload whose successors have no place beside its old pods restarts. */
  #planRenewal(
    members: readonly [ManagedNode, ...ManagedNode[]],
    growable: GrowablePools,
    restarting: readonly string[] = [],
  ): Plan | Block {
    const { unmet = [], ...planned } = this.#planReplacements(members, growable, restarting);
    if (unmet.length === 0) return planned;
    const [refusal] = unmet.flatMap((each) => this.#restartBlock(each, members) ?? []);
    return (
      refusal ?? this.#planRenewal(members, growable, [...restarting, ...unmet.map(({ shape }) => shape.workload)])
    );
  }

  /** Why no move would get it to restart, so that a replacement would only stand empty. */
  #restartBlock(unmet: Confinement, members: readonly [ManagedNode, ...ManagedNode[]]): Block | undefined {
    const why = `${unmet.shape.workload} would have to restart: ${describeConfinement(unmet)}`;
    // Fewer nodes at a time may leave it a place.
    if (members.length > 1 && unmet.rule === 'topology spread') return block('NoReplacement', why);
    if (members[0].claim.template.terminationGracePeriod !== undefined) return undefined;
    const { view } = this.fleet.facts;
    const { ready, unready } = podCountOf(unmet.shape.workload, view);
    if (unmet.rule === 'topology spread' && ready === 1 && unready > 0) return block('WorkloadDegraded', why);
    const [budget] = budgetsOver(unmet.shape, view);
    if (!budget || budget.disruptionsAllowed >= unmet.pods) return undefined;
    return block('PodDisruptionBudget', `PodDisruptionBudget ${budget.namespace}/${budget.name} keeps it, as ${why}`);
  }

  #planReplacements(
    members: readonly [ManagedNode, ...ManagedNode[]],
    { pools, fixedPools, headroom }: GrowablePools,
    restarting: readonly string[],
  ): MovePlan {
    const [{ pool, poolName }] = members;
    const sources = members.map(sourceOf);
    if (pool?.spec.replicas === undefined)
      return this.#simulator('Drifted').without(sources, { pools, headroom }, restarting);
    const { shapes } = this.fleet.facts.planInput;
    const seat = { [SEAT.id]: 1 };
    const overrides = {
      pools: fixedPools
        .filter(({ name }) => name === poolName)
        .map((own) => ({ ...own, remaining: { nodes: Math.min(1, own.remaining.nodes ?? 1) } })),
      headroom,
      shapes: { ...shapes, [SEAT.id]: SEAT },
      demand: { ...successorsOf(podsOf(sources), shapes), ...seat },
    };
    const planned = this.#simulator('replica').without(sources, overrides, restarting);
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

  #simulator(purpose: 'Underutilized' | 'Drifted' | 'replica' | 'rescue'): Simulator {
    return remembered(this.#simulators, purpose, () => {
      const { planInput, view } = this.fleet.facts;
      const { spare } = this.fleet.keptRoom;
      const nodes = withPlacements(withPlacements(planInput.nodes, this.#promised), spare).map((node) =>
        purpose !== 'replica' && this.#takesPods(node, purpose) ? node : { ...node, closed: true },
      );
      const movable = [...this.fleet.members.values()].filter((member) => !policyBlock(member, 'Underutilized'));
      const candidates = movable.map((member) => this.candidate(member));
      return new Simulator(
        { ...planInput, prepaid: this.fleet.prepaid, nodes: keepersFirst(nodes, candidates) },
        view,
        spare,
      );
    });
  }

  #takesPods({ name, labels, pods }: ExistingNode, reason: Reason | 'rescue'): boolean {
    const { view, demand, now } = this.fleet.facts;
    if (this.fleet.nodesInMoves.has(name) || rolloutBlock(pods, view)) return false;
    const member = this.fleet.members.get(name);
    if (!member) return labels[Label.claim] === undefined;
    if (demand.covered.has(member.claim.name)) return false;
    if (reason === 'rescue') return true;
    if (reason === 'Drifted') return !member.outdated;
    // A node that is empty, or holds only jobs, goes by itself unless a steady pod is put on it.
    const isPassing = Object.keys(member.pods).every((id) => view.shapes[id]?.finishes);
    if (isPassing && !policyBlock(member, 'Empty')) return false;
    return quietAt(member) <= now || quietAt(member) === NEVER;
  }

  #propose(reason: Reason, members: readonly ManagedNode[], planned: Plan, why: string): Proposal {
    const { view, classes } = this.fleet.facts;
    const names = listed(members.map(({ node }) => node.name));
    const pods = podsOf(members.map(sourceOf));
    const bought = listed(planned.nodes.map(({ choice }) => describeChoice(choice)));
    const moved = totalCount(pods);
    const action = bought ? `replace ${names} with ${bought}` : `remove ${names}`;
    return {
      reason,
      message: `${action}${moved > 0 ? `, moving ${moved} ${moved === 1 ? 'pod' : 'pods'}` : ''} (${why})`,
      sources: members.map(({ node, claim, poolName: pool, price = 0 }) => ({
        node: node.name,
        claim: claim.name,
        pool,
        price,
      })),
      shapes: Object.keys(successorsOf(pods, view.shapes)),
      orders: ordersFor(planned.nodes, 'replacement', view, classes),
      placements: planned.placements,
      saving: billFor(members.map(billed), this.fleet.prepaid) - billOf(planned),
    };
  }
}
