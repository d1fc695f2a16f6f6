import type { Node } from '../../shared/api/core/node.ts';
import { SECOND } from '../../shared/base/time.ts';
import { withBindingLease } from '../../shared/cluster/binding/lease.ts';
import { isGated, liftGate } from '../../shared/cluster/gate.ts';
import { patchNode } from '../../shared/cluster/patch-node.ts';
import { type Claim, isEnding } from '../../shared/domain/claims/claim.ts';
import { vmNameOf } from '../../shared/domain/claims/names.ts';
import type { Termination } from '../../shared/domain/claims/termination.ts';
import { markLaunched } from '../../shared/domain/claims/transitions.ts';
import { CAPACITY_TYPES } from '../../shared/domain/model/capacity-types.ts';
import { checkAt } from '../../shared/lifecycle/check-again.ts';
import { endLostClaim } from '../../shared/lifecycle/lost-vm.ts';
import { terminateClaim } from '../../shared/lifecycle/terminate.ts';
import type { Services } from '../../shared/services/services.ts';
import { MetadataSync } from './metadata/sync-metadata.ts';
import { NodeOpener } from './open-node.ts';
import { registerNode } from './register-node.ts';

/** The most that Azure gives between a spot notice and the eviction. */
const SPOT_NOTICE = 30 * SECOND;
const LEASE_CHECK = 2 * SECOND;

/** Why a claim must end, from its Node alone. */
function endingOf(node: Node | undefined, claim: Claim, now: number): Termination | undefined {
  if (!node) {
    return claim.registeredAt === undefined
      ? undefined
      : { reason: 'NodeDeleted', message: 'its Node no longer exists' };
  }
  const notice = node.status.conditions.find(({ type, status }) => type === 'PreemptionScheduled' && status === 'True');
  if (notice) {
    const noticedAt = notice.lastTransitionTime ? Date.parse(notice.lastTransitionTime) : now;
    return {
      reason: 'SpotEviction',
      message: 'Azure is taking its spot VM back',
      deadline: Math.min(noticedAt, now) + SPOT_NOTICE,
    };
  }
  return node.metadata.deletionTimestamp ? { reason: 'NodeDeleted', message: 'its Node was deleted' } : undefined;
}

/** Takes one Node, and its claim if it has one, to their next step. */
export class NodeSync {
  readonly #services: Services;
  readonly #metadata: MetadataSync;
  readonly #opener: NodeOpener;

  constructor(services: Services) {
    this.#services = services;
    this.#metadata = new MetadataSync(services);
    this.#opener = new NodeOpener(services);
  }

  async sync(node: Node | undefined, claim: Claim | undefined): Promise<void> {
    const { options, clock } = this.#services;
    if (!claim) {
      if (node && options.metadata.syncForeignNodes)
        await this.#checkAt(node, (await this.#metadata.sync(node)).checkAgainAt);
      return;
    }
    const ending = endingOf(node, claim, clock.now());
    if (ending) await this.#end(claim, ending);
    if (ending || !node || isEnding(claim)) return;
    const launched = claim.phase === 'launching' ? await this.#catchUp(claim, node) : claim;
    if (launched?.attempt?.vmId) await this.#syncOurs(node, launched, launched.attempt.vmId);
  }

  async #end(claim: Claim, why: Termination): Promise<void> {
    if (why.reason === 'SpotEviction') return endLostClaim(this.#services, claim, why);
    // A cloud controller deletes the Node of a VM that has gone.
    const mayBeEvicted = CAPACITY_TYPES[claim.choice.capacityType].isInterruptible && !isEnding(claim);
    if (mayBeEvicted && !(await this.#services.machines.getVm(vmNameOf(claim) ?? '')))
      return endLostClaim(this.#services, claim);
    await terminateClaim(this.#services, claim.name, why);
  }

  /** The node has joined though `create-vm` has not recorded its PUT, as after a crash. */
  async #catchUp({ name, attempt }: Claim, node: Node): Promise<Claim | undefined> {
    const vm = await this.#services.machines.getVm(node.metadata.name);
    if (vm && attempt) await this.#services.claims.change(name, (current) => markLaunched(current, attempt.number, vm));
    return this.#services.claims.get(name);
  }

  async #syncOurs(found: Node, stored: Claim, resourceId: string): Promise<void> {
    const joined =
      stored.phase === 'launched' ? await registerNode(this.#services, found, stored) : { node: found, claim: stored };
    if (!joined) return;
    const { claim } = joined;
    const { node, vm, checkAgainAt } = await this.#metadata.sync(joined.node, { resourceId });
    if (vm === 'gone') return endLostClaim(this.#services, claim);
    if (!node) return;
    await this.#checkAt(node, checkAgainAt);
    if (claim.phase === 'registered') await this.#checkAt(node, await this.#opener.advance(node, claim));
    if (claim.phase === 'open' && isGated(node))
      await this.#checkAt(node, await this.#liftOverdueGate(node, claim.name));
  }

  /** Whoever gated an open node may have crashed. Returns when to look again. */
  async #liftOverdueGate(node: Node, claim: string): Promise<number | undefined> {
    // Read after the Node, since the time is stored before the gate is closed.
    const { gatedUntil = 0, bindingUntil = 0 } = (await this.#services.claims.get(claim)) ?? {};
    const until = Math.max(gatedUntil, bindingUntil);
    const { kubernetes, clock } = this.#services;
    if (clock.now() < until) return until;
    // Its closer may only be slow, and must not start to bind while the gate lifts.
    const isDone = await withBindingLease(this.#services, claim, async (lease) => {
      if (clock.now() < (lease.claim.gatedUntil ?? 0)) return false;
      await patchNode(kubernetes, node, liftGate);
      return true;
    });
    return isDone ? undefined : clock.now() + LEASE_CHECK;
  }

  async #checkAt(node: Node, at: number | undefined): Promise<void> {
    if (at === undefined) return;
    const { publish, clock } = this.#services;
    await publish(checkAt({ type: 'nodes.changed', data: { nodes: [node.metadata.name] } }, clock.now(), at));
  }
}
