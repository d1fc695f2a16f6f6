import { z } from 'zod';
import type { Clock } from '../../base/clock.ts';
import { TransientError } from '../../base/errors.ts';
import type { Discovery, Options } from '../../options/types.ts';
import { type Machines, RequestRefused, type Vm, type VmSpec } from '../../ports/arm.ts';
import { type AzureClientOptions, createGetter, unanswered } from '../azure-http.ts';
import { namedSchema, parse, toDisk, toNic, toResource, toVm } from './answers.ts';
import { type ArmClient, checkedName, find, read, readAll } from './arm-client.ts';
import { auxiliaryHeaders } from './auxiliary-token.ts';
import { BILLING_EXTENSION, billingExtensionBody, identityPatch, nicBody, publicIpBody, vmBody } from './bodies.ts';
import { createInstances } from './instances.ts';
import { type Begin, provision } from './provisioned.ts';

interface Needs {
  options: Options;
  clock: Clock;
  discovery: Discovery;
  clientOptions?: AzureClientOptions;
}

const acceptedSchema = namedSchema.extend({
  properties: z.object({ provisioningState: z.string(), timeCreated: z.coerce.date() }),
});

/**
 * No poller is run to its end: a handler does not wait for a VM, and what became of a change is read from
 * the resource, by whichever instance comes next.
 */
export function createMachines(arm: ArmClient, needs: Needs): Machines {
  const { discovery, clock } = needs;
  const location = async (): Promise<string> => (await discovery.settings()).location;
  const group = async (): Promise<string> => (await discovery.settings()).nodes.resourceGroup;
  const at = async (name: string): Promise<[string, string]> => [await group(), checkedName(name)];
  const vms = async () => (await arm.compute()).virtualMachines;
  const disks = async () => (await arm.compute()).disks;
  const nics = async () => (await arm.network()).networkInterfaces;
  const publicIps = async () => (await arm.network()).publicIPAddresses;
  const headersFor = auxiliaryHeaders(needs);
  let mayNameStandard = true;

  async function getVm(name: string): Promise<Vm | undefined> {
    const vm = await find((await vms()).get(...(await at(name)), { expand: 'instanceView' }));
    return vm && toVm(vm);
  }

  async function putVm(spec: VmSpec): Promise<Vm> {
    const body = vmBody(spec, await location(), mayNameStandard);
    let answer: unknown;
    const poller = (await vms()).createOrUpdate(...(await at(spec.name)), body, {
      ifNoneMatch: '*',
      requestOptions: { headers: await headersFor(spec.image) },
      onResponse: (response) => {
        answer = response.parsedBody;
      },
    });
    try {
      await read(poller.submitted());
    } catch (error) {
      // A subscription that may not name the standard security type has it as its default.
      const needsFeature = error instanceof RequestRefused && error.message.includes('UseStandardSecurityType');
      if (!needsFeature || body.securityProfile?.securityType !== 'Standard') throw error;
      mayNameStandard = false;
      return putVm(spec);
    }
    const { id, name, properties } = parse(acceptedSchema, answer);
    return toVm({ ...body, id, name, ...properties });
  }

  return {
    ...createInstances(arm),

    async createPublicIp(spec) {
      const [client, place, body] = [await publicIps(), await at(spec.name), publicIpBody(spec, await location())];
      const begin: Begin = (options) => client.beginCreateOrUpdate(...place, body, options);
      return toResource(await provision(clock, begin, () => client.get(...place)));
    },
    async listPublicIps() {
      const ips = await readAll((await publicIps()).list(await group()));
      return ips.map((ip) => ({ ...toResource(ip), attached: Boolean(ip.ipConfiguration) }));
    },
    async deletePublicIp(name) {
      await find((await publicIps()).beginDelete(...(await at(name))));
    },

    async createNic(spec) {
      const [client, place, body] = [await nics(), await at(spec.name), nicBody(spec, await location())];
      const begin: Begin = (options) => client.beginCreateOrUpdate(...place, body, options);
      return toNic(await provision(clock, begin, () => client.get(...place)));
    },
    async getNic(name) {
      const nic = await find((await nics()).get(...(await at(name))));
      return nic && toNic(nic);
    },
    listNics: async () => (await readAll((await nics()).list(await group()))).map(toNic),
    async updateNicTags(name, tags) {
      await find((await nics()).updateTags(...(await at(name)), { tags }));
    },
    async deleteNic(name) {
      await find((await nics()).beginDelete(...(await at(name))));
    },

    async createVm(spec) {
      try {
        return await putVm(spec);
      } catch (error) {
        // A repeat can be refused on any ground, such as the quota that the first request took. The caller
        // falls back to another VM on a refusal, so it must be sure that there is none.
        const existing = error instanceof RequestRefused && (await getVm(spec.name));
        if (existing) return existing;
        throw error;
      }
    },
    getVm,
    listVms: async () => (await readAll((await vms()).list(await group()))).map(toVm),
    async updateVm(name, { tags, identityIds = [], droppedIdentityIds = [] }) {
      const [client, place] = [await vms(), await at(name)];
      // A policy may have given the VM an identity of its own, which a patch that omits it would remove.
      const current = identityIds.length + droppedIdentityIds.length > 0 ? await find(client.get(...place)) : undefined;
      const identity = current && identityPatch(current.identity, identityIds, droppedIdentityIds);
      await find(client.update(...place, { tags, identity }).submitted());
    },
    async addBillingExtension(vmName, tags) {
      const [compute, body] = [await arm.compute(), billingExtensionBody(tags, await location())];
      await find(
        compute.virtualMachineExtensions.createOrUpdate(...(await at(vmName)), BILLING_EXTENSION, body).submitted(),
      );
    },
    async deleteVm(name) {
      await find((await vms()).delete(...(await at(name)), { forceDeletion: true }).submitted());
    },
    async getBootLog(name) {
      const links = await find((await vms()).retrieveBootDiagnosticsData(...(await at(name))));
      if (!links?.serialConsoleLogBlobUri) return undefined;
      // The link is signed, so it needs no token and must stay out of messages.
      const get = await createGetter(needs.clientOptions);
      const blob = await get(links.serialConsoleLogBlobUri).catch((error) =>
        Promise.reject(unanswered('Storage', error)),
      );
      if (blob.status === 200) return blob.bodyAsText ?? '';
      if (blob.status === 404) return undefined;
      throw new TransientError(`Storage answered ${blob.status} for the boot log of ${name}`);
    },

    listDisks: async () => (await readAll((await disks()).listByResourceGroup(await group()))).map(toDisk),
    async deleteDisk(name) {
      await find((await disks()).delete(...(await at(name))).submitted());
    },
  };
}
