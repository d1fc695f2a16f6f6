export const VNET = '/subscriptions/s/resourceGroups/net/providers/Microsoft.Network/virtualNetworks/vnet';
export const SUBNET = `${VNET}/subnets/nodes`;
export const CLASS_REF = { group: 'karpenter.azure.com', kind: 'AKSNodeClass', name: 'default' };

export function pool(spec: object = {}, template: object = {}, metadata?: object) {
  return {
    apiVersion: 'karpenter.sh/v1',
    kind: 'NodePool',
    metadata: { name: 'default' },
    spec: { template: { metadata, spec: { nodeClassRef: CLASS_REF, requirements: [], ...template } }, ...spec },
  };
}

export function aksClass(spec: object = {}, metadata: object = {}) {
  return {
    apiVersion: 'karpenter.azure.com/v1beta1',
    kind: 'AKSNodeClass',
    metadata: { name: 'default', ...metadata },
    spec,
  };
}

export function vmClass(spec: object = {}) {
  return {
    apiVersion: 'joiner.dev/v1alpha1',
    kind: 'VMNodeClass',
    metadata: { name: 'own' },
    spec: {
      bootstrap: { cloudInit: {} },
      images: [{ marketplace: { publisher: 'Canonical', offer: 'ubuntu-24_04-lts', sku: 'server' } }],
      subnetID: SUBNET,
      ...spec,
    },
  };
}

export function overlay(name: string, spec: object) {
  return {
    apiVersion: 'karpenter.sh/v1alpha1',
    kind: 'NodeOverlay',
    metadata: { name },
    spec: { requirements: [], ...spec },
  };
}

export const oneOf = (key: string, ...values: unknown[]) => ({ key, operator: 'In', values });
