import { parse } from 'yaml';
import type { NewNode } from '../../functions/create-vm/bootstrap/prepare.ts';
import { type NodeClass, nodeClassSchema } from '../../shared/api/node-class.ts';
import type { InstanceType } from '../../shared/domain/catalogue/instance-type.ts';
import { offlineSupply } from '../../shared/domain/catalogue/offline-supply.ts';
import { labelsOfNewNode } from '../../shared/domain/planner/node-labels.ts';
import { CATALOGUE } from './node-rig.ts';

export const PROVIDERS = '/subscriptions/00000000-0000-4000-8000-000000000001/resourceGroups/own/providers';

export function aksClass(spec: object = {}): NodeClass {
  const metadata = { name: 'default' };
  return nodeClassSchema.parse({ apiVersion: 'karpenter.azure.com/v1beta1', kind: 'AKSNodeClass', metadata, spec });
}

export function vmClassManifest(spec: object = {}) {
  return {
    apiVersion: 'joiner.dev/v1alpha1',
    kind: 'VMNodeClass',
    metadata: { name: 'own' },
    spec: {
      bootstrap: { cloudInit: {} },
      images: [{ id: `${PROVIDERS}/Microsoft.Compute/galleries/own/images/node` }],
      subnetID: `${PROVIDERS}/Microsoft.Network/virtualNetworks/own/subnets/workers`,
      ...spec,
    },
  };
}

export function kubeadmClass(cloudConfig?: string, spec: object = {}): NodeClass {
  return nodeClassSchema.parse(vmClassManifest({ bootstrap: { cloudInit: { cloudConfig } }, ...spec }));
}

export function talosClass(spec: object = {}): NodeClass {
  return nodeClassSchema.parse(vmClassManifest({ bootstrap: { talos: { configSecret: 'worker' } }, ...spec }));
}

export const EVERY_KUBELET_SETTING = {
  cpuManagerPolicy: 'static',
  cpuCFSQuota: false,
  cpuCFSQuotaPeriod: '50ms',
  imageGCHighThresholdPercent: 70,
  imageGCLowThresholdPercent: 60,
  topologyManagerPolicy: 'best-effort',
  containerLogMaxSize: '20Mi',
  containerLogMaxFiles: 3,
  podPidsLimit: 4096,
  allowedUnsafeSysctls: ['kernel.msg*', 'net.core.somaxconn'],
  failSwapOn: false,
};

export const WORKER_CONFIG = `version: v1alpha1
machine:
  type: worker
  token: abcdef.machinetoken0001
  ca: { crt: Y2VydA==, key: "" }
cluster:
  token: ghijkl.clustertoken0001
  controlPlane: { endpoint: "https://api.cluster.invalid:6443" }
`;

/** A launch as the planner would ask for it, of the first size in the sample catalogue that `chosen` accepts. */
export function launchOf(
  nodeClass: NodeClass,
  overrides: Partial<NewNode> = {},
  chosen: (type: InstanceType) => boolean = (type) => type.vcpus === 4 && !type.gpuManufacturer,
): NewNode {
  const [supply] = offlineSupply({ ...CATALOGUE, classes: [nodeClass], overlays: [] }).values();
  const instanceType = supply?.instanceTypes.find(chosen);
  const offering = instanceType?.offerings.find(({ capacityType }) => capacityType === 'on-demand');
  if (!instanceType || !offering) throw new Error('The sample catalogue has no such size');
  return {
    vmName: 'general-x7k2p-1',
    claim: 'general-x7k2p',
    nodeClass,
    kubernetesVersion: '1.34.3',
    instanceType,
    offering,
    labels: labelsOfNewNode({ labels: { 'karpenter.sh/nodepool': 'general' } }, instanceType, offering, {}),
    taints: [{ key: 'dedicated', value: 'batch', effect: 'NoSchedule' }],
    ...overrides,
  };
}

export function aksConfigIn(customData: string) {
  return JSON.parse(Buffer.from(/^config=(.+)$/m.exec(customData)?.[1] ?? '', 'base64').toString());
}

export function joinFileIn(customData: string, name: string): string {
  const file = parse(customData).write_files.find(({ path }) => path === `/etc/joiner/${name}`);
  return Buffer.from(file.content, 'base64').toString();
}
