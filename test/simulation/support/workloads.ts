import { seededRandom } from '../../../local/seeded-random.ts';

/** In a pod's environment, which must reach no message, item or log. */
export const POD_SECRET = 'correct-horse-battery-staple';

export function aPool(name = 'default', { requirements = [], labels = {}, template = {}, ...spec } = {}) {
  const nodeClassRef = { group: 'karpenter.azure.com', kind: 'AKSNodeClass', name: 'default' };
  const general = [
    { key: 'kubernetes.io/arch', operator: 'In', values: ['amd64'] },
    { key: 'karpenter.azure.com/sku-family', operator: 'In', values: ['D', 'E', 'F'] },
    { key: 'karpenter.sh/capacity-type', operator: 'In', values: ['on-demand'] },
  ].filter(({ key }) => !requirements.some((own) => own.key === key));
  return {
    apiVersion: 'karpenter.sh/v1',
    kind: 'NodePool',
    metadata: { name },
    spec: {
      template: {
        metadata: { labels },
        spec: { nodeClassRef, requirements: [...general, ...requirements], ...template },
      },
      ...spec,
    },
  };
}

export function aClass(spec = {}) {
  return { apiVersion: 'karpenter.azure.com/v1beta1', kind: 'AKSNodeClass', metadata: { name: 'default' }, spec };
}

export function aDeployment(name, replicas, cpu = '1', memory = '2Gi', spec = {}) {
  const container = {
    name,
    image: 'pause',
    env: [{ name: 'PASSWORD', value: POD_SECRET }],
    resources: { requests: { cpu, memory } },
  };
  return {
    apiVersion: 'apps/v1',
    kind: 'Deployment',
    metadata: { name, namespace: 'default' },
    spec: {
      replicas,
      selector: { matchLabels: { app: name } },
      template: { metadata: { labels: { app: name } }, spec: { containers: [container], ...spec } },
    },
  };
}

function aDaemonSet() {
  const { spec } = aDeployment('agent', 0, '100m', '128Mi');
  const metadata = { name: 'agent', namespace: 'kube-system' };
  return {
    apiVersion: 'apps/v1',
    kind: 'DaemonSet',
    metadata,
    spec: { selector: spec.selector, template: spec.template },
  };
}

export const PINNED = ['job', 'bare', 'unsafe'];

function pinnedPods(spec) {
  const [job, bare, unsafe] = PINNED.map((name) => aDeployment(name, 1, '50m', '64Mi', spec));
  unsafe.spec.template.metadata.annotations = { 'cluster-autoscaler.kubernetes.io/safe-to-evict': 'false' };
  const { template } = job.spec;
  return [
    {
      ...job,
      apiVersion: 'batch/v1',
      kind: 'Job',
      spec: { backoffLimit: 100, template: { ...template, spec: { ...template.spec, restartPolicy: 'Never' } } },
    },
    {
      apiVersion: 'v1',
      kind: 'Pod',
      metadata: { ...bare.metadata, labels: { app: 'bare' } },
      spec: bare.spec.template.spec,
    },
    unsafe,
  ];
}

/** Two pods, each held to the zone of its disk. */
function withDisks(only) {
  const { metadata, spec } = aDeployment('store', 2, '100m', '256Mi', only);
  const volumeClaimTemplates = [{ metadata: { name: 'data' }, spec: { storageClassName: 'disks' } }];
  return [
    {
      apiVersion: 'storage.k8s.io/v1',
      kind: 'StorageClass',
      metadata: { name: 'disks' },
      provisioner: 'disk.csi.azure.com',
      volumeBindingMode: 'WaitForFirstConsumer',
    },
    { apiVersion: 'apps/v1', kind: 'StatefulSet', metadata, spec: { ...spec, volumeClaimTemplates } },
  ];
}

export const VARIANTS = 8;
/** The one variant that has over 100 nodes. */
export const LARGE = 8;
/** The pool `capped` may hold one of the two nodes that its pods want, until one of them is scaled away. */
export const CAPPED_CPU = 4;
export const POOL_BUDGET = 2;

/** A small cluster with something of everything: a budget, anti-affinity, spot, a daemon, and a limit that binds. */
export function clusterOf(variant) {
  const random = seededRandom(`workload-${variant}`);
  const pick = (values) => values[random.below(values.length)];
  const only = (pool) => ({ nodeSelector: { 'karpenter.sh/nodepool': pool } });
  const apart = {
    podAntiAffinity: {
      requiredDuringSchedulingIgnoredDuringExecution: [
        { topologyKey: 'kubernetes.io/hostname', labelSelector: { matchLabels: { app: 'db' } } },
      ],
    },
  };
  const disruption = { budgets: [{ nodes: String(POOL_BUDGET) }] };
  const small = { key: 'karpenter.azure.com/sku-cpu', operator: 'Lt', values: ['9'] };
  const pinned = pinnedPods(only('spot'))[variant % PINNED.length];
  const defaultPool = (labels) => aPool('default', { labels, disruption, requirements: [small] });
  return {
    objects: [
      aClass(),
      defaultPool({}),
      aPool('spot', {
        disruption,
        requirements: [small, { key: 'karpenter.sh/capacity-type', operator: 'In', values: ['spot', 'on-demand'] }],
      }),
      aPool('capped', { disruption, limits: { cpu: CAPPED_CPU } }),
      aPool('large', { disruption }),
      aDaemonSet(),
      ...(variant % 4 < 2 ? withDisks(only('default')) : []),
      ...(variant === LARGE
        ? [
            aPool('wide', { disruption, requirements: [{ ...small, values: ['3'] }] }),
            aDeployment('wide', 110, '1200m', '1Gi', only('wide')),
          ]
        : []),
      aDeployment('web', 4 + random.below(4), pick(['700m', '1', '1500m']), pick(['1Gi', '3Gi']), only('default')),
      aDeployment('api', 2 + random.below(3), pick(['500m', '2']), pick(['2Gi', '6Gi']), only('default')),
      aDeployment('db', 2, '1', '8Gi', { ...only('default'), affinity: apart }),
      aDeployment('batch', 1 + random.below(2), '1', '2Gi', only('spot')),
      aDeployment('burst', 1, '5', '2Gi', only('spot')),
      aDeployment('solo', 1, '50m', '64Mi', only('default')),
      pinned,
      // Only the ceilings keep this one from its node.
      aDeployment('whale', 1, '62', '8Gi', { ...only('large'), priorityClassName: 'last' }),
      { apiVersion: 'scheduling.k8s.io/v1', kind: 'PriorityClass', metadata: { name: 'last' }, value: -1 },
      aDeployment('greedy', 2, '3', '2Gi', only('capped')),
      {
        apiVersion: 'policy/v1',
        kind: 'PodDisruptionBudget',
        metadata: { name: 'web', namespace: 'default' },
        spec: { maxUnavailable: 1, selector: { matchLabels: { app: 'web' } } },
      },
    ],
    /** An edit that makes every node of the default pool drift. */
    poolAt: (release) => defaultPool({ release: `r${release}` }),
    pinned,
    laterReplicas: { api: 1 + random.below(6), batch: 1 + random.below(3) },
  };
}
