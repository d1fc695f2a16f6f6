import { z } from 'zod';
import { isSameId, nameOf, parseResourceId } from '../../shared/base/resource-id.ts';
import { readOwnTags } from '../../shared/domain/claims/tags.ts';
import type { Outputs } from '../deploy/record.ts';
import { argv, CommandError, type Shell } from '../deploy/shell.ts';

const resourcesSchema = z.array(z.object({ id: z.string(), tags: z.record(z.string(), z.string()).nullish() }));
const assignmentsSchema = z.array(z.object({ id: z.string(), principalId: z.string(), roleDefinitionId: z.string() }));

export async function hasFunctionApp(shell: Shell, { functionAppId }: Outputs): Promise<boolean> {
  try {
    await shell.run(argv('az', 'resource show', { ids: functionAppId, output: 'none' }));
    return true;
  } catch (error) {
    if (error instanceof CommandError && /Resource(Group)?NotFound/.test(error.stderr)) return false;
    throw error;
  }
}

/** Deleted, not stopped: a later start would undo the rest. */
export async function deleteFunctionApp(shell: Shell, { functionAppId }: Outputs): Promise<void> {
  await shell.run(argv('az', 'resource delete', { ids: functionAppId }));
}

/** VMs, NICs, disks and addresses that carry this cluster's tags. */
export async function listOwnResources(shell: Shell, { settings }: Outputs): Promise<string[]> {
  const {
    AZURE_SUBSCRIPTION_ID: subscription,
    AZURE_NODE_RESOURCE_GROUP: group,
    CLUSTER_NAME: cluster = '',
  } = settings;
  const list = argv('az', 'resource list', { subscription, 'resource-group': group, output: 'json' });
  const resources = await shell.read(list, resourcesSchema, []);
  return resources
    .filter(({ id, tags }) => parseResourceId(id)?.names.length === 1 && readOwnTags(tags ?? {}, cluster))
    .map(({ id }) => nameOf(id));
}

/** All that the two identities hold, and the custom roles. A principal that the user brought keeps its other rights. */
export async function removeRoles(shell: Shell, outputs: Outputs, isForwarderOurs: boolean): Promise<void> {
  const ownGroup = `${outputs.functionAppId.split('/', 5).join('/')}/`.toLowerCase();
  const isOurs = ({ id, principalId, roleDefinitionId }: z.infer<typeof assignmentsSchema>[number]): boolean =>
    principalId === outputs.functionsPrincipalId ||
    (principalId === outputs.forwarderPrincipalId && (isForwarderOurs || id.toLowerCase().startsWith(ownGroup))) ||
    outputs.roleNames.some((name) => isSameId(name, nameOf(roleDefinitionId)));
  const assumed = [{ id: 'EACH-ASSIGNMENT', principalId: outputs.functionsPrincipalId, roleDefinitionId: '' }];
  for (const subscription of outputs.roleScopes.map(nameOf)) {
    const list = argv('az', 'role assignment list', { subscription, all: true, output: 'json' });
    for (const { id } of (await shell.read(list, assignmentsSchema, assumed)).filter(isOurs)) {
      await shell.run(argv('az', 'role assignment delete', { subscription, ids: id }));
    }
  }
  for (const name of outputs.roleNames) {
    const command = argv('az', 'role definition delete', {
      subscription: outputs.settings.AZURE_SUBSCRIPTION_ID,
      name,
    });
    await shell.patiently(/RoleDefinitionHasAssignments/, () => shell.run(command));
  }
}
