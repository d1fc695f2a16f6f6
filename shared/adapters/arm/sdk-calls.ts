import type { ComputeManagementClient } from '@azure/arm-compute';
import type { ContainerServiceClient } from '@azure/arm-containerservice';
import type { NetworkManagementClient } from '@azure/arm-network';
import type { PipelineResponse } from '@azure/core-rest-pipeline';
import type { CallName } from '../../ports/arm-permissions.ts';
import type { ArmRequest } from './transport.ts';

export interface CallOptions {
  abortSignal: AbortSignal;
  onResponse(response: PipelineResponse): void;
}

/** The names in a request's path after the subscription: its resource group or location, then from parent to child. */
export type PathNames = [string, string, string, string, string, string];

type SdkCall<Client> = (
  client: Client,
  names: PathNames,
  options: CallOptions,
  request: ArmRequest,
) => PromiseLike<unknown>;
export type SdkCalls<Client> = Partial<Record<CallName, SdkCall<Client>>>;

const USERS_KEYS: ReadonlySet<string> = new Set(['tags', 'userAssignedIdentities']);

function flatten(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(flatten);
  if (typeof value !== 'object' || value === null) return value;
  const fields = Object.entries(value).map(([key, field]) => [key, USERS_KEYS.has(key) ? field : flatten(field)]);
  const { properties, ...rest } = Object.fromEntries(fields);
  return { ...rest, ...properties };
}

/** The SDKs' models are the REST bodies with each `properties` lifted. A contract test shows that they lose no field. */
function model<Model>(request: ArmRequest): Model {
  return flatten(request.body) as Model;
}

function expand(request: ArmRequest): { expand?: 'instanceView' } {
  return request.query?.$expand ? { expand: 'instanceView' } : {};
}

const getVm: SdkCall<ComputeManagementClient> = (sdk, [group, name], options, request) =>
  sdk.virtualMachines.get(group, name, { ...options, ...expand(request) });

export const COMPUTE_CALLS: SdkCalls<ComputeManagementClient> = {
  putVm: (sdk, [group, name], options, request) =>
    sdk.virtualMachines.createOrUpdate(group, name, model(request), {
      ...options,
      ifNoneMatch: request.createOnly ? '*' : undefined,
    }),
  getVm,
  getInstanceVm: getVm,
  listVms: (sdk, [group], options) => sdk.virtualMachines.list(group, options).next(),
  patchVm: (sdk, [group, name], options, request) => sdk.virtualMachines.update(group, name, model(request), options),
  putExtension: (sdk, [group, vm, name], options, request) => {
    const { type, ...extension } = model<{ type: string; location: string }>(request);
    return sdk.virtualMachineExtensions.createOrUpdate(
      group,
      vm,
      name,
      { ...extension, typePropertiesType: type },
      options,
    );
  },
  deleteVm: (sdk, [group, name], options, { query }) =>
    sdk.virtualMachines.delete(group, name, { ...options, forceDeletion: query?.forceDeletion === 'true' }),
  getBootLog: (sdk, [group, name], options) => sdk.virtualMachines.retrieveBootDiagnosticsData(group, name, options),
  getCommunityImage: (sdk, [location, gallery, image], options) =>
    sdk.communityGalleryImages.get(location, gallery, image, options),
  getGalleryImage: (sdk, [group, gallery, image], options) => sdk.galleryImages.get(group, gallery, image, options),
  getMarketplaceImage: (sdk, [location, publisher, , offer, sku, version], options) =>
    sdk.virtualMachineImages.get(location, publisher, offer, sku, version, options),
  listDisks: (sdk, [group], options) => sdk.disks.listByResourceGroup(group, options).next(),
  deleteDisk: (sdk, [group, name], options) => sdk.disks.delete(group, name, options),
  getScaleSet: (sdk, [group, name], options) => sdk.virtualMachineScaleSets.get(group, name, options),
  getScaleSetVm: (sdk, [group, scaleSet, index], options, request) =>
    sdk.virtualMachineScaleSetVMs.get(group, scaleSet, index, { ...options, ...expand(request) }),
  listSkus: (sdk, _names, options, { query }) => sdk.resourceSkus.list({ ...options, filter: query?.$filter }).next(),
  listUsages: (sdk, [location], options) => sdk.usage.list(location, options).next(),
  listCommunityImageVersions: (sdk, [location, gallery, image], options) =>
    sdk.communityGalleryImageVersions.list(location, gallery, image, options).next(),
  listGalleryImageVersions: (sdk, [group, gallery, image], options) =>
    sdk.galleryImageVersions.listByGalleryImage(group, gallery, image, options).next(),
  listMarketplaceImageVersions: (sdk, [location, publisher, , offer, sku], options) =>
    sdk.virtualMachineImages.list(location, publisher, offer, sku, options),
};

const getNic: SdkCall<NetworkManagementClient> = (sdk, [group, name], options) =>
  sdk.networkInterfaces.get(group, name, options);

const getPublicIp: SdkCall<NetworkManagementClient> = (sdk, [group, name], options) =>
  sdk.publicIPAddresses.get(group, name, options);

export const NETWORK_CALLS: SdkCalls<NetworkManagementClient> = {
  putPublicIp: (sdk, [group, name], options, request) =>
    sdk.publicIPAddresses.beginCreateOrUpdate(group, name, model(request), options),
  listPublicIps: (sdk, [group], options) => sdk.publicIPAddresses.list(group, options).next(),
  deletePublicIp: (sdk, [group, name], options) => sdk.publicIPAddresses.beginDelete(group, name, options),
  getPublicIp,
  getInstancePublicIp: getPublicIp,
  putNic: (sdk, [group, name], options, request) =>
    sdk.networkInterfaces.beginCreateOrUpdate(group, name, model(request), options),
  getNic,
  getInstanceNic: getNic,
  listNics: (sdk, [group], options) => sdk.networkInterfaces.list(group, options).next(),
  patchNic: (sdk, [group, name], options, request) =>
    sdk.networkInterfaces.updateTags(group, name, model(request), options),
  deleteNic: (sdk, [group, name], options) => sdk.networkInterfaces.beginDelete(group, name, options),
  getScaleSetNic: (sdk, [group, scaleSet, index, name], options) =>
    sdk.networkInterfaces.getVirtualMachineScaleSetNetworkInterface(group, scaleSet, index, name, options),
  getScaleSetPublicIp: (sdk, [group, scaleSet, index, nic, configuration, name], options) =>
    sdk.publicIPAddresses.getVirtualMachineScaleSetPublicIPAddress(
      group,
      scaleSet,
      index,
      nic,
      configuration,
      name,
      options,
    ),
  getSubnet: (sdk, [group, vnet, name], options) => sdk.subnets.get(group, vnet, name, options),
  getVnet: (sdk, [group, name], options) => sdk.virtualNetworks.get(group, name, options),
  listVnets: (sdk, [group], options) => sdk.virtualNetworks.list(group, options).next(),
  listSecurityGroups: (sdk, [group], options) => sdk.networkSecurityGroups.list(group, options).next(),
  listLoadBalancers: (sdk, [group], options) => sdk.loadBalancers.list(group, options).next(),
};

export const AKS_CALLS: SdkCalls<ContainerServiceClient> = {
  getCluster: (sdk, [group, name], options) => sdk.managedClusters.get(group, name, options),
  listUserCredentials: (sdk, [group, name], options) =>
    sdk.managedClusters.listClusterUserCredentials(group, name, options),
  listAgentPools: (sdk, [group, name], options) => sdk.agentPools.list(group, name, options).next(),
};
