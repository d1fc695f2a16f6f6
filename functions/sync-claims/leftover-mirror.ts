import { Label } from '../../shared/api/labels.ts';
import { nodeClaimSchema } from '../../shared/api/node-claim.ts';
import { HOUR, MINUTE } from '../../shared/base/time.ts';
import type { Claim } from '../../shared/domain/claims/claim.ts';
import { parseVmName } from '../../shared/domain/claims/names.ts';
import { nodeClaimNameOf } from '../../shared/lifecycle/terminate.ts';
import type { Vm } from '../../shared/ports/arm.ts';
import type { KubeObject } from '../../shared/ports/kubernetes.ts';
import { launchNodeClaim } from './direct-claims.ts';
import { metaOf, release, remove } from './node-claim-object.ts';
import { writeShown } from './sync-mirror.ts';
import type { SyncRun } from './sync-run.ts';

const FIRST_BACKOFF = MINUTE;
const LONGEST_BACKOFF = 2 * HOUR;

/** Whether a claim that Cosmos has lost still has a VM, from which `collect-garbage` will rebuild it. */
async function awaitsAdoption(
  run: SyncRun,
  object: KubeObject,
  claim: string,
  listVms: () => Promise<Vm[]>,
): Promise<boolean> {
  if (run.nodes.has(claim) || (await listVms()).some(({ name }) => parseVmName(name)?.claim === claim)) return true;
  // The list may lag.
  const vm = nodeClaimSchema.safeParse(object).data?.status?.providerID?.split('/').at(-1);
  return vm !== undefined && (await run.services.machines.getVm(vm)) !== undefined;
}

/** Shows why the last launch failed, and launches again once its backoff has passed. */
async function retry(run: SyncRun, object: KubeObject, failed: Claim): Promise<number | undefined> {
  const failures = (failed.nodeClaim?.retryOf?.failures ?? 0) + 1;
  const retryAt = (failed.termination?.at ?? 0) + Math.min(LONGEST_BACKOFF, FIRST_BACKOFF * 2 ** (failures - 1));
  const wait = retryAt - run.services.clock.now();
  if (wait <= 0) return launchNodeClaim(run, object.metadata.name, { claim: failed.name, failures });
  await writeShown(run.services, object, failed);
  return wait;
}

/** A labelled NodeClaim that no live claim stands behind. `claim` is the one that its label names. */
export async function settleLeftover(
  run: SyncRun,
  object: KubeObject,
  claim: Claim | undefined,
  listVms: () => Promise<Vm[]>,
): Promise<number | undefined> {
  const { services } = run;
  const { name, labels, deletionTimestamp } = metaOf(object);
  const label = labels?.[Label.claim] ?? '';
  // A copy of another NodeClaim has no say over that one's node.
  if (claim && nodeClaimNameOf(claim) !== name)
    return deletionTimestamp ? void (await release(services, object)) : undefined;
  if (!claim && (await awaitsAdoption(run, object, label, listVms))) return MINUTE;
  const hasServed = claim?.openedAt !== undefined || claim?.termination?.reason === 'NodeDeleted';
  if (name === label || hasServed || deletionTimestamp) return void (await remove(services, object));
  return claim ? retry(run, object, claim) : launchNodeClaim(run, name, { claim: label, failures: 0 });
}
