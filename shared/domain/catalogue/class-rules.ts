import { usesTrustedLaunch } from '../../api/aks-node-class.ts';
import { AzureLabel } from '../../api/azure-labels.ts';
import type { NodeClass } from '../../api/node-class.ts';
import type { Labels } from '../model/pod-shape.ts';
import { osSkuOf } from './images/aks-images.ts';
import { gpuSupportOf } from './size-rules.ts';
import type { Sku } from './skus.ts';

/** What instance types depend on, beyond the catalogue and the class. */
export interface NodeEnvironment {
  location: string;
  /** A fraction of the VM's memory that the kubelet never sees. */
  memoryOverhead: number;
  network: { plugin: 'azure' | 'none'; overlay: boolean; dataplane: 'azure' | 'cilium' };
  nodeResourceGroup: string;
}

const KUBELET_MAX_PODS = 110;
const LOCAL_DNS_MIN_VCPUS = 4;

export function maxPodsOf(nodeClass: NodeClass, { plugin, overlay }: NodeEnvironment['network']): number {
  if (nodeClass.spec.maxPods !== undefined) return nodeClass.spec.maxPods;
  if (nodeClass.kind === 'VMNodeClass') return KUBELET_MAX_PODS;
  return plugin === 'none' || overlay ? 250 : 30;
}

export function classAllows(nodeClass: NodeClass, sku: Sku): boolean {
  if (nodeClass.spec.security?.encryptionAtHost && !sku.encryptionAtHost) return false;
  if (usesTrustedLaunch(nodeClass.spec) && !sku.trustedLaunch) return false;
  if (nodeClass.kind === 'VMNodeClass') return true;
  const { spec } = nodeClass;
  if (spec.artifactStreaming?.enabled && sku.arch === 'arm64') return false;
  if (spec.localDNS?.mode === 'Required' && sku.vcpus < LOCAL_DNS_MIN_VCPUS) return false;
  const gpu = gpuSupportOf(sku.name);
  if (!gpu) return true;
  return (gpu.azureLinux || osSkuOf(spec) === 'Ubuntu') && (gpu.manufacturer === 'nvidia' || spec.gpu?.mode === 'None');
}

/** The node resource group, as AKS makes it fit in a label. */
export function clusterLabelOf(nodeResourceGroup: string): string {
  const value = nodeResourceGroup.replace(/[()]/g, '-').slice(0, 63);
  return /[-_.]$/.test(value) ? `${value.slice(0, 62)}z` : value;
}

/** AKS's own DaemonSets select on these, so a plan must know them to leave those DaemonSets their room. */
export function classLabels(nodeClass: NodeClass, { network, nodeResourceGroup }: NodeEnvironment): Labels {
  if (nodeClass.kind !== 'AKSNodeClass') return {};
  const hasOverlay = network.plugin === 'azure' && network.overlay;
  return {
    [AzureLabel.osSku]: osSkuOf(nodeClass.spec),
    [AzureLabel.osSkuRequested]: nodeClass.spec.imageFamily,
    'kubernetes.azure.com/role': 'agent',
    ...(nodeClass.spec.fipsMode === 'FIPS' && { [AzureLabel.fips]: 'true' }),
    [AzureLabel.cluster]: clusterLabelOf(nodeResourceGroup),
    ...(network.plugin === 'azure' &&
      network.dataplane === 'cilium' && { 'kubernetes.azure.com/ebpf-dataplane': 'cilium' }),
    ...(hasOverlay && {
      'kubernetes.azure.com/azure-cni-overlay': 'true',
      'kubernetes.azure.com/podnetwork-type': 'overlay',
    }),
  };
}
