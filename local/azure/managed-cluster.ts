import { isSameId, nameOf, parentOf, resourceGroupId } from '../../shared/base/resource-id.ts';
import { LOCAL, LOCAL_CA_CERTIFICATE, LOCAL_SSH_PUBLIC_KEY } from './identities.ts';
import type { Network } from './network.ts';
import { type Cloud, notFound } from './protocol.ts';

/** How the simulated AKS cluster differs from a new one with Azure CNI Overlay in a VNet that AKS manages. */
export interface ClusterShape {
  name?: string;
  /** A subnet in a VNet of the user's own. */
  subnetId?: string;
  /** Laid over the `properties` of the managed cluster, in ARM's own terms. */
  properties?: Record<string, unknown>;
  /** In the node resource group. */
  securityGroupNames?: string[];
  /** As ARM lists them. */
  agentPools?: unknown[];
}

/** What the user credential holds beyond the server and its CA. It must never be stored. */
export const USER_TOKEN = 'simulated-user-token';

const LOAD_BALANCER_POOLS = ['kubernetes', 'aksOutboundBackendPool', 'kubernetes-ipv6'];

function toBase64(text: string): string {
  return Buffer.from(text).toString('base64');
}

/** An AKS cluster, with what AKS puts in its node resource group. */
export class ManagedCluster {
  readonly id: string;
  readonly subnetId: string;
  readonly kubeletIdentityId: string;
  readonly #cloud: Cloud;
  readonly #network: Network;
  readonly #shape: ClusterShape;
  readonly #inNodeGroup: string;
  readonly #securityGroupIds: string[];
  #poolIds: string[] = [];

  constructor(cloud: Cloud, network: Network, shape: ClusterShape = {}) {
    this.#cloud = cloud;
    this.#network = network;
    this.#shape = shape;
    const name = shape.name ?? LOCAL.clusterName;
    this.id = `${resourceGroupId(LOCAL.subscriptionId, LOCAL.resourceGroup)}/providers/Microsoft.ContainerService/managedClusters/${name}`;
    this.kubeletIdentityId = `${cloud.nodeGroup}/providers/Microsoft.ManagedIdentity/userAssignedIdentities/${name}-agentpool`;
    this.#inNodeGroup = `${cloud.nodeGroup}/providers/Microsoft.Network`;
    this.subnetId =
      shape.subnetId ?? `${this.#inNodeGroup}/virtualNetworks/aks-vnet-${LOCAL.clusterId}/subnets/aks-subnet`;
    network.addSubnet(this.subnetId);
    const groups = shape.securityGroupNames ?? [`aks-agentpool-${LOCAL.clusterId}-nsg`];
    this.#securityGroupIds = groups.map((group) => `${this.#inNodeGroup}/networkSecurityGroups/${group}`);
    for (const id of this.#securityGroupIds) network.joinable.add({ id });
    this.setBackendPools(LOAD_BALANCER_POOLS);
  }

  setBackendPools(names: readonly string[]): void {
    for (const id of this.#poolIds) this.#network.joinable.delete(id);
    this.#poolIds = names.map((name) => `${this.#inNodeGroup}/loadBalancers/kubernetes/backendAddressPools/${name}`);
    for (const id of this.#poolIds) if (!id.endsWith('-ipv6')) this.#network.joinable.add({ id });
  }

  render(id: string, isLockedDown: boolean): object {
    this.#check(id);
    const properties = {
      provisioningState: 'Succeeded',
      dnsPrefix: 'local',
      fqdn: LOCAL.apiServerName,
      nodeResourceGroup: LOCAL.nodeResourceGroup,
      nodeResourceGroupProfile: { restrictionLevel: isLockedDown ? 'ReadOnly' : 'Unrestricted' },
      linuxProfile: { adminUsername: 'azureuser', ssh: { publicKeys: [{ keyData: `${LOCAL_SSH_PUBLIC_KEY}\n` }] } },
      identityProfile: { kubeletidentity: { resourceId: this.kubeletIdentityId, clientId: LOCAL.kubeletClientId } },
      servicePrincipalProfile: { clientId: 'msi' },
      bootstrapProfile: { artifactSource: 'Direct' },
      agentPoolProfiles: [{ name: 'system', mode: 'System', vnetSubnetID: this.#shape.subnetId }],
      networkProfile: {
        networkPlugin: 'azure',
        networkPluginMode: 'overlay',
        networkDataplane: 'azure',
        networkPolicy: 'none',
        dnsServiceIP: '10.0.0.10',
        outboundType: 'loadBalancer',
        ipFamilies: ['IPv4'],
      },
      ...this.#shape.properties,
    };
    const identity = { type: 'SystemAssigned', tenantId: LOCAL.tenantId };
    return { id: this.id, name: nameOf(this.id), location: this.#cloud.location, identity, properties };
  }

  userCredentials(id: string): object {
    this.#check(id);
    const kubeconfig = [
      'apiVersion: v1',
      'kind: Config',
      'clusters:',
      '- name: local',
      '  cluster:',
      `    server: https://${LOCAL.apiServerName}:443`,
      `    certificate-authority-data: ${toBase64(LOCAL_CA_CERTIFICATE)}`,
      'users:',
      '- name: clusterUser',
      `  user: { token: ${USER_TOKEN} }`,
    ];
    return { kubeconfigs: [{ name: 'clusterUser', value: toBase64(kubeconfig.join('\n')) }] };
  }

  agentPools(id: string): unknown[] {
    this.#check(id);
    return (
      this.#shape.agentPools ?? [
        { name: 'system', properties: { mode: 'System', vmSize: 'Standard_D4s_v5', count: 2 } },
      ]
    );
  }

  /** The VNets of all known subnets. */
  vnets(): { id: string; name: string; properties: object }[] {
    const subnets = this.#network.subnets.list().map(({ id }) => ({ id }));
    return [...new Set(subnets.map(({ id }) => parentOf(id)))].map((id) => ({
      id,
      name: nameOf(id),
      properties: { resourceGuid: LOCAL.vnetGuid, subnets: subnets.filter((subnet) => parentOf(subnet.id) === id) },
    }));
  }

  securityGroups(): { id: string; name: string }[] {
    return this.#securityGroupIds.map((id) => ({ id, name: nameOf(id) }));
  }

  loadBalancers(): { id: string; name: string; properties: object }[] {
    const backendAddressPools = this.#poolIds.map((id) => ({ id, name: nameOf(id), properties: {} }));
    return [
      { id: `${this.#inNodeGroup}/loadBalancers/kubernetes`, name: 'kubernetes', properties: { backendAddressPools } },
    ];
  }

  #check(id: string): void {
    if (!isSameId(id, this.id) && !this.#cloud.assumeResources) throw notFound(id);
  }
}
