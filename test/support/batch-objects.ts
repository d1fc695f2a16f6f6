const container = (cpu: string) => ({ name: 'main', image: 'pause', resources: { requests: { cpu, memory: '1Gi' } } });
const named = (name: string) => ({ name, namespace: 'default' });

const ATOMIC = 'best-effort-atomic-scale-up.autoscaling.x-k8s.io';
export const CHECK = 'check-capacity.autoscaling.x-k8s.io';

export function podTemplate(name: string, cpu: string, spec = {}) {
  return {
    apiVersion: 'v1',
    kind: 'PodTemplate',
    metadata: named(name),
    template: { spec: { containers: [container(cpu)], ...spec } },
  };
}

export function buffer(spec: object, name = 'spare') {
  return { apiVersion: 'autoscaling.x-k8s.io/v1beta1', kind: 'CapacityBuffer', metadata: named(name), spec };
}

export function request(name: string, count: number, provisioningClassName = ATOMIC, parameters = undefined) {
  const spec = { provisioningClassName, parameters, podSets: [{ podTemplateRef: { name }, count }] };
  return { apiVersion: 'autoscaling.x-k8s.io/v1', kind: 'ProvisioningRequest', metadata: named(name), spec };
}

/** A PodGroup and its Job. */
export function gang(
  name: string,
  minMember: number,
  { cpu = '3', pods = minMember, volcano = false, spec = {} } = {},
) {
  const apiVersion = volcano ? 'scheduling.volcano.sh/v1beta1' : 'scheduling.x-k8s.io/v1alpha1';
  const metadata = volcano
    ? { annotations: { 'scheduling.k8s.io/group-name': name } }
    : { labels: { 'scheduling.x-k8s.io/pod-group': name } };
  const schedulerName = volcano ? 'volcano' : 'scheduler-plugins-scheduler';
  const template = { metadata, spec: { schedulerName, restartPolicy: 'Never', containers: [container(cpu)], ...spec } };
  return [
    { apiVersion, kind: 'PodGroup', metadata: named(name), spec: { minMember } },
    { apiVersion: 'batch/v1', kind: 'Job', metadata: named(name), spec: { parallelism: pods, template } },
  ];
}
