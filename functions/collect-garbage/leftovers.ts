import { isNodeReady } from '../../shared/api/core/node.ts';
import { Label } from '../../shared/api/labels.ts';
import { TransientError } from '../../shared/base/errors.ts';
import { inParallel } from '../../shared/base/parallel.ts';
import { listBootstrapTokens, removeBootstrapToken } from '../../shared/cluster/bootstrap-tokens.ts';
import { readNode, removeNode } from '../../shared/cluster/remove-node.ts';
import type { Claim } from '../../shared/domain/claims/claim.ts';
import { parseVmName } from '../../shared/domain/claims/names.ts';
import type { ClusterView } from '../../shared/domain/model/cluster-view.ts';
import type { AzureResource } from '../../shared/ports/arm.ts';
import type { Services } from '../../shared/services/services.ts';
import { isInUse, MOST_PER_SWEEP, namesInUse, PARALLEL_CALLS, readOwner, suspectsAmong } from './ownership.ts';

/** NICs, disks and public addresses of ours that no VM holds and no claim will use. Returns how many it found. */
export async function collectAttachments(
  services: Pick<Services, 'claims' | 'log' | 'machines' | 'options'>,
  live: readonly Claim[],
): Promise<number> {
  const { machines, options, log } = services;
  const kinds: [() => Promise<AzureResource[]>, (name: string) => Promise<void>][] = [
    [async () => (await machines.listNics()).filter(({ vmId }) => !vmId), (name) => machines.deleteNic(name)],
    [async () => (await machines.listDisks()).filter(({ vmId }) => !vmId), (name) => machines.deleteDisk(name)],
    // After the NICs that hold them.
    [
      async () => (await machines.listPublicIps()).filter(({ attached }) => !attached),
      (name) => machines.deletePublicIp(name),
    ],
  ];
  const found = await inParallel(kinds, 1, async ([listLoose, remove]) => {
    const suspects = suspectsAmong(await listLoose(), live, options.cluster.name);
    await inParallel(suspects.slice(0, MOST_PER_SWEEP), PARALLEL_CALLS, async ({ id, name }) => {
      if (isInUse(await readOwner(services, name), name)) return;
      try {
        await remove(name);
        log.info({ event: 'orphan-deleted', id }, `Deleted ${id}, which no claim uses`);
      } catch (error) {
        // Such as a NIC that Azure still reserves.
        if (!(error instanceof TransientError)) throw error;
      }
    });
    return suspects.length;
  });
  return found.reduce((sum, count) => sum + count, 0);
}

/** Tokens of launches that have joined or ended. */
export async function collectTokens(
  services: Pick<Services, 'claims' | 'kubernetes' | 'machines' | 'options'>,
  live: readonly Claim[],
): Promise<void> {
  const { kubernetes, options } = services;
  if (options.nodes.bootstrapToken === 'existing') return;
  const joining = namesInUse(live.filter(({ registeredAt }) => registeredAt === undefined));
  const suspects = (await listBootstrapTokens(kubernetes)).filter(({ vmName }) => !joining.has(vmName));
  await inParallel(suspects.slice(0, MOST_PER_SWEEP), PARALLEL_CALLS, async ({ vmName }) => {
    const owner = await readOwner(services, vmName);
    // Without a claim, the VM may be about to be adopted again.
    const isNeeded = owner
      ? isInUse(owner, vmName) && owner.registeredAt === undefined
      : await services.machines.getVm(vmName);
    if (!isNeeded) await removeBootstrapToken(kubernetes, vmName);
  });
}

/** Nodes of ours that have neither a claim nor a VM. The cut only suggests them: each is confirmed at the source. */
export async function collectNodes(
  services: Pick<Services, 'claims' | 'kubernetes' | 'log' | 'machines'>,
  live: readonly Claim[],
  view: ClusterView | undefined,
): Promise<void> {
  const { kubernetes, machines, log } = services;
  const inUse = namesInUse(live);
  const suspects = (view?.nodes ?? []).filter(
    ({ name, labels }) => !inUse.has(name) && labels[Label.claim] === (parseVmName(name)?.claim ?? ''),
  );
  await inParallel(suspects.slice(0, MOST_PER_SWEEP), PARALLEL_CALLS, async ({ name }) => {
    const node = await readNode(kubernetes, name);
    if (!node || isNodeReady(node) || isInUse(await readOwner(services, name), name) || (await machines.getVm(name)))
      return;
    await removeNode(kubernetes, node);
    log.info({ event: 'orphan-deleted', node: name }, `Deleted Node ${name}, which has no VM`);
  });
}
