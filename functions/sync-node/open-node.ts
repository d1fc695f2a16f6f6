import { isReady, type Node } from '../../shared/api/core/node.ts';
import { Label, TaintKey } from '../../shared/api/labels.ts';
import { toResources } from '../../shared/api/quantity.ts';
import { messageOf, TransientError } from '../../shared/base/errors.ts';
import { MINUTE, SECOND } from '../../shared/base/time.ts';
import { type Bindings, bindPods } from '../../shared/cluster/binding/bind-pods.ts';
import { type BindingLease, withBindingLease } from '../../shared/cluster/binding/lease.ts';
import { closedSince, isGated, liftGate } from '../../shared/cluster/gate.ts';
import { type NodeChange, patchNode } from '../../shared/cluster/patch-node.ts';
import { type Claim, isStarting } from '../../shared/domain/claims/claim.ts';
import { INITIALIZATION_TIMEOUT, markBound, markOpen, markReady } from '../../shared/domain/claims/transitions.ts';
import { movablePods } from '../../shared/domain/demand/existing-nodes.ts';
import type { ClusterView } from '../../shared/domain/model/cluster-view.ts';
import { CLAIMED_GPU, GPU_DRIVER } from '../../shared/domain/model/gpus.ts';
import { totalCount } from '../../shared/domain/model/resources.ts';
import { isEphemeralTaint } from '../../shared/domain/model/rules.ts';
import { blameLaunch, failLaunch } from '../../shared/lifecycle/fail-launch.ts';
import type { Services } from '../../shared/services/services.ts';
import { admitDaemons, lockedOutDaemons } from './admit-daemons.ts';

/** No event tells of a new label, which may bring the node another daemon. */
const STARTING_CHECK = 15 * SECOND;
/** After this a node gets those of its pods that it can run as it is: it may need one of them to start. */
const SLOW_START = MINUTE;
/** Longer than a GPU driver takes. Then the gate lifts, in case the node needs a pod that only the scheduler may place. */
const GATE_DEADLINE = 15 * MINUTE;
/** A binding only saves money, so failures that last this long do not keep a ready node closed. */
const BINDING_DEADLINE = 90 * SECOND;
/** How long a node keeps room for the scheduler's pods from pods whose own nodes are still starting. */
const LONGEST_HOLD = 30 * SECOND;
const HOLD_CHECK = 2 * SECOND;

interface Lack {
  message: string;
  /** Present when the node is ready but for this. */
  resource?: string;
}

/** What the node still lacks, or undefined when it is initialised. */
function awaited(node: Node, claim: Claim, view: ClusterView | undefined): Lack | undefined {
  if (!isReady(node.status)) return { message: 'it is not Ready' };
  const taint = node.spec.taints.find(
    (held) =>
      (isEphemeralTaint(held) && held.key !== TaintKey.gate) ||
      claim.template.startupTaints.some(({ key, effect }) => key === held.key && effect === held.effect),
  );
  if (taint) return { message: `it still has the taint ${taint.key}` };
  const allocatable = toResources(node.status.allocatable);
  const { [CLAIMED_GPU]: claimed, ...requests } = claim.requests;
  // The view and not the API server, so that no plan sees the node open and without its GPUs.
  if (claimed && view?.nodes.find(({ name }) => name === node.metadata.name)?.allocatable[CLAIMED_GPU] === undefined)
    return { message: `the driver ${GPU_DRIVER} has published no GPU for it`, resource: CLAIMED_GPU };
  const resource = Object.entries(requests).find(([name, amount]) => amount > 0 && !allocatable[name]);
  return resource && { message: `it offers no ${resource[0]}`, resource: resource[0] };
}

/** The next multiple of `interval` after `start`, so that doubled checks ask for the same time and merge. */
function nextOnGrid(start: number, interval: number, now: number): number {
  return start + (Math.floor((now + interval / 2 - start) / interval) + 1) * interval;
}

