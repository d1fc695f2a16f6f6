import { parse as parseYaml } from 'yaml';
import { z } from 'zod';
import { LastingError } from '../../../base/errors.ts';
import { normalizeLocation } from '../../../base/location.ts';
import { resourceGroupId } from '../../../base/resource-id.ts';
import {
  clusterTraitsSchema,
  hasProxyLogin,
  unsupportedCluster,
} from '../../../domain/catalogue/unsupported-cluster.ts';
import type { Options } from '../../../options/types.ts';
import { listOrEmpty, optional, reference, text } from '../answers.ts';
import { type ArmClient, pathOf } from '../arm-client.ts';

const sshSchema = z.object({ publicKeys: listOrEmpty(z.object({ keyData: z.string() })) });
const proxySchema = z.object({
  enabled: optional(z.boolean()),
  httpProxy: text,
  httpsProxy: text,
  noProxy: listOrEmpty(z.string()),
  effectiveNoProxy: listOrEmpty(z.string()),
  trustedCa: text,
});
const managedClusterSchema = z.object({
  location: z.string(),
  identity: optional(z.object({ tenantId: text })),
  properties: clusterTraitsSchema.extend({
    nodeResourceGroup: z.string(),
    nodeResourceGroupProfile: optional(z.object({ restrictionLevel: text })),
    dnsPrefix: text,
    fqdnSubdomain: text,
    diskEncryptionSetID: text,
    aadProfile: optional(z.object({ tenantID: text })),
    linuxProfile: optional(z.object({ adminUsername: text, ssh: optional(sshSchema) })),
    identityProfile: optional(z.object({ kubeletidentity: optional(z.object({ resourceId: text, clientId: text })) })),
    agentPoolProfiles: listOrEmpty(z.object({ mode: text, vnetSubnetID: text, podSubnetID: text })),
    httpProxyConfig: optional(proxySchema),
    securityProfile: optional(z.object({ customCATrustCertificates: listOrEmpty(z.string()) })),
    networkProfile: z.object({
      outboundType: text,
      ipFamilies: listOrEmpty(z.string()),
      networkPlugin: text,
      networkPluginMode: text,
      networkDataplane: text,
      networkPolicy: text,
      dnsServiceIP: text,
    }),
  }),
});
type ManagedCluster = z.infer<typeof managedClusterSchema>;

/** What AKS says of a cluster. It is stored, so it holds no credential. */
export const clusterFactsSchema = z
  .object({
    location: z.string(),
    tenantId: z.string(),
    endpoint: z.string(),
    caCertificate: z.string(),
    dnsPrefix: z.string(),
    nodeResourceGroup: z.string(),
    adminUsername: z.string(),
    sshPublicKey: z.string(),
    kubeletIdentityId: z.string(),
    kubeletClientId: z.string(),
    diskEncryptionSetId: z.string(),
    subnetId: z.string(),
    plugin: z.string(),
    pluginMode: z.string(),
    dataplane: z.string(),
    policy: z.string(),
    dnsServiceIp: z.string(),
    proxy: z.object({
      httpUrl: z.string().optional(),
      httpsUrl: z.string().optional(),
      exceptions: z.array(z.string()),
      trustedCa: z.string().optional(),
    }),
    customCas: z.array(z.string()),
    unsupported: z.array(z.object({ code: z.string(), message: z.string() })),
  })
  .partial();
export type ClusterFacts = z.infer<typeof clusterFactsSchema>;

const credentialsSchema = z.object({ kubeconfigs: z.array(z.object({ value: z.string() })) });
const kubeconfigSchema = z.object({
  clusters: z.array(z.object({ cluster: z.object({ server: z.url(), 'certificate-authority-data': z.string() }) })),
});
const vnetSchema = z.object({ name: z.string(), properties: z.object({ subnets: listOrEmpty(reference) }) });

export const MANAGED_SUBNET = /\/virtualNetworks\/aks-vnet-\d{8}\/subnets\/aks-subnet$/i;

export function clusterPath(subscriptionId: string, resourceGroup: string, name: string): string {
  const group = pathOf('/subscriptions', subscriptionId, 'resourceGroups', resourceGroup);
  return pathOf(`${group}/providers/Microsoft.ContainerService/managedClusters`, name);
}

function pathOfCluster({ azure, cluster }: Options): string {
  return clusterPath(azure.subscriptionId, cluster.resourceGroup ?? '', cluster.name);
}

