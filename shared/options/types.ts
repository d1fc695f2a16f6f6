import type { TopologySpread } from '../api/core/affinity.ts';
import type { ClusterRefusal } from '../domain/catalogue/unsupported-cluster.ts';
import type { PlanSettings } from '../domain/planner/types.ts';

interface NetworkSettings {
  subnetId: string;
  plugin: 'azure' | 'none';
  overlay: boolean;
  dataplane: 'azure' | 'cilium';
  policy: 'azure' | 'calico' | 'cilium' | 'none';
  dnsServiceIp: string;
}

interface NodeSettings {
  resourceGroup: string;
  sshPublicKey: string;
  adminUsername: string;
  identityIds: string[];
  kubeletIdentityClientId?: string;
  diskEncryptionSetId?: string;
}

/** Whether a counter is sent as its running total, or as its growth since it was last sent. */
export type Temporality = 'cumulative' | 'delta';

export interface OtlpSettings {
  endpoint: string;
  /** Its name in Key Vault. */
  headersSecret?: string;
  temporality: Temporality;
}

/** What the user set, with defaults. For AKS, what is absent is discovered: see ClusterSettings. */
export interface Options {
  /** `observe` records decisions and acts on none. `adoption-only` runs nothing but `adopt-pool`. */
  mode: 'active' | 'observe' | 'adoption-only';
  cluster: {
    name: string;
    kind: 'aks' | 'self-managed';
    resourceGroup?: string;
    endpoint?: string;
    /** PEM. */
    caCertificate?: string;
    /** How the functions sign in to the API server. */
    auth: 'entra' | 'key-vault-token';
    /** Where the forwarder and its Lease live. */
    namespace: string;
  };
  azure: {
    subscriptionId: string;
    tenantId?: string;
    /** In ARM's spelling, such as `westeurope`. Discovered for AKS. */
    location?: string;
    authMethod: 'from-environment' | 'system-assigned-msi' | 'user-assigned-msi';
    clientId?: string;
  };
  services: { serviceBusNamespace: string; cosmosEndpoint: string; cosmosDatabase: string; keyVaultUrl?: string };
  network: Partial<NetworkSettings>;
  nodes: Partial<NodeSettings> & {
    tags: Record<string, string>;
    /** A fraction of the VM's memory that the kubelet never sees. */
    memoryOverhead: number;
    /** Set when images come from AKS's shared galleries, not the community ones. */
    sharedGallerySubscriptionId?: string;
    /** Gives the auxiliary token for those galleries. */
    sharedGalleryTokenUrl?: string;
    bootstrapToken: 'per-launch' | 'existing';
  };
  metadata: {
    /** False where another cloud controller sets provider IDs, addresses and topology labels, as on AKS. */
    actAsCloudController: boolean;
    syncForeignNodes: boolean;
    source: 'arm' | 'talos';
  };
  planning: PlanSettings & {
    defaultSpread: TopologySpread[];
    nominatePods: boolean;
    /** USD that a consolidation must be likely to save for each pod that it evicts. */
    evictionPrice: number;
    windDown: boolean;
    spotToSpot: boolean;
    /** A consolidation must save this fraction of what the nodes it removes cost. */
    minSavingFraction: number;
    /** And this many USD per hour. */
    minSavingPerHour: number;
  };
  limits: { maxVcpus?: number; maxHourlyCost?: number };
  repairNodes: boolean;
  adoptPools: boolean;
  logLevel: 'debug' | 'info' | 'warn' | 'error';
  otlp?: OtlpSettings;
}

/** The options, completed by discovery. An explicit setting wins. */
export interface ClusterSettings {
  location: string;
  tenantId?: string;
  endpoint: string;
  /** The endpoint's host. */
  apiServerName: string;
  caCertificate: string;
  /** A self-managed cluster may have no subnet of its own, since each VMNodeClass names one. */
  network: Omit<NetworkSettings, 'subnetId'> & { subnetId?: string };
  nodes: NodeSettings;
  /** An AKS cluster's. Certificates are base64 of PEM. */
  proxy?: { httpUrl?: string; httpsUrl?: string; exceptions: string[]; trustedCa?: string };
  customCas?: string[];
  /** Why no new node can work. Not an error, since the nodes that there are must still be tended and deleted. */
  unsupported?: ClusterRefusal[];
}

/** What an AKSNodeClass's nodes need of the cluster's network. A VMNodeClass uses none of it. */
export interface AksNetwork {
  /** Eight digits, which name the NSG and the route table. */
  clusterId: string;
  vnetGuid: string;
  securityGroupName: string;
  /** Absent when AKS manages the VNet, whose subnet carries the NSG. */
  securityGroupId?: string;
  backendPoolIds: string[];
}

/** Cached, and keeps its last good answer through an outage. */
export interface Discovery {
  settings(): Promise<ClusterSettings>;
  aksNetwork(options?: { refresh?: boolean }): Promise<AksNetwork>;
}
