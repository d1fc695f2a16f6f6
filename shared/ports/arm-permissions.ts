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
  | 'capacity-reservation-group'
  /** The resource group of any VM whose Node Joiner keeps up to date. */
  | 'instance-resource-group';

export interface Permission {
  action: string;
  scope: PermissionScope;
}

const VM = 'Microsoft.Compute/virtualMachines';
const SCALE_SET_VM = 'Microsoft.Compute/virtualMachineScaleSets/virtualMachines';
const LOCATION = 'Microsoft.Compute/locations';
const NIC = 'Microsoft.Network/networkInterfaces';
const PUBLIC_IP = 'Microsoft.Network/publicIPAddresses';
const VNET = 'Microsoft.Network/virtualNetworks';
const CLUSTER = 'Microsoft.ContainerService/managedClusters';

function on(type: string, ...verbs: string[]): string[] {
  return verbs.map((verb) => `${type}/${verb}`);
}

/** What ARM checks for Joiner's calls, also on the resources that a body names. A contract test makes every call. */
const ACTIONS: Record<PermissionScope, string[]> = {
  'node-resource-group': [
    ...on(PUBLIC_IP, 'write', 'read', 'delete', 'join/action'),
    ...on(NIC, 'write', 'read', 'delete', 'join/action'),
    ...on(VM, 'write', 'read', 'delete', 'extensions/write', 'retrieveBootDiagnosticsData/action'),
    ...on('Microsoft.Compute/disks', 'read', 'delete'),
    ...on('Microsoft.Network/networkSecurityGroups', 'read', 'join/action'),
    ...on('Microsoft.Network/loadBalancers', 'read', 'backendAddressPools/join/action'),
    `${VNET}/read`,
  ],
  vnet: on(VNET, 'subnets/join/action', 'subnets/read', 'read'),
  'node-identity': ['Microsoft.ManagedIdentity/userAssignedIdentities/assign/action'],
  image: on('Microsoft.Compute', 'galleries/images/versions/read', 'galleries/images/read', 'images/read'),
  'disk-encryption-set': ['Microsoft.Compute/diskEncryptionSets/read'],
  'capacity-reservation-group': on(
    'Microsoft.Compute/capacityReservationGroups',
    'capacityReservations/read',
    'deploy/action',
  ),
  'instance-resource-group': [
    ...[VM, NIC, PUBLIC_IP, 'Microsoft.Compute/virtualMachineScaleSets'].map((type) => `${type}/read`),
    ...on(SCALE_SET_VM, 'read', 'networkInterfaces/read', 'networkInterfaces/ipConfigurations/publicIPAddresses/read'),
  ],
  subscription: [
    'Microsoft.Compute/skus/read',
    ...on(LOCATION, 'usages/read', 'communityGalleries/images/read', 'communityGalleries/images/versions/read'),
    `${LOCATION}/publishers/artifacttypes/offers/skus/versions/read`,
    'Microsoft.ContainerService/locations/nodeImageVersions/read',
    'Microsoft.Authorization/permissions/read',
  ],
  cluster: on(CLUSTER, 'read', 'listClusterUserCredential/action', 'agentPools/read'),
};

/** What the roles that the template grants must allow. */
export function requiredPermissions(): Permission[] {
  return Object.entries(ACTIONS).flatMap(([scope, actions]) =>
    actions.map((action) => ({ action, scope: scope as PermissionScope })),
  );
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
