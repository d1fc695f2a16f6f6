import { isNodeReady } from '../../shared/api/core/node.ts';
import { LastingError, TransientError } from '../../shared/base/errors.ts';
import { MINUTE, SECOND } from '../../shared/base/time.ts';
import { removeBootstrapToken } from '../../shared/cluster/bootstrap-tokens.ts';
import { readNode, removeNode } from '../../shared/cluster/remove-node.ts';
import type { Claim } from '../../shared/domain/claims/claim.ts';
import { vmNameOf } from '../../shared/domain/claims/names.ts';
import { readOwnTags } from '../../shared/domain/claims/tags.ts';
import { isLeased, markGone, noteDrain } from '../../shared/domain/claims/transitions.ts';
import { checkAgain } from '../../shared/lifecycle/check-again.ts';
import { drain } from '../../shared/lifecycle/drain.ts';
import { type AzureResource, isStoppedOrGone } from '../../shared/ports/arm.ts';
import type { Handler, Services } from '../../shared/services/services.ts';

const FIRST_DRAIN_CHECK = 2 * SECOND;
const DRAIN_CHECKS = [5 * SECOND, 10 * SECOND, 20 * SECOND, 30 * SECOND];
const DELETION_CHECK = 20 * SECOND;
/** A node uses its pool's budget until it has gone, so a deletion is watched more closely at first. */
const EARLY_DELETION_CHECK = 10 * SECOND;

type Termination = NonNullable<Claim['termination']>;

/**
 * Most drains end in seconds. Those that last are watched less and less closely, or a few hundred at once would use up
 * the topic's credits. A deadline is never overslept by much.
 */
function drainInterval({ at, deadline = Infinity }: Termination, now: number): number {
  const wanted = Math.min((now - at) / 3, (deadline - now) / 4);
  return DRAIN_CHECKS.findLast((interval) => interval <= wanted) ?? FIRST_DRAIN_CHECK;
}

async function isDrained(services: Services, claim: Claim, name: string, why: Termination): Promise<boolean> {
  const node = await readNode(services.kubernetes, name);
  const isLost = node && !isNodeReady(node) && isStoppedOrGone(await services.machines.getVm(name));
  const progress = node && !isLost ? await drain(services, node, why) : { drained: true };
  if (progress.drained || (progress.volumes && progress.volumes !== why.volumes))
    await services.claims.change(claim.name, (current) => noteDrain(current, progress));
  return progress.drained === true;
}

function assertOurs({ options }: Services, claim: Claim, resource: AzureResource): void {
  if (readOwnTags(resource.tags, options.cluster.name)?.claim === claim.name) return;
  throw new LastingError(
    'NotOurs',
    `${resource.id} lacks this cluster's joiner.dev tags, so Joiner will not delete it. Delete it yourself, then replay.`,
  );
}

/** True once the VM has gone. Its NIC and disk go with it, and what is left of them is for `collect-garbage`. */
async function isDeleted(services: Services, claim: Claim, name: string): Promise<boolean> {
  const { machines, options } = services;
  const vm = await machines.getVm(name);
  if (vm) {
    assertOurs(services, claim, vm);
    if (vm.provisioningState !== 'Deleting') await machines.deleteVm(name);
    return false;
  }
  const nic = await machines.getNic(name);
  if (nic && readOwnTags(nic.tags, options.cluster.name)) {
    // Azure reserves the NIC of a failed VM for three minutes, which the claim need not wait for.
    await machines.deleteNic(name).catch((error: unknown) => {
      if (!(error instanceof TransientError)) throw error;
    });
  }
  return true;
}

/** Returns how long to wait before the next step, or undefined when nothing is left. */
async function dismantle(services: Services, claim: Claim, why: Termination): Promise<number | undefined> {
  const { clock, kubernetes } = services;
  const name = vmNameOf(claim);
  if (name === undefined) return undefined;
  if (isLeased(claim, clock.now())) return DELETION_CHECK;
  if (!why.drained && !(await isDrained(services, claim, name, why))) return drainInterval(why, clock.now());
  if (!(await isDeleted(services, claim, name)))
    return clock.now() < why.at + MINUTE ? EARLY_DELETION_CHECK : DELETION_CHECK;
  if (claim.registeredAt === undefined) await removeBootstrapToken(kubernetes, name);
  const node = await readNode(kubernetes, name);
  if (node) await removeNode(kubernetes, node);
  return undefined;
}

/** Drains a terminating claim's node, and then deletes it and its VM. */
export function createHandler(services: Services): Handler {
  const { clock, publish, log } = services;
  const { claims } = services;
  return {
    async onEvent(event) {
      if (event.type !== 'claim.terminating') return;
      const claim = await claims.get(event.data.claim);
      if (claim?.phase !== 'terminating' || !claim.termination) return;
      const wait = await dismantle(services, claim, claim.termination);
      if (wait !== undefined) return publish(checkAgain(event, clock.now(), wait));
      if (await claims.change(claim.name, (current) => markGone(current, clock.now()))) {
        log.info({ event: 'claim-gone', claim: claim.name, traceparent: claim.traceparent }, `${claim.name} is gone`);
      }
    },
  };
}