/** Takes a registered node through the gate: it lets its daemons in, binds its pods, and opens it. */
export class NodeOpener {
  readonly #services: Services;
  /** Many nodes wait for the same others, so they share one reading. */
  #unbound: { at: number; claims: Promise<Claim[]> } | undefined;

  constructor(services: Services) {
    this.#services = services;
  }

  /** Returns when to look at the node again, if no event comes first. */
  async advance(node: Node, claim: Claim): Promise<number | undefined> {
    const lack = awaited(node, claim, claim.requests[CLAIMED_GPU] ? await this.#services.cuts.latest() : undefined);
    if (lack !== undefined && claim.boundAt === undefined) return this.#start(node, claim, lack);
    if (!isGated(node)) return lack === undefined ? this.#open(node, claim) : this.#start(node, claim, lack);
    return claim.boundAt === undefined ? this.#bind(node, claim) : this.#openWhenSafe(node, claim);
  }

  async #start(node: Node, claim: Claim, lack: Lack): Promise<number | undefined> {
    const { clock, kubernetes, cuts } = this.#services;
    const registeredAt = claim.registeredAt ?? clock.now();
    const age = clock.now() - registeredAt;
    if (isGated(node) && age < GATE_DEADLINE) {
      const view = await cuts.latest();
      const isCordonLeft = closedSince(node) === undefined;
      if (view && (age >= SLOW_START || isCordonLeft || lockedOutDaemons(node, claim, view).length > 0)) {
        await this.#underLease(claim, (lease) => this.#fill(lease, node, view, age >= SLOW_START));
      }
      return nextOnGrid(registeredAt, STARTING_CHECK, clock.now());
    }
    if (isGated(node) && !(await this.#underLease(claim, () => patchNode(kubernetes, node, liftGate)))) {
      return nextOnGrid(registeredAt, STARTING_CHECK, clock.now());
    }
    // Whoever wrote a NodeClaim decides how long its node may take.
    if (claim.cause === 'direct') return undefined;
    // No event tells of a ResourceSlice.
    if (age < INITIALIZATION_TIMEOUT && claim.requests[CLAIMED_GPU])
      return nextOnGrid(registeredAt, STARTING_CHECK, clock.now());
    if (age < INITIALIZATION_TIMEOUT) return registeredAt + INITIALIZATION_TIMEOUT;
    return this.#giveUp(node, claim, lack);
  }

  /** A node that lacks only a device is kept for the other pods that it runs, until consolidation finds them better. */
  async #giveUp(node: Node, claim: Claim, { message: lack, resource }: Lack): Promise<undefined> {
    const message = `${INITIALIZATION_TIMEOUT / MINUTE} minutes after its node joined, ${lack}`;
    const why = { reason: 'InitializationTimeout', message } as const;
    const view = resource === undefined ? undefined : await this.#services.cuts.latest();
    const seen = view?.nodes.find(({ name }) => name === node.metadata.name);
    if (!view || !seen || totalCount(movablePods(seen, view.shapes)) === 0)
      return void (await failLaunch(this.#services, claim, why, { lacks: resource }));
    await blameLaunch(this.#services, claim, why, { lacks: resource });
    return this.#open(node, claim);
  }

  /** The Node was read before the lease was taken, so it is no guide once another has opened it. */
  #underLease<T>(claim: Claim, work: (lease: BindingLease) => Promise<T>): Promise<T | undefined> {
    return withBindingLease(this.#services, claim.name, async (lease) =>
      lease.claim.phase === 'registered' && lease.claim.boundAt === undefined ? work(lease) : undefined,
    );
  }

  /** Undefined after a failure that will not pass, such as a chart that grants no `pods/binding`. */
  async #fill(lease: BindingLease, node: Node, view: ClusterView, withPods: boolean): Promise<Bindings | undefined> {
    const { claim } = lease;
    try {
      await admitDaemons(this.#services, lease, node, lockedOutDaemons(node, claim, view));
      return await bindPods(this.#services, lease, { total: withPods ? claim.pods : {} }, view);
    } catch (error) {
      if (error instanceof TransientError) throw error;
      const message = `The scheduler will place the pods of ${node.metadata.name}: ${messageOf(error)}`;
      this.#services.log.warn({ event: 'binding-failed', claim: claim.name }, message);
      return undefined;
    }
  }

  async #bind(node: Node, found: Claim): Promise<number | undefined> {
    const { clock, claims, cuts, log } = this.#services;
    const { readyAt = clock.now() } = (await claims.change(found.name, (it) => markReady(it, clock.now()))) ?? found;
    const view = clock.now() < readyAt + BINDING_DEADLINE ? await cuts.latest() : undefined;
    const bound = await this.#underLease(found, async (lease) => {
      const bindings = view && (await this.#fill(lease, node, view, true));
      if (bindings?.isCutShort) return undefined;
      const [count, left] = [totalCount(bindings?.bound ?? {}), bindings?.left ?? 0];
      const fields = {
        event: 'pods-bound',
        claim: found.name,
        node: node.metadata.name,
        count,
        left,
        traceparent: found.traceparent,
      };
      if (count + left > 0)
        log.info(fields, `Bound ${count} pods to ${fields.node}, and left ${left} to the scheduler`);
      const boundAt = bindings?.openAt || clock.now();
      const gatedUntil = bindings?.isContested ? clock.now() + LONGEST_HOLD : undefined;
      return claims.change(found.name, (current) => markBound(current, boundAt, gatedUntil));
    });
    return bound ? this.#openWhenSafe(node, bound) : nextOnGrid(readyAt, HOLD_CHECK, clock.now());
  }

  async #openWhenSafe(node: Node, claim: Claim): Promise<number | undefined> {
    const { boundAt = 0, gatedUntil = 0 } = claim;
    const now = this.#services.clock.now();
    if (now < boundAt) return boundAt;
    const isHeld = now < gatedUntil && (await this.#unboundClaims()).some(({ createdAt }) => createdAt < boundAt);
    return isHeld ? nextOnGrid(boundAt, HOLD_CHECK, now) : this.#open(node, claim);
  }

  #unboundClaims(): Promise<Claim[]> {
    const { clock, claims } = this.#services;
    // A launch that has stood still for longer, as when it is parked, will not bring a node in time.
    const isMoving = ({ attempt, updatedAt, notBefore }: Claim): boolean =>
      attempt?.vmId !== undefined || clock.now() - Math.max(updatedAt, notBefore) < LONGEST_HOLD;
    const isUnbound = (claim: Claim): boolean =>
      isStarting(claim) && claim.cause === 'pending-pods' && claim.boundAt === undefined && isMoving(claim);
    if (!this.#unbound || clock.now() - this.#unbound.at >= SECOND) {
      this.#unbound = { at: clock.now(), claims: claims.listActive().then((active) => active.filter(isUnbound)) };
    }
    return this.#unbound.claims;
  }

  async #open(node: Node, claim: Claim): Promise<undefined> {
    const { kubernetes, clock, claims, log, metrics } = this.#services;
    // A late twin of this invocation must not lift a gate that a move has since closed.
    const change = (current: Node): NodeChange =>
      current.metadata.labels?.[Label.initialized] === 'true'
        ? {}
        : { ...liftGate(current), labels: { [Label.initialized]: 'true' } };
    if (!(await patchNode(kubernetes, node, change))) return;
    const now = clock.now();
    if (!(await claims.change(claim.name, (current) => markOpen(current, now)))) return;
    const seconds = (now - claim.createdAt) / SECOND;
    const fields = { event: 'node-open', claim: claim.name, node: node.metadata.name, seconds };
    log.info({ ...fields, traceparent: claim.traceparent }, `Node ${node.metadata.name} is open`);
    metrics.timeToNode.record(seconds, { pool: claim.pool });
  }
}
