import type { AksNodeClass } from '../../../shared/api/aks-node-class.ts';
import { Label } from '../../../shared/api/labels.ts';
import { LastingError } from '../../../shared/base/errors.ts';
import { parseResourceId } from '../../../shared/base/resource-id.ts';
import { appliesArtifactStreaming, appliesLocalDns } from '../../../shared/domain/catalogue/bootstrap-support.ts';
import { classLabels } from '../../../shared/domain/catalogue/class-rules.ts';
import { runsUbuntu2004 } from '../../../shared/domain/catalogue/images/aks-images.ts';
import { CAPACITY_TYPES } from '../../../shared/domain/model/capacity-types.ts';
import type { Labels } from '../../../shared/domain/model/pod-shape.ts';
import type { AksNetwork, ClusterSettings } from '../../../shared/options/types.ts';
import { aksKubeletFlags, PAUSE_IMAGE } from './aks-kubelet.ts';
import { linuxOsConfig, localDnsProfile } from './aks-os.ts';
import { type Bootstrapper, type Launch, minorVersion, toBase64 } from './bootstrapper.ts';
import { kubeletLabels } from './kubelet.ts';

export interface AksCluster {
  subscriptionId: string;
  settings: ClusterSettings;
  network: AksNetwork;
}

interface Subnet {
  resourceGroup: string;
  vnet: string;
  name: string;
}

const PACKAGES = 'https://packages.aks.azure.com';
const AZURE_CNI = 'v1.4.32';
const CREDENTIAL_PROVIDERS: Record<number, string> = { 30: 'v1.30.12', 31: 'v1.31.6', 32: 'v1.32.5' };
const NEWEST_CREDENTIAL_PROVIDER = 'v1.33.0';

/** Cilium enforces policy without the image's help, and older images do not know its value. */
const NETWORK_POLICIES = { azure: 'AZURE', calico: 'CALICO', cilium: 'NONE', none: 'NONE' };

function subnetOf(id: string | undefined): Subnet {
  const parsed = parseResourceId(id ?? '');
  const [vnet, name] = parsed?.names ?? [];
  if (parsed && vnet && name) return { resourceGroup: parsed.resourceGroup, vnet, name };
  throw new LastingError(
    'SubnetIDInvalid',
    "Neither the class's vnetSubnetID nor the cluster's settings name a subnet",
  );
}

/** AKS's own DaemonSets select nodes by these. Those of `classLabels` are also known to the planner. */
function aksLabels(launch: Launch, nodeClass: AksNodeClass, cluster: AksCluster, subnet: Subnet): Labels {
  const { network, nodes, location } = cluster.settings;
  const { priority } = CAPACITY_TYPES[launch.offering.capacityType];
  const labels = {
    mode: 'user',
    scalesetpriority: priority,
    priority,
    ...(nodes.kubeletIdentityClientId && { 'kubelet-identity-client-id': nodes.kubeletIdentityClientId }),
    ...(network.plugin === 'azure' &&
      network.overlay && {
        'network-subnet': subnet.name,
        'nodenetwork-vnetguid': cluster.network.vnetGuid,
        'network-stateless-cni': String(minorVersion(launch.kubernetesVersion) >= 34),
      }),
    'localdns-state': appliesLocalDns(nodeClass.spec, launch.kubernetesVersion) ? 'enabled' : 'disabled',
    ...(appliesArtifactStreaming(nodeClass.spec, launch.kubernetesVersion) && { 'artifactstreaming-enabled': 'true' }),
  };
  return {
    // The kubelet registers with its taints, as in Karpenter's Azure provider.
    [Label.doNotSyncTaints]: 'true',
    ...classLabels(nodeClass, { location, network, nodeResourceGroup: nodes.resourceGroup, memoryOverhead: 0 }),
    ...Object.fromEntries(Object.entries(labels).map(([name, value]) => [`kubernetes.azure.com/${name}`, value])),
  };
}

function binaryConfig(version: string, arch: string): object {
  const minor = minorVersion(version);
  const provider = CREDENTIAL_PROVIDERS[minor] ?? NEWEST_CREDENTIAL_PROVIDER;
  return {
    pod_infra_container_image_url: PAUSE_IMAGE,
    ...(minor < 34 && {
      kube_binary_url: `${PACKAGES}/kubernetes/v${version}/binaries/kubernetes-node-linux-${arch}.tar.gz`,
    }),
    ...(minor >= 30 && {
      linux_credential_provider_url: `${PACKAGES}/cloud-provider-azure/${provider}/binaries/azure-acr-credential-provider-linux-${arch}-${provider}.tar.gz`,
    }),
  };
}

/** With overlay, Cilium or the user's own CNI, a DaemonSet installs the plugin and the image must not. */
function networkConfig({ network }: ClusterSettings, arch: string): object {
  const fromImage = network.plugin === 'azure' && !network.overlay && network.dataplane !== 'cilium';
  return {
    network_plugin: fromImage ? 'NETWORK_PLUGIN_AZURE' : 'NETWORK_PLUGIN_NONE',
    network_policy: `NETWORK_POLICY_${NETWORK_POLICIES[network.policy]}`,
    ...(fromImage && {
      vnet_cni_plugins_url: `${PACKAGES}/azure-cni/${AZURE_CNI}/binaries/azure-vnet-cni-linux-${arch}-${AZURE_CNI}.tgz`,
    }),
  };
}

