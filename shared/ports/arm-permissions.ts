/** Where a role must be assigned for an action to be allowed. */
export type PermissionScope =
  | 'subscription'
  | 'cluster'
  | 'node-resource-group'
  /** The VNet of each subnet that nodes join. When AKS manages it, it is in the node resource group. */
  | 'vnet'
  /** Each managed identity that nodes carry. */
  | 'node-identity'
  /** A gallery or managed image that a node class names by its ARM ID. */
  | 'image'
  | 'disk-encryption-set'
  /** The resource group of any VM whose Node Joiner keeps up to date. */
  | 'instance-resource-group';

export interface Permission {
  action: string;
  scope: PermissionScope;
}

export interface ArmCall extends Permission {
  method: 'GET' | 'PUT' | 'PATCH' | 'POST' | 'DELETE';
  /** What ARM also checks on other resources, when the request's body names one. */
  linked?: readonly Permission[];
}

const VM = 'Microsoft.Compute/virtualMachines';
const SCALE_SET_VM = 'Microsoft.Compute/virtualMachineScaleSets/virtualMachines';
const LOCATION = 'Microsoft.Compute/locations';
const NIC = 'Microsoft.Network/networkInterfaces';
const PUBLIC_IP = 'Microsoft.Network/publicIPAddresses';
const VNET = 'Microsoft.Network/virtualNetworks';
const CLUSTER = 'Microsoft.ContainerService/managedClusters';
const NODE_GROUP = 'node-resource-group';
const INSTANCE_GROUP = 'instance-resource-group';

const ASSIGN_IDENTITY: Permission = {
  action: 'Microsoft.ManagedIdentity/userAssignedIdentities/assign/action',
  scope: 'node-identity',
};
const READ_GALLERY: Permission = { action: 'Microsoft.Compute/galleries/images/versions/read', scope: 'image' };

function read(type: string, scope: PermissionScope): ArmCall {
  return { method: 'GET', action: `${type}/read`, scope };
}

function write(method: 'PUT' | 'PATCH', type: string, linked?: Permission[]): ArmCall {
  return { method, action: `${type}/write`, scope: NODE_GROUP, linked };
}

function remove(type: string): ArmCall {
  return { method: 'DELETE', action: `${type}/delete`, scope: NODE_GROUP };
}

/** Every call that Joiner makes to ARM. The adapter can make no other. */
export const ARM_CALLS = {
  putPublicIp: write('PUT', PUBLIC_IP),
  getPublicIp: read(PUBLIC_IP, NODE_GROUP),
  listPublicIps: read(PUBLIC_IP, NODE_GROUP),
  deletePublicIp: remove(PUBLIC_IP),

  putNic: write('PUT', NIC, [
    { action: `${VNET}/subnets/join/action`, scope: 'vnet' },
    { action: 'Microsoft.Network/networkSecurityGroups/join/action', scope: NODE_GROUP },
    { action: 'Microsoft.Network/loadBalancers/backendAddressPools/join/action', scope: NODE_GROUP },
    { action: `${PUBLIC_IP}/join/action`, scope: NODE_GROUP },
  ]),
  getNic: read(NIC, NODE_GROUP),
  listNics: read(NIC, NODE_GROUP),
  patchNic: write('PATCH', NIC),
  deleteNic: remove(NIC),

  putVm: write('PUT', VM, [
    { action: `${NIC}/join/action`, scope: NODE_GROUP },
    ASSIGN_IDENTITY,
    READ_GALLERY,
    { action: 'Microsoft.Compute/images/read', scope: 'image' },
    { action: 'Microsoft.Compute/diskEncryptionSets/read', scope: 'disk-encryption-set' },
  ]),
  getVm: read(VM, NODE_GROUP),
  listVms: read(VM, NODE_GROUP),
  patchVm: write('PATCH', VM, [ASSIGN_IDENTITY]),
  putExtension: write('PUT', `${VM}/extensions`),
  deleteVm: remove(VM),
  getBootLog: { method: 'POST', action: `${VM}/retrieveBootDiagnosticsData/action`, scope: NODE_GROUP },
  listDisks: read('Microsoft.Compute/disks', NODE_GROUP),
  deleteDisk: remove('Microsoft.Compute/disks'),

  getInstanceVm: read(VM, INSTANCE_GROUP),
  getInstanceNic: read(NIC, INSTANCE_GROUP),
  getInstancePublicIp: read(PUBLIC_IP, INSTANCE_GROUP),
  getScaleSet: read('Microsoft.Compute/virtualMachineScaleSets', INSTANCE_GROUP),
  getScaleSetVm: read(SCALE_SET_VM, INSTANCE_GROUP),
  getScaleSetNic: read(`${SCALE_SET_VM}/networkInterfaces`, INSTANCE_GROUP),
  getScaleSetPublicIp: read(`${SCALE_SET_VM}/networkInterfaces/ipConfigurations/publicIPAddresses`, INSTANCE_GROUP),

  listSkus: read('Microsoft.Compute/skus', 'subscription'),
  listUsages: read(`${LOCATION}/usages`, 'subscription'),
  listCommunityImageVersions: read(`${LOCATION}/communityGalleries/images/versions`, 'subscription'),
  listMarketplaceImageVersions: read(`${LOCATION}/publishers/artifacttypes/offers/skus/versions`, 'subscription'),
  getCommunityImage: read(`${LOCATION}/communityGalleries/images`, 'subscription'),
  getMarketplaceImage: read(`${LOCATION}/publishers/artifacttypes/offers/skus/versions`, 'subscription'),
  getGalleryImage: read('Microsoft.Compute/galleries/images', 'image'),
  listGalleryImageVersions: { method: 'GET', ...READ_GALLERY },
  listNodeImageVersions: read('Microsoft.ContainerService/locations/nodeImageVersions', 'subscription'),
  getSubnet: read(`${VNET}/subnets`, 'vnet'),

  getCluster: read(CLUSTER, 'cluster'),
  listUserCredentials: { method: 'POST', action: `${CLUSTER}/listClusterUserCredential/action`, scope: 'cluster' },
  listAgentPools: read(`${CLUSTER}/agentPools`, 'cluster'),
  getVnet: read(VNET, 'vnet'),
  listVnets: read(VNET, NODE_GROUP),
  listSecurityGroups: read('Microsoft.Network/networkSecurityGroups', NODE_GROUP),
  listLoadBalancers: read('Microsoft.Network/loadBalancers', NODE_GROUP),
  listPermissions: read('Microsoft.Authorization/permissions', 'subscription'),
} as const satisfies Record<string, ArmCall>;

export type CallName = keyof typeof ARM_CALLS;

/** Each action with its scope, once: what the roles that the template grants must allow. */
export function requiredPermissions(): Permission[] {
  const all = Object.values<ArmCall>(ARM_CALLS).flatMap((call) => [call, ...(call.linked ?? [])]);
  return [...new Map(all.map(({ action, scope }) => [`${scope} ${action}`, { action, scope }])).values()];
}

/** One role's worth of rights. */
export interface Grant {
  actions: readonly string[];
  notActions: readonly string[];
}

/** Azure's matching of actions: any letter case, with `*` for any text. */
export function matchesAction(pattern: string, action: string): boolean {
  const literals = pattern.split('*').map((text) => text.replace(/[^\w/]/g, '\\$&'));
  return new RegExp(`^${literals.join('.*')}$`, 'i').test(action);
}

export function isAllowed(grants: readonly Grant[], action: string): boolean {
  const matches = (pattern: string): boolean => matchesAction(pattern, action);
  return grants.some((grant) => grant.actions.some(matches) && !grant.notActions.some(matches));
}
