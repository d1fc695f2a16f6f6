import { LastingError } from '../../../base/errors.ts';
import type { SettingName } from '../../../options/settings.ts';
import type { ClusterSettings, Options } from '../../../options/types.ts';
import type { ClusterFacts } from './managed-cluster.ts';

/** Talos's and kubeadm's default. */
const DEFAULT_DNS_SERVICE_IP = '10.96.0.10';

function completeNetwork({ network }: Options, facts: ClusterFacts): ClusterSettings['network'] {
  const plugin = network.plugin ?? (facts.plugin === 'azure' ? 'azure' : 'none');
  return {
    subnetId: network.subnetId ?? facts.subnetId,
    plugin,
    overlay: plugin === 'azure' && (network.overlay ?? facts.pluginMode === 'overlay'),
    dataplane: network.dataplane ?? (facts.dataplane === 'cilium' ? 'cilium' : 'azure'),
    policy: network.policy ?? (['azure', 'calico', 'cilium'] as const).find((name) => name === facts.policy) ?? 'none',
    dnsServiceIp: network.dnsServiceIp ?? facts.dnsServiceIp ?? DEFAULT_DNS_SERVICE_IP,
  };
}

/** An explicit setting wins over a discovered fact. `adoption-only` makes no nodes, so their settings may stay empty. */
export function completeSettings(options: Options, facts: ClusterFacts): ClusterSettings {
  const { cluster, azure, nodes } = options;
  const makesNodes = options.mode !== 'adoption-only';
  const missing: string[] = [];
  function need(name: SettingName, value: string | undefined, isNeeded = makesNodes): string {
    if (!value && isNeeded) missing.push(`${name}: is required, since AKS does not tell it for this cluster`);
    return value ?? '';
  }

  const endpoint = need('CLUSTER_ENDPOINT', cluster.endpoint ?? facts.endpoint, true);
  const settings = {
    location: need('LOCATION', azure.location ?? facts.location),
    tenantId: azure.tenantId ?? facts.tenantId,
    endpoint,
    caCertificate: need('CLUSTER_CA_CERT', cluster.caCertificate ?? facts.caCertificate, true),
    network: completeNetwork(options, facts),
    nodes: {
      resourceGroup: need('AZURE_NODE_RESOURCE_GROUP', nodes.resourceGroup ?? facts.nodeResourceGroup),
      sshPublicKey: need('SSH_PUBLIC_KEY', nodes.sshPublicKey ?? facts.sshPublicKey),
      adminUsername: nodes.adminUsername ?? facts.adminUsername ?? 'azureuser',
      identityIds: nodes.identityIds ?? (facts.kubeletIdentityId ? [facts.kubeletIdentityId] : []),
      kubeletIdentityClientId: nodes.kubeletIdentityClientId ?? facts.kubeletClientId,
      diskEncryptionSetId: nodes.diskEncryptionSetId ?? facts.diskEncryptionSetId,
    },
    proxy: facts.proxy,
    customCas: facts.customCas,
    unsupported: facts.unsupported,
  };
  if (missing.length > 0) throw new LastingError('SettingNotDiscovered', missing.join('\n'));
  return { ...settings, apiServerName: new URL(endpoint).hostname };
}
