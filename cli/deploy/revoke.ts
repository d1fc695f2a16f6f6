import { z } from 'zod';
import { isSameId, nameOf } from '../../shared/base/resource-id.ts';
import { type Blueprint, nodePartIds } from './blueprint.ts';
import type { Choices } from './choices.ts';
import { type Outputs, ownGroupOf } from './record.ts';
import { argv, type Shell } from './shell.ts';

const assignmentSchema = z.object({ id: z.string(), principalId: z.string(), roleDefinitionId: z.string() });
export type Assignment = z.infer<typeof assignmentSchema>;

/** What an earlier run granted and this one does not. A deployment by itself never takes a role away. */
export interface Dropped {
  scopes: string[];
  operators: string[];
}

function without(ids: string[] = [], kept: string[] = []): string[] {
  return ids.filter((id) => !kept.some((other) => isSameId(id, other)));
}

/** As infra/modules/roles.bicep has it: a subnet's grant is on its VNet. */
function holderOf(id: string): string {
  return id.split('/', 9).join('/');
}

function scopeOf({ id }: Assignment): string {
  return id.split('/').slice(0, -4).join('/');
}

/** All that the template names carry the app's name, but for the workbook, whose name must be a GUID. */
function isOnOwnResource(assignment: Assignment, { functionAppId, workbookId = functionAppId }: Outputs): boolean {
  const name = nameOf(holderOf(scopeOf(assignment)));
  return [functionAppId, workbookId].some((id) => isSameId(name, nameOf(id)));
}

export function findDropped(earlier: Choices | undefined, blueprint: Blueprint, deployer: string): Dropped {
  const { choices, options } = blueprint;
  const groups = without(earlier?.readVmsIn, [...(choices.readVmsIn ?? []), options.nodes.resourceGroup ?? '']);
  return {
    scopes: [
      ...without(earlier?.grant?.map(holderOf), nodePartIds(blueprint).map(holderOf)),
      ...groups.map((group) => `/subscriptions/${options.azure.subscriptionId}/resourceGroups/${group}`),
    ],
    operators: without(earlier?.operator, [...(choices.operator ?? []), deployer]),
  };
}

export async function removeAssignments(
  shell: Shell,
  outputs: Outputs,
  mustGo: (assignment: Assignment) => boolean,
): Promise<void> {
  const assumed = [{ id: 'EACH-ASSIGNMENT', principalId: outputs.functionsPrincipalId, roleDefinitionId: '' }];
  for (const subscription of outputs.roleScopes.map(nameOf)) {
    const list = argv('az', 'role assignment list', { subscription, all: true, output: 'json' });
    for (const { id } of (await shell.read(list, z.array(assignmentSchema), assumed)).filter(mustGo)) {
      await shell.run(argv('az', 'role assignment delete', { subscription, ids: id }));
    }
  }
}

export function hasOwnRole({ roleDefinitionId }: Assignment, { roleNames }: Outputs): boolean {
  return roleNames.some((name) => isSameId(name, nameOf(roleDefinitionId)));
}

async function removeFromCosmos(shell: Shell, outputs: Outputs, isDropped: (id: string) => boolean): Promise<void> {
  const account = { ...ownGroupOf(outputs), 'account-name': nameOf(outputs.functionAppId) };
  const list = argv('az', 'cosmosdb sql role assignment list', { ...account, output: 'json' });
  for (const { id, principalId } of await shell.read(list, z.array(assignmentSchema), [])) {
    if (!isDropped(principalId)) continue;
    await shell.run(
      argv('az', 'cosmosdb sql role assignment delete', { ...account, 'role-assignment-id': id, yes: true }),
    );
  }
}

/**
 * Comes before the template, which replaces the record of what was granted, and which ARM refuses while a custom role
 * is still assigned in a subscription that it no longer names.
 */
export async function revoke(shell: Shell, outputs: Outputs, { scopes, operators }: Dropped): Promise<void> {
  if (scopes.length + operators.length === 0) return;
  shell.step(`Revoking the roles of what is no longer named: ${[...scopes, ...operators].join(', ')}`);
  const isDropped = (principalId: string): boolean => operators.some((id) => isSameId(id, principalId));
  await removeAssignments(shell, outputs, (assignment) => {
    if (isDropped(assignment.principalId)) return isOnOwnResource(assignment, outputs);
    return hasOwnRole(assignment, outputs) && scopes.some((scope) => isSameId(scope, scopeOf(assignment)));
  });
  if (operators.length > 0) await removeFromCosmos(shell, outputs, isDropped);
}

/** Comes after the chart, since the forwarder sends as the old principal until then. */
export async function revokeOldSender(shell: Shell, before: Outputs, now: Outputs): Promise<void> {
  if (shell.isDry || isSameId(before.forwarderPrincipalId, now.forwarderPrincipalId)) return;
  shell.step("Revoking the forwarder's earlier sign-in");
  await removeAssignments(shell, now, (assignment) => {
    const isOnTopic = scopeOf(assignment).includes('/topics/') && isOnOwnResource(assignment, now);
    return isOnTopic && isSameId(assignment.principalId, before.forwarderPrincipalId);
  });
}
