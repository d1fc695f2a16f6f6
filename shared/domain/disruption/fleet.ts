import { isReady } from '../../api/core/node.ts';
// Joiner's open nodes, with all that disruption needs to know of each.
import { classKey } from '../../api/node-class.ts';
import type { NodePool } from '../../api/node-pool.ts';
import { remembered } from '../../base/memo.ts';
import { MINUTE } from '../../base/time.ts';
import { extrasPerHour } from '../catalogue/extras.ts';
import type { InstanceType } from '../catalogue/instance-type.ts';
import type { Prepaid } from '../catalogue/prepaid.ts';
import { UNPRICED } from '../catalogue/prices.ts';
import { type Claim, isEnding } from '../claims/claim.ts';
import { vmNameOf } from '../claims/names.ts';
import { type KeptRoom, keptRoom } from '../demand/batch/kept-room.ts';
import type { Demand } from '../demand/demand.ts';
import { movablePods } from '../demand/existing-nodes.ts';
import type { GrowablePools } from '../demand/growable-pools.ts';
import { type Classes, resolveOffering } from '../demand/orders.ts';
import type { ClusterView, NodeView } from '../model/cluster-view.ts';
import type { ShapeCounts } from '../model/resources.ts';
import type { PlanInput } from '../planner/types.ts';
import { budgetLimit } from './budgets.ts';
import type { BilledNode, ConsolidationSettings } from './consolidate.ts';
import { daemonDriftOf, driftOf, expiresAt } from './drift.ts';
import { laterNodes, type Move, type Moves, type Reason, sourceNames } from './move.ts';

const STUCK_AFTER = 5 * MINUTE;

/** A situation, and what disruption needs beyond it. */
export interface DisruptionFacts {
  view: ClusterView;
  classes: Classes;
  demand: Demand;
  growable: GrowablePools;
  planInput: PlanInput;
  /** At least the claim of every node in the view. */
  claims: readonly Claim[];
  state: Moves;
  planning: ConsolidationSettings;
  kubeletIdentity?: string;
  launchesPaused?: boolean;
  now: number;
}

export interface ManagedNode {
  node: NodeView;
  claim: Claim;
  /** Empty for a NodeClaim that names no pool. */
  poolName: string;
  pool?: NodePool;
  /** The pods that would need another node. */
  pods: ShapeCounts;
  /** A CapacityBuffer's room is on it, so it is not empty even without pods. */
  holdsBuffer?: boolean;
  /** Today's USD per hour, with overlays and extras. Absent when the size has no known price. */
  price?: number;
  extras: number;
  /** It is due to be replaced. */
  outdated?: { reason: 'Drifted' | 'Expired'; why: string };
  /** Since when it has been closed to new pods, as it is outdated and waits for those that it has. */
  closedAt?: number;
}

export function leavingNodes(move: Move): string[] {
  return [...move.sources, ...(move.later?.sources ?? [])].map(({ node }) => node);
}

/** The node as the bill has it. */
export function billed({ node, claim, price = 0, extras }: ManagedNode): BilledNode {
  const { instanceType, capacityType } = claim.choice;
  return { name: node.name, price, extras, instanceType, isSpot: capacityType === 'spot' };
}

export function isLeaving({ node, claim }: ManagedNode): boolean {
  return isEnding(claim) || Boolean(node.deleting);
}

/** Only its VM is left to delete. */
export function isDrained({ claim }: ManagedNode): boolean {
  return claim.phase === 'gone' || Boolean(claim.termination?.drained);
}

export class Fleet {
  readonly facts: DisruptionFacts;
  /** By node name. */
  readonly members = new Map<string, ManagedNode>();
  /** The nodes that moves in flight take pods from or bring pods to, with a clause for each. */
  readonly nodesInMoves = new Map<string, string>();
  /** What commitments have left once the moves in flight have ended. */
  readonly prepaid: Prepaid | undefined;
  readonly #pools = new Map<string, ManagedNode[]>();
  readonly #allowances = new Map<string, number>();

