import { z } from 'zod';
import type { Clock } from '../../base/clock.ts';
import { resourceGroupId } from '../../base/resource-id.ts';
import type { Discovery } from '../../options/types.ts';
import { type Machines, RequestRefused, type Vm } from '../../ports/arm.ts';
import { diskSchema, identitySchema, nicSchema, publicIpSchema, text, vmSchema } from './answers.ts';
import { type ArmClient, pathOf } from './arm-client.ts';
import { BILLING_EXTENSION, billingExtensionBody, identityBody, nicBody, publicIpBody, vmBody } from './bodies.ts';
import { createInstances } from './instances.ts';
import { untilProvisioned } from './provisioned.ts';

const VMS = 'Microsoft.Compute/virtualMachines';
const DISKS = 'Microsoft.Compute/disks';
const NICS = 'Microsoft.Network/networkInterfaces';
const PUBLIC_IPS = 'Microsoft.Network/publicIPAddresses';

const hasSystemIdentitySchema = z
  .object({ identity: identitySchema })
  .transform(({ identity }) => identity?.type?.includes('SystemAssigned') ?? false);

export function createMachines(arm: ArmClient, subscriptionId: string, discovery: Discovery, clock: Clock): Machines {
  const location = async (): Promise<string> => (await discovery.settings()).location;

  async function at(type: string, ...names: string[]): Promise<string> {
    const { nodes } = await discovery.settings();
    return pathOf(`${resourceGroupId(subscriptionId, nodes.resourceGroup)}/providers/${type}`, ...names);
  }

  async function getVm(name: string): Promise<Vm | undefined> {
    return arm.find({ call: 'getVm', path: await at(VMS, name), query: { $expand: 'instanceView' } }, vmSchema);
  }

  return {
    ...createInstances(arm),

    async createPublicIp(spec) {
      const body = publicIpBody(spec, await location());
      const path = await at(PUBLIC_IPS, spec.name);
      const ip = await arm.fetch({ call: 'putPublicIp', path, body }, publicIpSchema);
      return untilProvisioned(clock, ip, () => arm.find({ call: 'getPublicIp', path }, publicIpSchema));
    },
    listPublicIps: async () => arm.list({ call: 'listPublicIps', path: await at(PUBLIC_IPS) }, publicIpSchema),
    deletePublicIp: async (name) => arm.change({ call: 'deletePublicIp', path: await at(PUBLIC_IPS, name) }),

    async createNic(spec) {
      const body = nicBody(spec, await location());
      const path = await at(NICS, spec.name);
      const nic = await arm.fetch({ call: 'putNic', path, body }, nicSchema);
      return untilProvisioned(clock, nic, () => arm.find({ call: 'getNic', path }, nicSchema));
    },
    getNic: async (name) => arm.find({ call: 'getNic', path: await at(NICS, name) }, nicSchema),
    listNics: async () => arm.list({ call: 'listNics', path: await at(NICS) }, nicSchema),
    updateNicTags: async (name, tags) => arm.change({ call: 'patchNic', path: await at(NICS, name), body: { tags } }),
    deleteNic: async (name) => arm.change({ call: 'deleteNic', path: await at(NICS, name) }),

    async createVm(spec) {
      const body = vmBody(spec, await location());
      try {
        return await arm.fetch({ call: 'putVm', path: await at(VMS, spec.name), body, createOnly: true }, vmSchema);
      } catch (error) {
        // A repeat can be refused on any ground, such as the quota that the first request took. The caller
        // falls back to another VM on a refusal, so it must be sure that there is none.
        const existing = error instanceof RequestRefused && (await getVm(spec.name));
        if (existing) return existing;
        throw error;
      }
    },
    getVm,
    listVms: async () => arm.list({ call: 'listVms', path: await at(VMS) }, vmSchema),

    async updateVm(name, { tags, identityIds = [] }) {
      const path = await at(VMS, name);
      // A policy may have given the VM an identity of its own, which a patch that omits it would remove.
      const hasOwn = identityIds.length > 0 && (await arm.find({ call: 'getVm', path }, hasSystemIdentitySchema));
      await arm.change({ call: 'patchVm', path, body: { tags, identity: identityBody(identityIds, hasOwn) } });
    },
    async addBillingExtension(vmName, tags) {
      const path = await at(VMS, vmName, 'extensions', BILLING_EXTENSION);
      await arm.change({ call: 'putExtension', path, body: billingExtensionBody(tags, await location()) });
    },
    async deleteVm(name) {
      await arm.change({ call: 'deleteVm', path: await at(VMS, name), query: { forceDeletion: 'true' } });
    },
    async getBootLog(name) {
      const request = { call: 'getBootLog', path: await at(VMS, name, 'retrieveBootDiagnosticsData') } as const;
      const blob = (await arm.find(request, z.object({ serialConsoleLogBlobUri: text })))?.serialConsoleLogBlobUri;
      return blob && arm.find({ ...request, blob }, z.string());
    },

    listDisks: async () => arm.list({ call: 'listDisks', path: await at(DISKS) }, diskSchema),
    deleteDisk: async (name) => arm.change({ call: 'deleteDisk', path: await at(DISKS, name) }),
  };
}
