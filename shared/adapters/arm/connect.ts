import { z } from 'zod';
import type { Clock } from '../../base/clock.ts';
import type { Discovery, Options } from '../../options/types.ts';
import type { Inspection, Machines, Region } from '../../ports/arm.ts';
import type { ItemStore } from '../../ports/store.ts';
import { type ArmAccess, ArmClient } from './arm-client.ts';
import { createDiscovery } from './discovery/discovery.ts';
import { readManagedCluster } from './discovery/managed-cluster.ts';
import { createMachines } from './machines.ts';
import { createRegion } from './region.ts';

export interface ArmAdapters {
  machines: Machines;
  region: Region;
  discovery: Discovery;
  inspection: Inspection;
}

const actions = z
  .array(z.string())
  .nullish()
  .transform((all) => all ?? []);
const grantSchema = z.object({ actions, notActions: actions });

function createInspection(arm: ArmClient, options: Options): Inspection {
  return {
    async listPermissions(scope) {
      const path = `${scope}/providers/Microsoft.Authorization/permissions`;
      return arm.listRest(path, { 'api-version': '2022-04-01' }, grantSchema);
    },
    async isNodeGroupLockedDown() {
      if (options.cluster.kind !== 'aks') return false;
      return (await readManagedCluster(arm, options)).nodeResourceGroupProfile?.restrictionLevel === 'ReadOnly';
    },
  };
}

/** `store` is where discovery keeps its answers between processes. */
export function connectArm(connection: ArmAccess & { options: Options; clock: Clock; store?: ItemStore }): ArmAdapters {
  const { options } = connection;
  const arm = new ArmClient(connection, options.azure.subscriptionId);
  const discovery = createDiscovery(arm, connection);
  return {
    machines: createMachines(arm, { ...connection, discovery }),
    region: createRegion(arm, discovery),
    discovery,
    inspection: createInspection(arm, options),
  };
}
