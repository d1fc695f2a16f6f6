import type { AccessRequest } from '../../shared/adapters/kubernetes/authorizer.ts';
import { inParallel } from '../../shared/base/parallel.ts';
import type { Options } from '../../shared/options/types.ts';
import type { Services } from '../../shared/services/services.ts';
import { type Finding, failed, ok, skipped } from '../../shared/telemetry/health.ts';

const PARALLEL_REVIEWS = 8;
const SYSTEM = { namespace: 'kube-system' };

type Where = Pick<AccessRequest, 'namespace' | 'name'>;

/** `verbs` and `resources` are lists with spaces between. */
function rule(verbs: string, group: string, resources: string, where: Where = {}): AccessRequest[] {
  return resources.split(' ').flatMap((path) => {
    const [resource = '', subresource] = path.split('/');
    return verbs.split(' ').map((verb) => ({ verb, group, resource, subresource, ...where }));
  });
}

function toPlan({ cluster: { namespace } }: Options): AccessRequest[][] {
  return [
    rule('get list', '', 'nodes pods'),
    rule('get', '', 'persistentvolumeclaims'),
    rule('list', 'storage.k8s.io', 'volumeattachments'),
    rule('get list', 'karpenter.sh', 'nodeclaims nodeoverlays nodepools'),
    rule('get list', 'karpenter.azure.com', 'aksnodeclasses'),
    rule('get list', 'joiner.dev', 'commitments vmnodeclasses'),
    rule('get patch', 'coordination.k8s.io', 'leases', { namespace, name: 'joiner-forwarder' }),
    rule('get', '', 'configmaps', { namespace, name: 'joiner-transformations' }),
    rule('get', '', 'configmaps', { ...SYSTEM, name: 'upcoming-maintenance-window' }),
  ];
}

function toAct({ nodes }: Options): AccessRequest[][] {
  return [
    rule('patch delete', '', 'nodes'),
    rule('patch', '', 'nodes/status pods/status'),
    rule('delete', '', 'pods'),
    rule('get', 'apps', 'deployments statefulsets'),
    rule('create', '', 'pods/binding pods/eviction'),
    rule('get', '', 'persistentvolumes'),
    rule('get', 'storage.k8s.io', 'csinodes'),
    rule('create patch delete', 'karpenter.sh', 'nodeclaims'),
    ...['nodeclaims', 'nodepools'].map((plural) =>
      rule('get', 'apiextensions.k8s.io', 'customresourcedefinitions', { name: `${plural}.karpenter.sh` }),
    ),
    rule('patch', 'karpenter.sh', 'nodeclaims/status nodeoverlays/status nodepools/status'),
    rule('patch', 'karpenter.azure.com', 'aksnodeclasses/status'),
    rule('patch', 'joiner.dev', 'commitments/status vmnodeclasses/status'),
    rule('get', 'autoscaling.x-k8s.io', 'capacitybuffers provisioningrequests'),
    rule('patch', 'autoscaling.x-k8s.io', 'capacitybuffers/status provisioningrequests/status'),
    rule(nodes.bootstrapToken === 'per-launch' ? 'get list create patch delete' : 'get list', '', 'secrets', SYSTEM),
  ];
}

const TO_APPROVE = [
  rule('list', 'certificates.k8s.io', 'certificatesigningrequests'),
  rule('patch', 'certificates.k8s.io', 'certificatesigningrequests/approval'),
  rule('approve', 'certificates.k8s.io', 'signers', { name: 'kubernetes.io/kubelet-serving' }),
];

const TO_ADOPT = [
  rule('get', 'containerservice.azure.com', 'managedclustersagentpools'),
  rule('get list', 'containerservice.azure.com', 'managedclusters'),
  rule('get', 'infrastructure.cluster.x-k8s.io', 'azureasomanagedcontrolplanes'),
  rule('get create', 'cluster.x-k8s.io', 'machinepools'),
  rule('get create', 'infrastructure.cluster.x-k8s.io', 'azureasomanagedmachinepools'),
];

/** What the functions do in the cluster under these options, and so what the chart must grant. */
export function requiredAccess(options: Options): AccessRequest[] {
  const { mode, adoptPools } = options;
  return [
    rule('create', '', 'events'),
    ...(mode === 'adoption-only' ? [] : toPlan(options)),
    ...(mode === 'active' ? toAct(options) : []),
    ...(mode === 'active' && options.metadata.actAsCloudController ? TO_APPROVE : []),
    ...(mode === 'adoption-only' || adoptPools ? TO_ADOPT : []),
  ].flat();
}

/** Such as `patch nodepools.karpenter.sh/status`. */
export function describeAccess({ verb, group, resource, subresource, namespace, name }: AccessRequest): string {
  const what = `${resource}${group && `.${group}`}${subresource ? `/${subresource}` : ''}`;
  return [verb, what, name, namespace && `in ${namespace}`].filter(Boolean).join(' ');
}

export async function checkKubernetesPermissions({
  options,
  authorizer,
}: Pick<Services, 'options' | 'authorizer'>): Promise<Finding> {
  if (!authorizer) return skipped('This cluster has no access control.');
  const required = requiredAccess(options);
  const allowed = await inParallel(required, PARALLEL_REVIEWS, (request) => authorizer.allows(request));
  const missing = required.filter((_, index) => !allowed[index]).map(describeAccess);
  if (missing.length === 0) return ok(`The functions have all ${required.length} rights that they need.`);
  return failed(
    `The functions may not: ${missing.join(', ')}.`,
    "Run joiner deploy again. The chart's mode, adoptPools, cloudController, bootstrap.tokens and functions.principalId must match the app.",
  );
}
