import { messageOf } from '../../shared/base/errors.ts';
import { inParallel } from '../../shared/base/parallel.ts';
import { fromProviderId, parentOf, parseResourceId, resourceGroupId } from '../../shared/base/resource-id.ts';
import type { ClusterSettings, Options } from '../../shared/options/types.ts';
import { isAllowed, type PermissionScope, requiredPermissions } from '../../shared/ports/arm-permissions.ts';
import type { Services } from '../../shared/services/services.ts';
import { type Finding, failed, ok, warning } from '../../shared/telemetry/health.ts';
import { subnetsInUse } from './azure-checks.ts';
import type { Stored } from './stored.ts';

const PARALLEL_READS = 4;
const FIX =
  'Run joiner deploy again, with --grant for a VNet, image, identity, encryption set or reservation group, or --read-vms-in for ' +
  "another VM's group. A new role can take ten minutes.";

function instanceGroups({ metadata }: Options, { view }: Stored): string[] {
  if (!metadata.syncForeignNodes || metadata.source !== 'arm') return [];
  const ids = (view?.nodes ?? []).flatMap(
    ({ providerId }) => parseResourceId(fromProviderId(providerId ?? '') ?? '') ?? [],
  );
  return [...new Set(ids.map((id) => resourceGroupId(id.subscriptionId, id.resourceGroup.toLowerCase())))];
}

/** For each kind of scope, the ARM IDs on which this deployment needs an action. */
function placesOf(
  options: Options,
  settings: ClusterSettings,
  stored: Stored,
): Record<PermissionScope, (action: string) => string[]> {
  const { azure, cluster } = options;
  const isAks = cluster.kind === 'aks';
  const nodeGroup = resourceGroupId(azure.subscriptionId, settings.nodes.resourceGroup);
  const clusterGroup = resourceGroupId(azure.subscriptionId, cluster.resourceGroup ?? '');
  const subnets = [...subnetsInUse(stored.classes, settings).keys()];
  const images = stored.classes.flatMap((each) =>
    each.kind === 'VMNodeClass' ? each.spec.images.flatMap(({ id }) => (id && parseResourceId(id) ? id : [])) : [],
  );
  const isGallery = (text: string): boolean => /\/galleries\//i.test(text);
  return {
    // ARM lists rights only on a group or a resource, where those of the subscription are inherited.
    subscription: () => [nodeGroup],
    cluster: () =>
      isAks ? [`${clusterGroup}/providers/Microsoft.ContainerService/managedClusters/${cluster.name}`] : [],
    'node-resource-group': () => [nodeGroup],
    vnet: (action) => (action.includes('/subnets/') ? subnets : isAks ? subnets.map(parentOf) : []),
    'node-identity': () => settings.nodes.identityIds,
    image: (action) => images.filter((id) => isGallery(id) === isGallery(action)),
    'disk-encryption-set': () => (settings.nodes.diskEncryptionSetId ? [settings.nodes.diskEncryptionSetId] : []),
    'capacity-reservation-group': () => stored.classes.flatMap(({ spec }) => spec.capacityReservationGroupID ?? []),
    'instance-resource-group': () => instanceGroups(options, stored),
  };
}

export async function checkArmPermissions(
  services: Pick<Services, 'discovery' | 'inspection' | 'options'>,
  stored: Stored,
): Promise<Finding> {
  const { options, discovery, inspection } = services;
  const places = placesOf(options, await discovery.settings(), stored);
  const needs = new Map<string, Set<string>>();
  for (const { action, scope } of requiredPermissions()) {
    for (const id of places[scope](action)) needs.set(id, (needs.get(id) ?? new Set<string>()).add(action));
  }
  const findings = await inParallel([...needs], PARALLEL_READS, async ([id, actions]) => {
    try {
      const grants = await inspection.listPermissions(id);
      const missing = [...actions].filter((action) => !isAllowed(grants, action));
      const stopsReads = missing.some((action) => /\/(read|listClusterUserCredential\/action)$/.test(action));
      return missing.length > 0 ? [{ stopsReads, text: `The functions lack ${missing.join(', ')} on ${id}` }] : [];
    } catch (error) {
      return [{ stopsReads: true, text: `The rights on ${id} cannot be read: ${messageOf(error)}` }];
    }
  });
  const gaps = findings.flat();
  if (gaps.length === 0) return ok(`The functions have every action that they need, on ${needs.size} scopes.`);
  // An observer writes nothing, but it will once it is made active.
  const matters = options.mode === 'active' || gaps.some(({ stopsReads }) => stopsReads);
  return (matters ? failed : warning)(gaps.map(({ text }) => text).join('\n'), FIX);
}
