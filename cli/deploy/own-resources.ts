import { z } from 'zod';
import { isResourceOfType, nameOf, parseResourceId } from '../../shared/base/resource-id.ts';
import { readOwnTags } from '../../shared/domain/claims/tags.ts';
import type { Settings } from './choices.ts';
import { argv, type Shell } from './shell.ts';

/** As infra/main.bicep names them. The group may hold the user's own resources too. */
const OWN_NAME = /^joiner-[a-z0-9]{13}$/;

const resourceSchema = z.object({
  id: z.string(),
  location: z.string().nullish(),
  tags: z.record(z.string(), z.string()).nullish(),
});
type Resource = z.infer<typeof resourceSchema>;

/** What earlier runs have made, whether or not they finished. */
export interface OwnGroup {
  exists: boolean;
  bus?: Resource;
  cosmos?: Resource;
  app?: Resource;
}

function listResources(shell: Shell, subscription?: string, group?: string): Promise<Resource[]> {
  const list = argv('az', 'resource list', { subscription, 'resource-group': group, output: 'json' });
  return shell.read(list, z.array(resourceSchema), []);
}

export async function readOwnGroup(shell: Shell, subscription?: string, name?: string): Promise<OwnGroup> {
  const exists = await shell.read(
    argv('az', 'group exists', { subscription, name, output: 'json' }),
    z.boolean(),
    false,
  );
  const resources = exists ? await listResources(shell, subscription, name) : [];
  const find = (type: string): Resource | undefined =>
    resources.find(({ id }) => isResourceOfType(id, type) && OWN_NAME.test(nameOf(id)));
  return {
    exists,
    bus: find('Microsoft.ServiceBus/namespaces'),
    cosmos: find('Microsoft.DocumentDB/databaseAccounts'),
    app: find('Microsoft.Web/sites'),
  };
}

/** The IDs of the VMs, NICs, disks and addresses that carry this cluster's tags. */
export async function listNodeResources(shell: Shell, settings: Settings): Promise<string[]> {
  const resources = await listResources(shell, settings.AZURE_SUBSCRIPTION_ID, settings.AZURE_NODE_RESOURCE_GROUP);
  return resources
    .filter(
      ({ id, tags }) => parseResourceId(id)?.names.length === 1 && readOwnTags(tags ?? {}, settings.CLUSTER_NAME ?? ''),
    )
    .map(({ id }) => id);
}

export async function listVms(shell: Shell, settings: Settings): Promise<string[]> {
  const ids = await listNodeResources(shell, settings);
  return ids.filter((id) => isResourceOfType(id, 'Microsoft.Compute/virtualMachines'));
}