export async function readManagedCluster(arm: ArmClient, options: Options): Promise<ManagedCluster> {
  const path = pathOfCluster(options);
  const cluster = await arm.find({ call: 'getCluster', path }, managedClusterSchema);
  if (cluster) return cluster;
  throw new LastingError('ClusterNotFound', `CLUSTER_NAME, CLUSTER_RESOURCE_GROUP: there is no AKS cluster ${path}`);
}

function fromBase64(encoded: string): string {
  return Buffer.from(encoded, 'base64').toString();
}

async function readApiServer(arm: ArmClient, options: Options): Promise<ClusterFacts> {
  if (options.cluster.endpoint && options.cluster.caCertificate) return {};
  const path = `${pathOfCluster(options)}/listClusterUserCredential`;
  const { kubeconfigs } = await arm.fetch({ call: 'listUserCredentials', path }, credentialsSchema);
  // Silent, because the parser's complaints quote their line, which may hold a credential.
  const kubeconfig = parseYaml(fromBase64(kubeconfigs[0]?.value ?? ''), { logLevel: 'silent' });
  const cluster = kubeconfigSchema.safeParse(kubeconfig).data?.clusters[0]?.cluster;
  return cluster ? { endpoint: cluster.server, caCertificate: fromBase64(cluster['certificate-authority-data']) } : {};
}

/** The system pool's own subnet, or else the one that AKS made. */
async function findSubnet(
  arm: ArmClient,
  options: Options,
  { properties }: ManagedCluster,
): Promise<string | undefined> {
  if (options.network.subnetId || options.mode === 'adoption-only') return undefined;
  const pools = properties.agentPoolProfiles.filter((pool) => pool.vnetSubnetID);
  const own = pools.find((pool) => pool.mode === 'System') ?? pools[0];
  if (own) return own.vnetSubnetID;
  const group = resourceGroupId(options.azure.subscriptionId, properties.nodeResourceGroup);
  const vnets = await arm.list(
    { call: 'listVnets', path: `${group}/providers/Microsoft.Network/virtualNetworks` },
    vnetSchema,
  );
  return vnets.flatMap((vnet) => vnet.properties.subnets).find(({ id }) => MANAGED_SUBNET.test(id))?.id;
}

/** A URL with a login is a credential, so it is not kept. */
function proxyOf({ properties }: ManagedCluster): ClusterFacts['proxy'] {
  const proxy = properties.httpProxyConfig;
  if (!proxy || proxy.enabled === false || hasProxyLogin(properties)) return undefined;
  return {
    httpUrl: proxy.httpProxy,
    httpsUrl: proxy.httpsProxy,
    // The effective list adds what must never go through a proxy, such as the API server.
    exceptions: [...new Set([...proxy.effectiveNoProxy, ...proxy.noProxy])].sort(),
    trustedCa: proxy.trustedCa,
  };
}

export async function readClusterFacts(arm: ArmClient, options: Options): Promise<ClusterFacts> {
  const cluster = await readManagedCluster(arm, options);
  const { properties } = cluster;
  const { networkProfile, linuxProfile, identityProfile } = properties;
  return {
    ...(await readApiServer(arm, options)),
    subnetId: await findSubnet(arm, options, cluster),
    location: normalizeLocation(cluster.location),
    tenantId: cluster.identity?.tenantId ?? properties.aadProfile?.tenantID,
    dnsPrefix: properties.dnsPrefix ?? properties.fqdnSubdomain,
    nodeResourceGroup: properties.nodeResourceGroup,
    adminUsername: linuxProfile?.adminUsername,
    sshPublicKey: linuxProfile?.ssh?.publicKeys[0]?.keyData.trim(),
    kubeletIdentityId: identityProfile?.kubeletidentity?.resourceId,
    kubeletClientId: identityProfile?.kubeletidentity?.clientId,
    diskEncryptionSetId: properties.diskEncryptionSetID,
    plugin: networkProfile.networkPlugin?.toLowerCase(),
    pluginMode: networkProfile.networkPluginMode?.toLowerCase(),
    dataplane: networkProfile.networkDataplane?.toLowerCase(),
    policy: networkProfile.networkPolicy?.toLowerCase(),
    dnsServiceIp: networkProfile.dnsServiceIP,
    proxy: proxyOf(cluster),
    customCas: properties.securityProfile?.customCATrustCertificates,
    unsupported: unsupportedCluster(properties, options),
  };
}
