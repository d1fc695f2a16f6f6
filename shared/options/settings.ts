import { z } from 'zod';
import { schedulerConfig } from './scheduler-config.ts';
import * as value from './values.ts';

export const SETTING_GROUPS = [
  'Target cluster',
  'Azure access',
  'Network',
  'Nodes',
  'Node metadata',
  'Planning',
  'Limits',
  'Operation',
] as const;

export interface Setting<T = unknown> {
  group: (typeof SETTING_GROUPS)[number];
  description: string;
  schema: z.ZodType<T, string>;
  /** As a user would write it. */
  default?: string;
  /** `self-managed`: AKS's API tells it, and another cluster must, unless Joiner only adopts pools. */
  required?: 'always' | 'aks' | 'self-managed';
}

function group<const T extends Record<string, Omit<Setting, 'group'>>>(
  name: Setting['group'],
  settings: T,
): { [Name in keyof T]: T[Name] & Pick<Setting, 'group'> } {
  const entries = Object.entries(settings).map(([key, setting]) => [key, { ...setting, group: name }]);
  return Object.fromEntries(entries);
}

/** Every setting, by name. The parser, the docs, the example settings and the Bicep template are held to it. */
export const SETTINGS = {
  ...group('Target cluster', {
    CLUSTER_NAME: {
      description: "The cluster's name. It is in every stored key and on every VM's tags.",
      schema: value.matching(/^[a-z0-9]([\w.-]{0,61}[a-z0-9])?$/i, 'up to 63 letters, digits, and - _ . between them'),
      required: 'always',
    },
    CLUSTER_KIND: {
      description: '`aks`, or `self-managed` for Talos and kubeadm.',
      schema: value.oneOf('aks', 'self-managed'),
      default: 'aks',
    },
    CLUSTER_RESOURCE_GROUP: {
      description: 'The resource group of the AKS cluster itself.',
      schema: value.resourceGroupName,
      required: 'aks',
    },
    CLUSTER_ENDPOINT: { description: "The API server's URL.", schema: value.httpsUrl, required: 'self-managed' },
    CLUSTER_CA_CERT: {
      description: "The cluster's CA certificate, as PEM or as base64 of PEM.",
      schema: value.certificates,
      required: 'self-managed',
    },
    CLUSTER_AUTH: {
      description: 'How the functions sign in: `entra` (the default for AKS) or `key-vault-token` (for the rest).',
      schema: value.oneOf('entra', 'key-vault-token'),
    },
    CLUSTER_NAMESPACE: {
      description: 'The namespace of the forwarder and its Lease.',
      schema: value.matching(/^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$/, 'the name of a Kubernetes namespace'),
      default: 'joiner',
    },
  }),
  ...group('Azure access', {
    AZURE_SUBSCRIPTION_ID: { description: 'The subscription of the nodes.', schema: value.guid, required: 'always' },
    AZURE_TENANT_ID: { description: 'The Entra tenant. Discovered for AKS.', schema: value.guid },
    LOCATION: { description: 'The region of the nodes.', schema: value.location, required: 'self-managed' },
    AUTH_METHOD: {
      description: '`from-environment` (also spelt `workload-identity`), `system-assigned-msi` or `user-assigned-msi`.',
      schema: value
        .oneOf('from-environment', 'workload-identity', 'system-assigned-msi', 'user-assigned-msi')
        .transform((method) => (method === 'workload-identity' ? 'from-environment' : method)),
      default: 'from-environment',
    },
    AZURE_CLIENT_ID: {
      description: "The client ID of the functions' own identity. Required with `user-assigned-msi`.",
      schema: value.guid,
    },
    SERVICE_BUS__fullyQualifiedNamespace: {
      description: "The Service Bus namespace's host name. The Functions host reads it too.",
      schema: value.matching(/^[a-z0-9][a-z0-9.-]*$/i, 'a host name, such as example.servicebus.windows.net'),
      required: 'always',
    },
    COSMOS_ENDPOINT: { description: "The Cosmos account's URL.", schema: value.httpsUrl, required: 'always' },
    COSMOS_DATABASE: {
      description: 'The Cosmos database.',
      schema: value.matching(/^[^/\\?#]{1,255}$/, 'up to 255 characters, without / \\ ? #'),
      default: 'joiner',
    },
    KEY_VAULT_URL: {
      description: "The vault that holds a cluster's credentials. Required with `key-vault-token`.",
      schema: value.httpsUrl,
    },
  }),
  ...group('Network', {
    VNET_SUBNET_ID: {
      description: 'The subnet of nodes whose class names none. Discovered for AKS.',
      schema: value.resourceId('Microsoft.Network/virtualNetworks/subnets'),
    },
    NETWORK_PLUGIN: {
      description: '`azure` or `none`. Discovered for AKS, otherwise `none`.',
      schema: value.oneOf('azure', 'none'),
    },
    NETWORK_PLUGIN_MODE: {
      description: "`overlay`, or `none` where pods take addresses from the node's subnet. Discovered for AKS.",
      schema: value.oneOf('overlay', 'none'),
    },
    NETWORK_DATAPLANE: {
      description: '`azure` or `cilium`. Discovered for AKS.',
      schema: value.oneOf('azure', 'cilium'),
    },
    NETWORK_POLICY: {
      description: '`azure`, `calico`, `cilium` or `none`. Discovered for AKS.',
      schema: value.oneOf('azure', 'calico', 'cilium', 'none'),
    },
    DNS_SERVICE_IP: {
      description: "The address of the cluster's DNS service. Discovered for AKS, otherwise `10.96.0.10`.",
      schema: z.ipv4('must be an IPv4 address'),
    },
  }),
  ...group('Nodes', {
    AZURE_NODE_RESOURCE_GROUP: {
      description: 'The resource group in which VMs are created.',
      schema: value.resourceGroupName,
      required: 'self-managed',
    },
    SSH_PUBLIC_KEY: {
      description: "The administrator's public key, which Azure demands of every Linux VM.",
      schema: value.matching(/^ssh-(rsa|ed25519) [a-zA-Z0-9+/]+=*( .*)?$/, 'one ssh-rsa or ssh-ed25519 public key'),
      required: 'self-managed',
    },
    LINUX_ADMIN_USERNAME: {
      description: "The administrator's name. Discovered for AKS, otherwise `azureuser`.",
      schema: value.matching(/^[a-z][\w-]{0,31}$/i, 'a letter, then up to 31 letters, digits, - or _'),
    },
    NODE_IDENTITIES: {
      description: "Managed identities for every VM: ARM IDs, with commas between. For AKS, the kubelet's by default.",
      schema: value.listOf(value.resourceId('Microsoft.ManagedIdentity/userAssignedIdentities')),
    },
    KUBELET_IDENTITY_CLIENT_ID: {
      description: "The client ID of the kubelet's identity. Discovered for AKS.",
      schema: value.guid,
    },
    ADDITIONAL_TAGS: { description: 'Tags for every VM, as `key=value,key=value`.', schema: value.tags },
    VM_MEMORY_OVERHEAD_PERCENT: {
      description: "The part of a VM's memory that the kubelet never sees. A fraction, as in Karpenter.",
      schema: value.numberWhere((fraction) => fraction < 1, 'a fraction below 1, such as 0.075'),
      default: '0.075',
    },
    NODE_OSDISK_DISKENCRYPTIONSET_ID: {
      description: 'A disk encryption set for OS disks. Discovered for AKS.',
      schema: value.resourceId('Microsoft.Compute/diskEncryptionSets'),
    },
    USE_SIG: {
      description: "Take AKS images from Microsoft's shared galleries, which needs access to their subscription.",
      schema: value.flag,
      default: 'false',
    },
    SIG_SUBSCRIPTION_ID: { description: "Those galleries' subscription. Required with `USE_SIG`.", schema: value.guid },
    SIG_ACCESS_TOKEN_SERVER_URL: {
      description: "Gives the auxiliary token that ARM needs for another tenant's galleries, as for Karpenter.",
      schema: value.webUrl,
    },
    BOOTSTRAP_TOKEN_MODE: {
      description: "`per-launch` makes a token for each VM; `existing` reads the cluster's own at each launch.",
      schema: value.oneOf('per-launch', 'existing'),
      default: 'per-launch',
    },
  }),
  ...group('Node metadata', {
    ACT_AS_CLOUD_CONTROLLER: {
      description: 'Set provider IDs, addresses and topology labels. By default `false` for AKS, otherwise `true`.',
      schema: value.flag,
    },
    SYNC_FOREIGN_NODES: {
      description: 'Do so for nodes that Joiner did not create, too.',
      schema: value.flag,
      default: 'false',
    },
    METADATA_SOURCE: {
      description: "Where a node's metadata is read: `arm` or `talos`.",
      schema: value.oneOf('arm', 'talos'),
      default: 'arm',
    },
  }),
  ...group('Planning', {
    NODE_FIXED_PRICE: {
      description: 'USD per hour that each node costs beyond its VM, disk and address, such as a licence.',
      schema: value.numberWhere(() => true, 'a number, 0 or more'),
      default: '0',
    },
    NOMINATE_PODS: {
      description: 'Bind pods to the nodes that were planned for them. Off, the scheduler places every pod.',
      schema: value.flag,
      default: 'true',
    },
    PREFERENCE_POLICY: {
      description: "`Respect` or `Ignore` pods' preferred affinities and spreads.",
      schema: value.oneOf('Respect', 'Ignore'),
      default: 'Respect',
    },
    SCHEDULER_CONFIG: {
      description: "YAML with the scheduler's `podTopologySpread.defaultConstraints`, for pods that have none.",
      schema: schedulerConfig,
    },
    MIN_VALUES_POLICY: {
      description: "`Strict` or `BestEffort`, when a pool's `minValues` cannot be met.",
      schema: value.oneOf('Strict', 'BestEffort'),
      default: 'Strict',
    },
    EVICTION_PRICE: {
      description:
        'USD that a consolidation must be likely to save for each pod that it evicts. At 0, any saving will do.',
      schema: value.numberWhere(() => true, 'a number, 0 or more'),
      default: '0.1',
    },
    WIND_DOWN_NODES: {
      description: 'Whether wasteful nodes are marked, so that ReplicaSets and the scheduler empty them.',
      schema: value.flag,
      default: 'true',
    },
    SPOT_TO_SPOT_CONSOLIDATION: {
      description: 'Whether consolidation may replace a spot node with a cheaper spot node.',
      schema: value.flag,
      default: 'true',
    },
    CONSOLIDATION_MIN_SAVING_PERCENT: {
      description: 'A consolidation must save this percentage of what the nodes that it removes cost.',
      schema: value.numberWhere((percent) => percent <= 100, 'a number from 0 to 100'),
      default: '5',
    },
    CONSOLIDATION_MIN_SAVING_PER_HOUR: {
      description: 'It must also save this many USD per hour.',
      schema: value.numberWhere(() => true, 'a number, 0 or more'),
      default: '0.005',
    },
  }),
  ...group('Limits', {
    MAX_VCPUS: {
      description: "A ceiling on the vCPUs of all Joiner's nodes. Nothing in the cluster can raise it.",
      schema: value.numberWhere(Number.isSafeInteger, 'a whole number, 0 or more'),
    },
    MAX_HOURLY_COST: {
      description: 'A ceiling on their cost with disks, in USD per hour.',
      schema: value.numberWhere(() => true, 'a number, 0 or more'),
    },
  }),
  ...group('Operation', {
    MODE: {
      description: '`active`; `observe` records decisions and acts on none; `adoption-only` runs only `adopt-pool`.',
      schema: value.oneOf('active', 'observe', 'adoption-only'),
      default: 'active',
    },
    REPAIR_NODES: { description: 'Replace nodes that stay unhealthy.', schema: value.flag, default: 'true' },
    ADOPT_POOLS: {
      description: 'Adopt agent pools. By default `true` with `adoption-only`, otherwise `false`.',
      schema: value.flag,
    },
    LOG_LEVEL: {
      description: '`debug`, `info`, `warn` or `error`.',
      schema: value.oneOf('debug', 'info', 'warn', 'error'),
      default: 'info',
    },
    OTLP_ENDPOINT: {
      description: 'An OTLP/HTTP collector that [metrics](metrics.md#otlp) also go to.',
      schema: value.webUrl.refine(
        (url) => !/[@?#]/.test(url),
        'must have no password or query: use OTLP_HEADERS_SECRET',
      ),
    },
    OTLP_HEADERS_SECRET: {
      description: 'The name of the Key Vault secret that holds its headers.',
      schema: value.matching(/^[0-9a-z-]{1,127}$/i, 'the name of a Key Vault secret, not the headers themselves'),
    },
    OTLP_TEMPORALITY: {
      description: '`cumulative`, as Prometheus needs, or `delta`, as Datadog does.',
      schema: value.oneOf('cumulative', 'delta'),
      default: 'cumulative',
    },
  }),
} satisfies Record<string, Setting>;

export type SettingName = keyof typeof SETTINGS;
