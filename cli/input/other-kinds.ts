// What can be said of a kind that is not read.
import { isRecord } from './source.ts';

const HARMLESS_GROUPS = new Set([
  'apiextensions.k8s.io',
  'apiregistration.k8s.io',
  'cert-manager.io',
  'coordination.k8s.io',
  'discovery.k8s.io',
  'events.k8s.io',
  'external-secrets.io',
  'flowcontrol.apiserver.k8s.io',
  'networking.k8s.io',
  'rbac.authorization.k8s.io',
  'secrets-store.csi.x-k8s.io',
]);

const HARMLESS_KINDS = new Map([
  ['', ['ConfigMap', 'Endpoints', 'Event', 'Secret', 'ServiceAccount']],
  ['admissionregistration.k8s.io', ['ValidatingWebhookConfiguration']],
  ['apps', ['ControllerRevision']],
  ['gateway.networking.k8s.io', ['GRPCRoute', 'HTTPRoute', 'ReferenceGrant']],
  ['keda.sh', ['ClusterTriggerAuthentication', 'TriggerAuthentication']],
  ['monitoring.coreos.com', ['AlertmanagerConfig', 'PodMonitor', 'Probe', 'PrometheusRule', 'ServiceMonitor']],
]);

/** It is known to make no pod, and to change none. */
export function isHarmless(kind: string, group: string): boolean {
  return HARMLESS_GROUPS.has(group) || (HARMLESS_KINDS.get(group)?.includes(kind) ?? false);
}

/** Whether it holds a pod template or resource requests, at any depth. */
export function asksForRoom(value: unknown): boolean {
  if (Array.isArray(value)) return value.some(asksForRoom);
  if (!isRecord(value)) return false;
  const { containers, requests, limits } = value;
  if (Array.isArray(containers)) return true;
  const isAmount = (name: string): boolean => /^(cpu|memory|.*\/gpu)$/.test(name);
  if ([requests, limits].some((amounts) => isRecord(amounts) && Object.keys(amounts).some(isAmount))) return true;
  return Object.values(value).some(asksForRoom);
}
