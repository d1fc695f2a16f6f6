import { classKey, classRefOf } from '../../shared/api/node-class.ts';
import { stableHash } from '../../shared/base/hash.ts';
import { isSameId } from '../../shared/base/resource-id.ts';
import { MINUTE } from '../../shared/base/time.ts';
import { parseVmName } from '../../shared/domain/claims/names.ts';
import { mergeTags, readOwnTags, userTags } from '../../shared/domain/claims/tags.ts';
import { recordOfTags, withoutRecordedTags } from '../../shared/domain/claims/user-tags.ts';
import type { AzureResource, Tags, Vm } from '../../shared/ports/arm.ts';
import type { Services } from '../../shared/services/services.ts';
import { droppedIdentities, forgetIdentities } from './dropped-identities.ts';
import { type Chore, forSome, type SyncRun } from './sync-run.ts';

/** A quarter of the 200 network writes a minute that Azure allows, so that launches keep the rest. */
const PACE = { most: 50, width: 4 };
/** By then a launch that read the old tags has sent its VM, and ARM's list shows it. */
const STRAGGLERS = 5 * MINUTE;
/** Fixed at launch, whatever a user's tag of the same name says. */
const BILLING_TAG = 'compute.aks.billing';

interface Wanted {
  /** Users' tags, by class key. */
  tags: ReadonlyMap<string, Tags>;
  identityIds: readonly string[];
  dropped: readonly string[];
  kubeletIdentity: string | undefined;
}

/** ARM ignores the case of a name, and may keep the one that it first saw. */
function digestOf(tags: Tags): string {
  return stableHash(Object.fromEntries(Object.entries(tags).map(([name, value]) => [name.toLowerCase(), value])));
}

function usersTagsFor(
  { options }: Pick<Services, 'options'>,
  { name, tags }: AzureResource,
  wanted: Wanted,
): Tags | undefined {
  const own = readOwnTags(tags, options.cluster.name);
  if (!own || own.claim !== parseVmName(name)?.claim) return undefined;
  return wanted.tags.get(classKey({ kind: own['class-kind'], name: own.class }));
}

/** Undefined when the resource is not ours, its class has gone, or its tags are right. */
function newTagsOf(services: Pick<Services, 'options'>, resource: AzureResource, wanted: Wanted): Tags | undefined {
  const fromUsers = usersTagsFor(services, resource, wanted);
  if (!fromUsers || resource.provisioningState === 'Deleting') return undefined;
  const billing = resource.tags[BILLING_TAG];
  const fixed = billing === 'linux' ? { [BILLING_TAG]: billing } : undefined;
  const tags = mergeTags(withoutRecordedTags(resource.tags), fromUsers, fixed, recordOfTags(fromUsers));
  return digestOf(tags) === digestOf(resource.tags) ? undefined : tags;
}

function missingIdentities(services: Pick<Services, 'options'>, vm: Vm, wanted: Wanted): string[] {
  if (!usersTagsFor(services, vm, wanted) || vm.provisioningState === 'Deleting') return [];
  const held = new Set(vm.identityIds.map((id) => id.toLowerCase()));
  return wanted.identityIds.filter((id) => !held.has(id.toLowerCase()));
}

function heldOf(vm: Vm, ids: readonly string[]): string[] {
  return vm.identityIds.filter((held) => ids.some((id) => isSameId(held, id)));
}

/** A VM whose kubelet signs in with an earlier identity keeps them all, until drift replaces it. */
function surplusIdentities(
  { options }: Pick<Services, 'options'>,
  vm: Vm,
  { dropped, kubeletIdentity }: Wanted,
): string[] {
  const own = readOwnTags(vm.tags, options.cluster.name);
  if (!own || own.claim !== parseVmName(vm.name)?.claim || vm.provisioningState === 'Deleting') return [];
  const signsInAs = own['kubelet-identity'];
  return signsInAs && signsInAs.toLowerCase() !== kubeletIdentity?.toLowerCase() ? [] : heldOf(vm, dropped);
}

/** A patch replaces all tags, so each resource is read again just before it. */
async function update(
  services: Pick<Services, 'log' | 'machines' | 'options'>,
  name: string,
  wanted: Wanted,
): Promise<undefined> {
  const { machines, log } = services;
  const vm = await machines.getVm(name);
  if (!vm || vm.provisioningState === 'Creating') return;
  const tags = newTagsOf(services, vm, wanted);
  const identityIds = missingIdentities(services, vm, wanted);
  const droppedIdentityIds = surplusIdentities(services, vm, wanted);
  if (tags || identityIds.length + droppedIdentityIds.length > 0)
    await machines.updateVm(name, { tags, identityIds, droppedIdentityIds });
  const nic = await machines.getNic(name);
  const nicTags = nic && newTagsOf(services, nic, wanted);
  if (nicTags) await machines.updateNicTags(name, nicTags);
  log.info({ event: 'vm-updated', vm: name }, `Updated the tags and identities of ${name}`);
}

async function updateSome({ services, ledger }: SyncRun, wanted: Wanted, since: number): Promise<number | undefined> {
  const { machines, clock } = services;
  // Launches that queue for their slots are using all of the network's rate.
  if (ledger.stored.value.nextSlot > clock.now()) return MINUTE;
  const vms = await machines.listVms();
  const nics = (await machines.listNics()).filter(({ vmId }) => vmId);
  const behind = [
    ...[...vms, ...nics].filter((resource) => newTagsOf(services, resource, wanted)),
    ...vms.filter(
      (vm) => missingIdentities(services, vm, wanted).length + surplusIdentities(services, vm, wanted).length > 0,
    ),
  ];
  const names = [...new Set(behind.map(({ name }) => name))];
  await forSome(services, names, (name) => update(services, name, wanted), PACE);
  if (names.length > 0) return MINUTE;
  if (clock.now() < since + STRAGGLERS) return since + STRAGGLERS - clock.now();
  if (vms.every((vm) => heldOf(vm, wanted.dropped).length === 0)) await forgetIdentities(services, wanted.dropped);
  return undefined;
}

/** Patches changed tags and identities onto running VMs and their NICs. */
export async function updateInPlace(run: SyncRun): Promise<Chore> {
  const { options, discovery } = run.services;
  const { identityIds, kubeletIdentityClientId: kubeletIdentity } = (await discovery.settings()).nodes;
  const tags = new Map(
    run.classes.map(({ nodeClass }) => [
      classKey(classRefOf(nodeClass)),
      userTags(options.nodes.tags, nodeClass.spec.tags),
    ]),
  );
  const patchSome = async (since: number): Promise<number | undefined> => {
    const dropped = await droppedIdentities(run.services, identityIds);
    return updateSome(run, { tags, identityIds, dropped, kubeletIdentity }, since);
  };
  return { inputs: [[...tags], identityIds, options.nodes.identityIds], run: patchSome };
}
