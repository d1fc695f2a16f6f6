import type { ManagedCluster } from '@azure/arm-containerservice';
import { parse as parseYaml } from 'yaml';
import { z } from 'zod';
import { LastingError } from '../../../base/errors.ts';
import { normalizeLocation } from '../../../base/location.ts';
import { hasProxyLogin, unsupportedCluster } from '../../../domain/catalogue/unsupported-cluster.ts';
import type { Options } from '../../../options/types.ts';
import { parse } from '../answers.ts';
import { type ArmClient, checkedName, find, read, readAll } from '../arm-client.ts';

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

const placedSchema = z.object({ location: z.string(), nodeResourceGroup: z.string() });
const kubeconfigSchema = z.object({
  clusters: z.array(z.object({ cluster: z.object({ server: z.url(), 'certificate-authority-data': z.string() }) })),
});

export const MANAGED_SUBNET = /\/virtualNetworks\/aks-vnet-\d{8}\/subnets\/aks-subnet$/i;

function placeOf({ cluster }: Options): [string, string] {
  return [checkedName(cluster.resourceGroup ?? ''), checkedName(cluster.name)];
}

export async function readManagedCluster(arm: ArmClient, options: Options): Promise<ManagedCluster> {
  const [group, name] = placeOf(options);
  const cluster = await find((await arm.aks()).managedClusters.get(group, name));
  if (cluster) return cluster;
  throw new LastingError(
    'ClusterNotFound',
    `CLUSTER_NAME, CLUSTER_RESOURCE_GROUP: there is no AKS cluster ${name} in ${group}`,
  );
}

async function readApiServer(arm: ArmClient, options: Options): Promise<ClusterFacts> {
  if (options.cluster.endpoint && options.cluster.caCertificate) return {};
  const { kubeconfigs } = await read((await arm.aks()).managedClusters.listClusterUserCredentials(...placeOf(options)));
  // Silent, because the parser's complaints quote their line, which may hold a credential.
  const kubeconfig = parseYaml(Buffer.from(kubeconfigs?.[0]?.value ?? []).toString(), { logLevel: 'silent' });
  const cluster = kubeconfigSchema.safeParse(kubeconfig).data?.clusters[0]?.cluster;
  if (!cluster) return {};
  return {
    endpoint: cluster.server,
    caCertificate: Buffer.from(cluster['certificate-authority-data'], 'base64').toString(),
  };
}

/** The system pool's own subnet, or else the one that AKS made. */
async function findSubnet(
  arm: ArmClient,
  options: Options,
  cluster: ManagedCluster,
  nodeGroup: string,
): Promise<string | undefined> {
  if (options.network.subnetId || options.mode === 'adoption-only') return undefined;
  const pools = cluster.agentPoolProfiles?.filter((pool) => pool.vnetSubnetID) ?? [];
  const own = pools.find((pool) => pool.mode === 'System') ?? pools[0];
  if (own) return own.vnetSubnetID;
  const vnets = await readAll((await arm.network()).virtualNetworks.list(nodeGroup));
  return vnets.flatMap(({ subnets }) => subnets ?? []).find(({ id = '' }) => MANAGED_SUBNET.test(id))?.id;
}

/** The node itself, Azure's host services, and the control plane's tunnel. */
const NEVER_PROXIED = ['localhost', '127.0.0.1', '168.63.129.16', '169.254.169.254', 'konnectivity'];

/** A URL with a login is a credential, so it is not kept. */
function proxyOf(cluster: ManagedCluster): ClusterFacts['proxy'] {
  const proxy = cluster.httpProxyConfig;
  if (!proxy || proxy.enabled === false || hasProxyLogin(cluster)) return undefined;
  // Only AKS's preview API lists what it adds to the user's exceptions.
  const { podCidr, serviceCidr } = cluster.networkProfile ?? {};
  const own = [cluster.fqdn, cluster.privateFqdn, podCidr, serviceCidr].flatMap((entry) => entry ?? []);
  return {
    httpUrl: proxy.httpProxy ?? undefined,
    httpsUrl: proxy.httpsProxy ?? undefined,
    exceptions: [...new Set([...NEVER_PROXIED, ...own, ...(proxy.noProxy ?? [])])].sort(),
    trustedCa: proxy.trustedCa ?? undefined,
  };
}

export async function readClusterFacts(arm: ArmClient, options: Options): Promise<ClusterFacts> {
  const cluster = await readManagedCluster(arm, options);
  const { location, nodeResourceGroup } = parse(placedSchema, cluster);
  const { networkProfile, linuxProfile, identityProfile, securityProfile } = cluster;
  const facts: ClusterFacts = {
    ...(await readApiServer(arm, options)),
    subnetId: await findSubnet(arm, options, cluster, nodeResourceGroup),
    location: normalizeLocation(location),
    tenantId: cluster.identity?.tenantId ?? cluster.aadProfile?.tenantID,
    dnsPrefix: cluster.dnsPrefix ?? cluster.fqdnSubdomain,
    nodeResourceGroup,
    adminUsername: linuxProfile?.adminUsername,
    sshPublicKey: linuxProfile?.ssh?.publicKeys?.[0]?.keyData.trim(),
    kubeletIdentityId: identityProfile?.kubeletidentity?.resourceId,
    kubeletClientId: identityProfile?.kubeletidentity?.clientId,
    diskEncryptionSetId: cluster.diskEncryptionSetID,
    plugin: networkProfile?.networkPlugin?.toLowerCase(),
    pluginMode: networkProfile?.networkPluginMode?.toLowerCase(),
    dataplane: networkProfile?.networkDataplane?.toLowerCase(),
    policy: networkProfile?.networkPolicy?.toLowerCase(),
    dnsServiceIp: networkProfile?.dnsServiceIP,
    proxy: proxyOf(cluster),
    customCas: securityProfile?.customCATrustCertificates?.map((pem) => Buffer.from(pem).toString('base64')),
    unsupported: unsupportedCluster(cluster, options),
  };
  return parse(clusterFactsSchema, Object.fromEntries(Object.entries(facts).filter(([, value]) => value !== null)));
}
