import { setImmediate } from 'node:timers/promises';
import { onTestFinished } from 'vitest';
import { LOCAL, LOCAL_SSH_PUBLIC_KEY } from '../../local/azure/identities.ts';
import {
  type AzureConnection,
  SimulatedAzure,
  type SimulatedAzureSettings,
} from '../../local/azure/simulated-azure.ts';
import { MemoryStore } from '../../local/cosmos/memory-store.ts';
import { seededRandom } from '../../local/seeded-random.ts';
import { localSettings } from '../../local/settings.ts';
import { VirtualClock } from '../../local/virtual-clock.ts';
import { connectArm } from '../../shared/adapters/arm/connect.ts';
import { connectSecrets } from '../../shared/adapters/key-vault/connect.ts';
import { connectPrices } from '../../shared/adapters/prices/connect.ts';
import { parseOptions } from '../../shared/options/parse.ts';
import type { NicSpec, VmSpec } from '../../shared/ports/arm.ts';
import { serveAzure } from '../wire/servers/arm.ts';

export const CONNECTIONS = ['in memory', 'through the SDKs'] as const;
const SUBSCRIPTION = `/subscriptions/${LOCAL.subscriptionId}`;
export const NODE_GROUP = `${SUBSCRIPTION}/resourceGroups/${LOCAL.nodeResourceGroup}`;
export const OTHER_GROUP = `${SUBSCRIPTION}/resourceGroups/platform`;
export const UBUNTU_GALLERY = 'AKSUbuntu-38d80f77-467a-481f-a8d4-09b6d4220bd2';
export const IMAGE_ID = `/CommunityGalleries/${UBUNTU_GALLERY}/images/2404gen2containerd/versions/202601.13.0`;
export const CUSTOM_DATA = `#cloud-config\n# ${'token abcdef.0123456789abcdef '.repeat(8)}é`;

function sku(name: string, family: string, capabilities: Record<string, string>, restrictions: object[] = []) {
  return {
    resourceType: 'virtualMachines',
    name,
    family,
    capabilities: Object.entries({ HyperVGenerations: 'V1,V2', ...capabilities }).map(([name, value]) => ({
      name,
      value,
    })),
    locationInfo: [
      { location: 'WestEurope', zones: ['2', '1', '3'], zoneDetails: [{ Name: ['1'], capabilities: [] }] },
    ],
    restrictions,
  };
}

export const SKUS = [
  sku('Standard_D4ds_v5', 'standardDDSv5Family', {
    vCPUs: '4',
    LowPriorityCapable: 'True',
    AcceleratedNetworkingEnabled: 'True',
    EncryptionAtHostSupported: 'True',
    EphemeralOSDiskSupported: 'True',
    MaxResourceVolumeMB: '153600',
  }),
  sku('Standard_B2s', 'standardBSFamily', { vCPUs: '2' }, [
    { type: 'Zone', values: ['westeurope'], restrictionInfo: { zones: ['3'] } },
  ]),
  sku('Standard_D2s_v6', 'StandardDsv6Family', { vCPUs: '2', DiskControllerTypes: 'NVMe' }),
  sku('Standard_D2ps_v5', 'standardDPSv5Family', { vCPUs: '2', CpuArchitectureType: 'Arm64' }),
];

export const PRICES = ['westeurope', 'eastus', "o'region"].flatMap((armRegionName) =>
  SKUS.map(({ name }) => ({ armSkuName: name, armRegionName, type: 'Consumption', retailPrice: 0.1 })),
);

/** A simulated Azure with the adapters on it, closed when the test ends. */
export async function startAzure(
  connection: (typeof CONNECTIONS)[number],
  { env, ...settings }: Partial<SimulatedAzureSettings> & { env?: Record<string, string> } = {},
) {
  const clock = new VirtualClock();
  const store = new MemoryStore({ clock });
  const base = { clock, random: seededRandom(1), location: 'westeurope', skus: SKUS, prices: PRICES };
  const azure = new SimulatedAzure({ ...base, pageSize: 2, ...settings });
  const options = parseOptions(localSettings(env));
  const server = connection === 'in memory' ? undefined : await serveAzure(azure);
  onTestFinished(() => server?.close());

  function connect(): AzureConnection {
    if (!server) return azure.connect(options, store);
    return {
      ...connectArm({ ...server, options, clock, store }),
      prices: connectPrices({ clock, url: server.pricesUrl, clientOptions: server.clientOptions }),
      secrets: connectSecrets(server),
    };
  }
  const adapters = connect();

  const nicSpec = (name: string, change: Partial<NicSpec> = {}): NicSpec => ({
    ...{ name, tags: { owner: 'test' }, subnetId: azure.subnetId },
    ...{ backendPoolIds: [], acceleratedNetworking: false, secondaryAddresses: 0, ...change },
  });
  const launch = async (name: string, change: Partial<VmSpec> = {}, nic: Partial<NicSpec> = {}) => {
    await adapters.machines.createNic(nicSpec(name, nic));
    return adapters.machines.createVm(vmSpec(name, change));
  };
  return { ...adapters, azure, clock, store, options, server, connect, nicSpec, launch };
}

export function vmSpec(name: string, change: Partial<VmSpec> = {}): VmSpec {
  return {
    name,
    tags: { owner: 'test' },
    size: 'Standard_D4ds_v5',
    zone: '1',
    capacityType: 'on-demand',
    image: { kind: 'community', id: IMAGE_ID },
    nicId: `${NODE_GROUP}/providers/Microsoft.Network/networkInterfaces/${name}`,
    identityIds: [],
    osDisk: { sizeGb: 128 },
    adminUsername: 'azureuser',
    sshPublicKey: LOCAL_SSH_PUBLIC_KEY,
    customData: CUSTOM_DATA,
    ...change,
  };
}

export function identityId(name: string): string {
  return `${OTHER_GROUP}/providers/Microsoft.ManagedIdentity/userAssignedIdentities/${name}`;
}

export function armError(status: number, code: string, message = 'No.', retryAfter?: string) {
  return { status, retryAfter, body: { error: { code, message } } };
}

/** The adapter's sleeps, which have no signal, move the clock. So no time passes while a request is on the wire. */
export async function whileTimePasses<T>(clock: VirtualClock, call: () => Promise<T>): Promise<T> {
  const sleep = clock.sleep.bind(clock);
  clock.sleep = (ms, signal) => (signal ? sleep(ms, signal) : setImmediate().then(() => clock.advance(ms)));
  return call().finally(() => {
    clock.sleep = sleep;
  });
}
