import { isReady } from '../../api/core/node.ts';
// Joiner's open nodes, with all that disruption needs to know of each.
import { classKey } from '../../api/node-class.ts';
import type { NodePool } from '../../api/node-pool.ts';
import { remembered } from '../../base/memo.ts';
import type { InstanceType } from '../catalogue/instance-type.ts';
import { UNPRICED } from '../catalogue/prices.ts';
import { type Claim, isEnding } from '../claims/claim.ts';
import { vmNameOf } from '../claims/names.ts';
import type { Demand } from '../demand/demand.ts';
import { movablePods } from '../demand/existing-nodes.ts';
import type { GrowablePools } from '../demand/growable-pools.ts';
import { type Classes, resolveOffering } from '../demand/orders.ts';
import type { ClusterView, NodeView } from '../model/cluster-view.ts';
import type { ShapeCounts } from '../model/resources.ts';
import type { PlanInput } from '../planner/types.ts';
import { budgetLimit, DEFAULT_BUDGETS } from './budgets.ts';
import type { MinimumSaving } from './consolidate.ts';
import { driftOf, expiresAt } from './drift.ts';
import { type Move, type Moves, type Reason, sourceNames } from './move.ts';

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
  planning: MinimumSaving;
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
  /** Today's USD per hour, with overlays and the fixed price. Absent when the size has no known price. */
  price?: number;
  /** It is due to be replaced. */
  outdated?: { reason: 'Drifted' | 'Expired'; why: string };
}

export function isLeaving({ node, claim }: ManagedNode): boolean {
  return isEnding(claim) || Boolean(node.deleting);
}

export class Fleet {
  readonly facts: DisruptionFacts;
  /** By node name. */
  readonly members = new Map<string, ManagedNode>();
  readonly #pools = new Map<string, ManagedNode[]>();
  readonly #allowances = new Map<string, number>();

  constructor(facts: DisruptionFacts) {
    this.facts = facts;
    const claims = new Map(facts.claims.map((claim) => [vmNameOf(claim), claim]));
    const pools = new Map(facts.view.pools.map((pool) => [pool.metadata.name, pool]));
    for (const node of facts.view.nodes) {
      const claim = claims.get(node.name);
      if (claim?.openedAt === undefined) continue;
      const poolName = claim.pool ?? '';
      const pool = pools.get(poolName);
      const pods = movablePods(node, facts.view.shapes);
      const member = { node, claim, poolName, pool, pods, price: this.#priceOf(claim) };
      const full = { ...member, outdated: this.#outdated(claim, pool) };
      this.members.set(node.name, full);
      remembered(this.#pools, poolName, () => []).push(full);
    }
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
    const members = this.#pools.get(pool) ?? [];
    const moving = new Set(moves.flatMap(sourceNames));
    const out = members.filter((member) => isLeaving(member) || !isReady(member.node) || moving.has(member.node.name));
    const budgets = members[0]?.pool?.spec.disruption.budgets ?? DEFAULT_BUDGETS;
    return Math.max(0, budgetLimit(budgets, reason, members.length, this.facts.now) - out.length);
  }

  #priceOf(claim: Claim): number | undefined {
    const { classes, growable, planInput } = this.facts;
    // A pool's own sizes carry the overlays that select on its labels.
    const pool = growable.pools.find(({ name }) => name === claim.pool);
    const supply = classes.get(classKey(claim.classRef));
    const own =
      supply &&
      pool &&
      resolveOffering({ ...supply, instanceTypes: pool.instanceTypes as InstanceType[] }, claim.choice);
    const offering = (own ?? resolveOffering(supply, claim.choice))?.offering;
    const price = offering && !offering.unpriced ? offering.price : claim.choice.price;
    return price < UNPRICED ? price + planInput.settings.nodeFixedPrice : undefined;
  }

  #outdated(claim: Claim, pool: NodePool | undefined): ManagedNode['outdated'] {
    const { classes, kubeletIdentity, now } = this.facts;
    const why = driftOf(claim, pool, classes.get(classKey(claim.classRef)), kubeletIdentity);
    if (why) return { reason: 'Drifted', why };
    return now >= expiresAt(claim) ? { reason: 'Expired', why: 'it is older than its expireAfter' } : undefined;
  }
}
