import type { Outputs } from '../deploy/record.ts';
import { hasOwnRole, removeAssignments } from '../deploy/revoke.ts';
import { argv, CommandError, type Shell } from '../deploy/shell.ts';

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

/** All that the two identities hold, and the custom roles. A principal that the user brought keeps its other rights. */
export async function removeRoles(shell: Shell, outputs: Outputs, isForwarderOurs: boolean): Promise<void> {
  const ownGroup = `${outputs.functionAppId.split('/', 5).join('/')}/`.toLowerCase();
  await removeAssignments(shell, outputs, (assignment) => {
    const { id, principalId } = assignment;
    if (principalId === outputs.functionsPrincipalId || hasOwnRole(assignment, outputs)) return true;
    return principalId === outputs.forwarderPrincipalId && (isForwarderOurs || id.toLowerCase().startsWith(ownGroup));
  });
  for (const name of outputs.roleNames) {
    const command = argv('az', 'role definition delete', {
      subscription: outputs.settings.AZURE_SUBSCRIPTION_ID,
      name,
    });
    await shell.patiently(/RoleDefinitionHasAssignments/, () => shell.run(command));
  }
}
