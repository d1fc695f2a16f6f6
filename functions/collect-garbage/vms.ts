import { Label } from '../../shared/api/labels.ts';
import { inParallel } from '../../shared/base/parallel.ts';
import { MINUTE } from '../../shared/base/time.ts';
import { readNode } from '../../shared/cluster/remove-node.ts';
import type { Claim } from '../../shared/domain/claims/claim.ts';
import { parseVmName, vmNameOf } from '../../shared/domain/claims/names.ts';
import { readOwnTags } from '../../shared/domain/claims/tags.ts';
import { REGISTRATION_TIMEOUT } from '../../shared/domain/claims/transitions.ts';
import { drain } from '../../shared/lifecycle/drain.ts';
import { endLostClaim } from '../../shared/lifecycle/lost-vm.ts';
import { isStoppedOrGone, type Vm } from '../../shared/ports/arm.ts';
import type { Services } from '../../shared/services/services.ts';
import { isInUse, MOST_PER_SWEEP, PARALLEL_CALLS, readOwner, suspectsAmong } from './ownership.ts';
import { VmRecovery } from './recover-vm.ts';

/** ARM's lists may lag behind a new VM. */
const LIST_LAG = 2 * MINUTE;
/** An adoption calls only Kubernetes and Cosmos, and until it is done the ceilings do not count the VM. */
const MOST_ADOPTIONS = 2000;

/** A VM of ours that no claim used when they were listed: adopted if the record has fallen behind it, else `unwanted`. */
async function settleStray(services: Services, recovery: VmRecovery, vm: Vm, unwanted: Vm[]): Promise<void> {
  const { kubernetes, machines, options, clock } = services;
  const owner = await readOwner(services, vm.name);
  if (isInUse(owner, vm.name)) return;
  const node = await readNode(kubernetes, vm.name);
  const attempt = parseVmName(vm.name)?.attempt ?? 0;
  const isAheadOfRecord = (owner?.attempt?.number ?? 0) < attempt;
  const mayYetJoin = vm.provisioningState !== 'Failed' && clock.now() < vm.createdAt + REGISTRATION_TIMEOUT;
  const listedTags = readOwnTags(vm.tags, options.cluster.name);
  if (listedTags && isAheadOfRecord && (node || mayYetJoin))
    return recovery.adopt({ vm, tags: listedTags, node, attempt });
  // A node that has registered may hold pods, whatever the record says. Each sweep takes its drain a step further.
  const mayHoldPods =
    node?.metadata.labels?.[Label.registered] === 'true' && !isStoppedOrGone(await machines.getVm(vm.name));
  if (node && mayHoldPods && !(await drain(services, node, { message: 'no claim uses its VM' })).drained) return;
  unwanted.push(vm);
}

async function deleteOrphan({ machines, options, log }: Services, vm: Vm): Promise<void> {
  const current = await machines.getVm(vm.name);
  if (!current || current.provisioningState === 'Deleting' || !readOwnTags(current.tags, options.cluster.name)) return;
  await machines.deleteVm(vm.name);
  log.info({ event: 'orphan-deleted', id: vm.id }, `Deleted ${vm.id}, which no claim uses`);
}

/** An eviction with no notice, or a VM deleted by hand. */
async function endIfLost(services: Services, claim: Claim): Promise<void> {
  if (await services.machines.getVm(vmNameOf(claim) ?? '')) return;
  await endLostClaim(services, claim);
}

/** Holds the VMs against the claims, both ways. Returns how many VMs had no claim. */
export async function reconcileVms(services: Services, live: readonly Claim[]): Promise<number> {
  const { machines, options, clock } = services;
  const vms = await machines.listVms();
  const strays = suspectsAmong(vms, live, options.cluster.name);
  const listed = new Set<string | undefined>(vms.map(({ name }) => name));
  const missing = live.filter(
    (claim) =>
      (claim.phase === 'registered' || claim.phase === 'open') &&
      !listed.has(vmNameOf(claim)) &&
      clock.now() > (claim.attempt?.requestedAt ?? 0) + LIST_LAG,
  );
  const recovery = new VmRecovery(services);
  const unwanted: Vm[] = [];
  const sweeps = [
    () =>
      inParallel(strays.slice(0, MOST_ADOPTIONS), PARALLEL_CALLS, (vm) =>
        settleStray(services, recovery, vm, unwanted),
      ),
    () => inParallel(unwanted.slice(0, MOST_PER_SWEEP), PARALLEL_CALLS, (vm) => deleteOrphan(services, vm)),
    () => inParallel(missing.slice(0, MOST_PER_SWEEP), PARALLEL_CALLS, (claim) => endIfLost(services, claim)),
  ];
  // One after another, and each whatever became of the last.
  await inParallel(sweeps, 1, (sweep) => sweep());
  return strays.length;
}
