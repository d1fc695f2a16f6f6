import { z } from 'zod';

const text = z.string().nullish();

/** Reads a managed cluster's `properties` from ARM, or what `az aks show` prints, which spells `ID` as `Id`. */
export const clusterTraitsSchema = z.object({
  networkProfile: z
    .object({ networkPlugin: text, outboundType: text, ipFamilies: z.array(z.string()).nullish() })
    .nullish(),
  bootstrapProfile: z.object({ artifactSource: text }).nullish(),
  agentPoolProfiles: z.array(z.object({ podSubnetID: text, podSubnetId: text })).nullish(),
  servicePrincipalProfile: z.object({ clientId: text }).nullish(),
  httpProxyConfig: z.object({ enabled: z.boolean().nullish(), httpProxy: text, httpsProxy: text }).nullish(),
});
type ClusterTraits = z.infer<typeof clusterTraitsSchema>;

export interface ClusterRefusal {
  code: string;
  message: string;
}

/** The options that let a user say how nodes are to work where Joiner cannot tell. */
interface Overrides {
  network: { plugin?: string };
  nodes: { identityIds?: readonly string[] };
}

function isOneOf(value: string | null | undefined, ...names: string[]): boolean {
  return names.includes(value?.toLowerCase() ?? '');
}

export function hasProxyLogin({ httpProxyConfig: proxy }: ClusterTraits): boolean {
  return proxy?.enabled !== false && [proxy?.httpProxy, proxy?.httpsProxy].some((url) => url?.includes('@'));
}

/** Every reason why Joiner cannot make a working node for an AKS cluster. */
export function unsupportedCluster(cluster: ClusterTraits, { network, nodes }: Overrides): ClusterRefusal[] {
  const { networkProfile, bootstrapProfile, agentPoolProfiles } = cluster;
  // A cluster with a managed identity has `msi` here.
  const principal = cluster.servicePrincipalProfile?.clientId;
  const kinds = [
    {
      applies: isOneOf(networkProfile?.networkPlugin, 'kubenet') && !network.plugin,
      code: 'Kubenet',
      message: 'The cluster uses kubenet. Joiner needs Azure CNI, or your own CNI',
    },
    {
      applies:
        isOneOf(bootstrapProfile?.artifactSource, 'cache') || isOneOf(networkProfile?.outboundType, 'none', 'block'),
      code: 'NetworkIsolated',
      message: "The cluster is network isolated. Joiner's nodes need to reach AKS's packages and images",
    },
    {
      applies: agentPoolProfiles?.some((pool) => pool.podSubnetID || pool.podSubnetId),
      code: 'PodSubnet',
      message: "The cluster has a pod subnet. Joiner needs an overlay, or pod addresses from the nodes' subnet",
    },
    {
      applies: networkProfile?.ipFamilies?.some((family) => isOneOf(family, 'ipv6')),
      code: 'DualStack',
      message: "The cluster is dual-stack. Joiner's nodes have no IPv6 address",
    },
    {
      applies: principal && !isOneOf(principal, 'msi') && !nodes.identityIds?.length,
      code: 'ServicePrincipal',
      message:
        "The cluster uses a service principal, and Joiner's nodes need a managed identity. Run az aks update --enable-managed-identity",
    },
    {
      applies: hasProxyLogin(cluster),
      code: 'ProxyLogin',
      message: "The cluster's HTTP proxy has a user name or password in its URL, which AKS does not support",
    },
  ];
  return kinds.filter(({ applies }) => applies).map(({ code, message }) => ({ code, message }));
}
