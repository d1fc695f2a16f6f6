import { z } from 'zod';
import type { Clock } from '../../base/clock.ts';
import type { Discovery, Options } from '../../options/types.ts';
import type { Inspection, Machines, Region } from '../../ports/arm.ts';
import type { ItemStore } from '../../ports/store.ts';
import { listOrEmpty } from './answers.ts';
import { ArmClient, pathOf } from './arm-client.ts';
import { createDiscovery } from './discovery/discovery.ts';
import { readManagedCluster } from './discovery/managed-cluster.ts';
import { createMachines } from './machines.ts';
import { createRegion } from './region.ts';
import type { ArmTransport } from './transport.ts';

export interface ArmAdapters {
  machines: Machines;
  region: Region;
  discovery: Discovery;
  inspection: Inspection;
}

export interface ArmContext {
  options: Options;
  clock: Clock;
  /** Where discovery keeps its answers between processes. */
  store?: ItemStore;
}

const grantSchema = z.object({ actions: listOrEmpty(z.string()), notActions: listOrEmpty(z.string()) });

function createInspection(arm: ArmClient, options: Options): Inspection {
  return {
    async listPermissions(scope) {
      const path = `${pathOf('', ...scope.split('/').slice(1))}/providers/Microsoft.Authorization/permissions`;
      return arm.list({ call: 'listPermissions', path, query: { 'api-version': '2022-04-01' } }, grantSchema);
    },
    async isNodeGroupLockedDown() {
      if (options.cluster.kind !== 'aks') return false;
      const { properties } = await readManagedCluster(arm, options);
      return properties.nodeResourceGroupProfile?.restrictionLevel === 'ReadOnly';
    },
  };
}

/** Everything above the wire, which is the same for Azure and for its stand-in. */
export function armOver(transport: ArmTransport, context: ArmContext): ArmAdapters {
  const arm = new ArmClient(transport);
  const discovery = createDiscovery(arm, context);
  const { subscriptionId } = context.options.azure;
  return {
    machines: createMachines(arm, subscriptionId, discovery, context.clock),
    region: createRegion(arm, subscriptionId, discovery),
    discovery,
    inspection: createInspection(arm, context.options),
  };
}