  constructor(facts: DisruptionFacts) {
    this.facts = facts;
    this.prepaid = facts.planInput.prepaid?.without(facts.state.moves.flatMap(leavingNodes));
    const claims = new Map(facts.claims.map((claim) => [vmNameOf(claim), claim]));
    const pools = new Map(facts.view.pools.map((pool) => [pool.metadata.name, pool]));
    const closings = new Map(facts.state.closed.map(({ node, at }) => [node, at]));
    const spare = facts.view.buffers?.length ? this.keptRoom.spare : {};
    for (const move of facts.state.moves) {
      for (const node of Object.keys(move.placements)) this.nodesInMoves.set(node, 'pods are being moved to it');
      for (const node of [...laterNodes(move), ...sourceNames(move)])
        this.nodesInMoves.set(node, `it is part of a move: ${move.message}`);
    }
    for (const node of facts.view.nodes) {
      const claim = claims.get(node.name);
      if (claim?.openedAt === undefined) continue;
      const poolName = claim.pool ?? '';
      const pool = pools.get(poolName);
      const pods = movablePods(node, facts.view.shapes);
      const member = {
        node,
        claim,
        poolName,
        pool,
        pods,
        holdsBuffer: Object.hasOwn(spare, node.name),
        outdated: this.#outdated(node, claim, pool),
        closedAt: closings.get(node.name),
        ...this.#priceOf(claim),
      };
      this.members.set(node.name, member);
      remembered(this.#pools, poolName, () => []).push(member);
    }
  }

  get keptRoom(): KeptRoom {
    return keptRoom({ ...this.facts, active: this.facts.claims });
  }

  get pools(): ReadonlyMap<string, readonly ManagedNode[]> {
    return this.#pools;
  }

  /** How many more of the pool's nodes may be disrupted for this reason now. */
  allowance(pool: string, reason: Reason): number {
    return remembered(this.#allowances, `${reason} ${pool}`, () =>
      this.allowanceBeside(this.facts.state.moves, pool, reason),
    );
  }

  /** Nodes that are terminating or not ready use the budget, as do the sources of `moves`. */
  allowanceBeside(moves: readonly Move[], pool: string, reason: Reason): number {
    const { now } = this.facts;
    const members = this.#pools.get(pool) ?? [];
    const movingSince = new Map(moves.flatMap((move) => sourceNames(move).map((node) => [node, move.startedAt])));
    const isOut = (member: ManagedNode): boolean => {
      const { node, claim } = member;
      if (reason !== 'Empty') return isLeaving(member) || !isReady(node) || movingSince.has(node.name);
      // Removing an empty node disrupts nobody, so it waits for no node that is stuck or dead.
      return now - (claim.termination?.at ?? movingSince.get(node.name) ?? -Infinity) < STUCK_AFTER;
    };
    const budgets = members[0]?.pool?.spec.disruption.budgets ?? [];
    return Math.max(0, budgetLimit(budgets, reason, members.length, now) - members.filter(isOut).length);
  }

  #priceOf(claim: Claim): Pick<ManagedNode, 'price' | 'extras'> {
    const { classes, growable, planInput } = this.facts;
    // A pool's own sizes carry the overlays that select on its labels.
    const pool = growable.pools.find(({ name }) => name === claim.pool);
    const supply = classes.get(classKey(claim.classRef));
    const own =
      supply &&
      pool &&
      resolveOffering({ ...supply, instanceTypes: pool.instanceTypes as InstanceType[] }, claim.choice);
    const { type, offering } = own ?? resolveOffering(supply, claim.choice) ?? {};
    const price = offering && !offering.unpriced ? offering.price : claim.choice.price;
    const { nodeFixedPrice } = planInput.settings;
    const extras = type ? extrasPerHour(type, nodeFixedPrice) : (claim.choice.extras ?? nodeFixedPrice);
    return { price: price < UNPRICED ? price + extras : undefined, extras };
  }

  #outdated(node: NodeView, claim: Claim, pool: NodePool | undefined): ManagedNode['outdated'] {
    const { view, classes, kubeletIdentity, now } = this.facts;
    const why =
      driftOf(claim, pool, classes.get(classKey(claim.classRef)), kubeletIdentity) ?? daemonDriftOf(claim, node, view);
    if (why) return { reason: 'Drifted', why };
    return now >= expiresAt(claim) ? { reason: 'Expired', why: 'it is older than its expireAfter' } : undefined;
  }
}