function clusterConfig({ settings, network }: AksCluster, subnet: Subnet): object {
  return {
    resource_group: settings.nodes.resourceGroup,
    location: settings.location,
    vm_type: 'VM_TYPE_STANDARD',
    use_instance_metadata: true,
    cluster_network_config: {
      vnet_name: subnet.vnet,
      vnet_resource_group: subnet.resourceGroup,
      subnet: subnet.name,
      security_group_name: network.securityGroupName,
      route_table: `aks-agentpool-${network.clusterId}-routetable`,
      core_dns_service_ip: settings.network.dnsServiceIp,
    },
    load_balancer_config: { load_balancer_sku: 'LOAD_BALANCER_SKU_STANDARD', max_load_balancer_rule_count: 250 },
  };
}

function authConfig({ subscriptionId, settings }: AksCluster): object {
  return {
    subscription_id: subscriptionId,
    tenant_id: settings.tenantId,
    assigned_identity_id: settings.nodes.kubeletIdentityClientId,
    use_managed_identity_extension: true,
    // Not a credential: the word that tells the image to use its managed identity.
    service_principal_id: 'msi',
    service_principal_secret: toBase64('msi'),
  };
}

function proxyConfig(proxy: NonNullable<ClusterSettings['proxy']>): object {
  return {
    http_proxy: proxy.httpUrl,
    https_proxy: proxy.httpsUrl,
    no_proxy_entries: proxy.exceptions,
    proxy_trusted_ca: proxy.trustedCa,
  };
}

/** An `aksnodeconfig.v1.Configuration`, in protobuf's JSON form. */
function nodeConfig(launch: Launch, token: string, nodeClass: AksNodeClass, cluster: AksCluster): object {
  const { spec } = nodeClass;
  const { settings } = cluster;
  const { instanceType, kubernetesVersion } = launch;
  const subnet = subnetOf(spec.vnetSubnetID ?? settings.network.subnetId);
  const arch = instanceType.labels[Label.arch] ?? 'amd64';
  const installsDriver = instanceType.gpuManufacturer === 'nvidia' && spec.gpu?.mode !== 'None';
  return {
    version: 'v1',
    kubernetes_version: kubernetesVersion,
    vm_size: instanceType.name,
    linux_admin_username: settings.nodes.adminUsername,
    kubernetes_ca_cert: toBase64(settings.caCertificate),
    api_server_config: { api_server_name: settings.apiServerName },
    bootstrapping_config: { tls_bootstrapping_token: token },
    auth_config: authConfig(cluster),
    cluster_config: clusterConfig(cluster, subnet),
    network_config: networkConfig(settings, arch),
    http_proxy_config: settings.proxy && proxyConfig(settings.proxy),
    custom_ca_certs: settings.customCas,
    kube_binary_config: binaryConfig(kubernetesVersion, arch),
    gpu_config: { enable_nvidia: installsDriver, config_gpu_driver: installsDriver },
    needs_cgroupv2: !runsUbuntu2004(spec, kubernetesVersion),
    disable_custom_data: true,
    enable_artifact_streaming: appliesArtifactStreaming(spec, kubernetesVersion),
    custom_linux_os_config: spec.linuxOSConfig && linuxOsConfig(spec.linuxOSConfig),
    local_dns_profile:
      spec.localDNS && appliesLocalDns(spec, kubernetesVersion) ? localDnsProfile(spec.localDNS) : undefined,
    kubelet_config: {
      kubelet_flags: aksKubeletFlags(launch, spec, settings.network.dnsServiceIp),
      kubelet_node_labels: kubeletLabels({ ...aksLabels(launch, nodeClass, cluster, subnet), ...launch.labels }),
    },
  };
}

/** The image ships its controller disabled, so the hook must start it. A boothook runs at every boot. */
function boothook(config: object): string {
  return `#cloud-boothook
#!/bin/bash
set -euo pipefail
dir=/opt/azure/containers
if [ -e "$dir/provision.complete" ]; then exit 0; fi
mkdir -p "$dir" /var/log/azure/Microsoft.Azure.Extensions.CustomScript/events
config=${toBase64(JSON.stringify(config))}
(umask 077 && base64 -d <<<"$config" >"$dir/aks-node-controller-config.json")
if [ -f "$dir/aks-node-controller-launcher.sh" ]; then
  nohup /bin/bash "$dir/aks-node-controller-launcher.sh" >/var/log/azure/aks-node-controller.output 2>&1 </dev/null &
else
  systemctl start --no-block aks-node-controller.service
fi
`;
}

export function aksBootstrapper(nodeClass: AksNodeClass, cluster: AksCluster): Bootstrapper {
  return {
    // AKS has no group of its own: every bootstrap token is in `system:bootstrappers`.
    tokenGroups: [],
    customData: (launch, token) => boothook(nodeConfig(launch, token, nodeClass, cluster)),
  };
}
