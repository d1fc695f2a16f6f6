export const ASO = 'containerservice.azure.com';
export const CAPZ = 'infrastructure.cluster.x-k8s.io';
export const CAPI = 'cluster.x-k8s.io';
export const ADOPT = 'sigs.k8s.io/cluster-api-provider-azure-adopt';
export const CREDENTIAL = 'serviceoperator.azure.com/credential-from';
export const CLUSTER_ID =
  '/subscriptions/1/resourceGroups/shop/providers/Microsoft.ContainerService/managedClusters/shop';

/** A definition that keeps whatever it is given. The first version is the stored one. */
function definition(group, kind, versions) {
  const plural = `${kind.toLowerCase()}s`;
  const schema = { openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true } };
  return {
    apiVersion: 'apiextensions.k8s.io/v1',
    kind: 'CustomResourceDefinition',
    metadata: { name: `${plural}.${group}` },
    spec: {
      group,
      scope: 'Namespaced',
      names: { kind, plural },
      versions: versions.map((name, index) => ({ name, served: true, storage: index === 0, schema })),
    },
  };
}

export const OLD_VERSIONS = { aso: ['v1api20231001'], capz: ['v1alpha1'], capi: ['v1beta1'] };
export const NEW_VERSIONS = {
  aso: ['v1api20231001', 'v1api20250801', 'v1api20250801storage', 'v1api20251002preview'],
  capz: ['v1alpha1', 'v1beta1'],
  capi: ['v1beta1', 'v1beta2'],
};

export const definitions = ({ aso, capz, capi }) => [
  definition(ASO, 'ManagedCluster', aso),
  definition(ASO, 'ManagedClustersAgentPool', aso),
  definition(CAPZ, 'AzureASOManagedControlPlane', capz),
  definition(CAPZ, 'AzureASOManagedMachinePool', capz),
  definition(CAPI, 'MachinePool', capi),
];

export const owner = (kind, name, apiVersion = `${CAPZ}/v1alpha1`) => ({
  ownerReferences: [{ apiVersion, kind, name, uid: 'uid' }],
});

export const agentPool = (spec = {}, metadata = {}) => ({
  apiVersion: `${ASO}/v1api20231001`,
  kind: 'ManagedClustersAgentPool',
  metadata: {
    name: 'apps',
    annotations: { [ADOPT]: 'true', [CREDENTIAL]: 'aso-secret', note: 'dropped' },
    ...metadata,
  },
  spec: { azureName: 'pool1', owner: { name: 'shop' }, count: 3, vmSize: 'Standard_D4s_v5', ...spec },
});

export const managedCluster = (metadata = owner('AzureASOManagedControlPlane', 'shop')) => ({
  apiVersion: `${ASO}/v1api20231001`,
  kind: 'ManagedCluster',
  metadata: { name: 'shop', ...metadata },
  status: { id: CLUSTER_ID },
});

export const controlPlane = (labels = { 'cluster.x-k8s.io/cluster-name': 'shop-cluster' }) => ({
  apiVersion: `${CAPZ}/v1alpha1`,
  kind: 'AzureASOManagedControlPlane',
  metadata: { name: 'shop', labels },
});

export const inNamespace = (namespace, objects) =>
  objects.map((object) => ({ ...object, metadata: { ...object.metadata, namespace } }));

export const deliver = (handler, namespace, retries = 0) =>
  handler.onEvent(
    { type: 'agentpool.changed', data: { namespace, name: 'apps' } },
    { messageId: 'm', retries, traceparent: '' },
  );
