const apiVersion = 'resource.k8s.io/v1';
const DRIVER = 'gpu.nvidia.com';
const selectorsOf = (expressions: string[]) => expressions.map((expression) => ({ cel: { expression } }));

export const ATTRIBUTES = `device.attributes['${DRIVER}']`;
export const memoryOver = (amount: string) =>
  `device.capacity['${DRIVER}'].memory.isGreaterThan(quantity('${amount}'))`;

export const deviceClass = (name = DRIVER, type = 'gpu') => ({
  apiVersion,
  kind: 'DeviceClass',
  metadata: { name },
  spec: { selectors: selectorsOf([`device.driver == '${DRIVER}' && ${ATTRIBUTES}.type == '${type}'`]) },
});

export function claimTemplate(name: string, expressions: string[] = [], request = {}, devices = {}) {
  const exactly = { deviceClassName: DRIVER, selectors: selectorsOf(expressions), ...request };
  return {
    apiVersion,
    kind: 'ResourceClaimTemplate',
    metadata: { name, namespace: 'default' },
    spec: { spec: { devices: { requests: [{ name: 'gpu', exactly }], ...devices } } },
  };
}

/** The part of a pod's spec that claims by a template. */
export const claiming = (template: string) => ({
  resourceClaims: [{ name: 'accel', resourceClaimTemplateName: template }],
});

export function gpuSlice(nodeName: string, { count = 1, memory = '15Gi', pool = {} } = {}) {
  const device = (index: number) => ({
    name: `gpu-${index}`,
    attributes: { type: { string: 'gpu' }, uuid: { string: `GPU-${index}` }, driverVersion: { version: '550.54.15' } },
    capacity: { memory: { value: memory } },
  });
  return {
    apiVersion,
    kind: 'ResourceSlice',
    metadata: { name: `${nodeName}-gpus` },
    spec: {
      driver: DRIVER,
      nodeName,
      pool: { name: nodeName, generation: 1, resourceSliceCount: 1, ...pool },
      devices: Array.from({ length: count }, (_, index) => device(index)),
    },
  };
}

export const gpuPool = () => [
  { apiVersion: 'karpenter.azure.com/v1beta1', kind: 'AKSNodeClass', metadata: { name: 'gpu' }, spec: {} },
  {
    apiVersion: 'karpenter.sh/v1',
    kind: 'NodePool',
    metadata: { name: 'gpu' },
    spec: {
      template: {
        spec: {
          nodeClassRef: { group: 'karpenter.azure.com', kind: 'AKSNodeClass', name: 'gpu' },
          requirements: [{ key: 'karpenter.sh/capacity-type', operator: 'In', values: ['on-demand'] }],
        },
      },
    },
  },
];
