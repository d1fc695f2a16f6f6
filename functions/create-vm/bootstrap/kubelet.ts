import type { z } from 'zod';
import type { Taint } from '../../../shared/api/core/meta.ts';
import { Label } from '../../../shared/api/labels.ts';
import { labelKeySchema, labelValueSchema } from '../../../shared/api/manifest-fields.ts';
import { toResourceList } from '../../../shared/api/quantity.ts';
import type { KubeletSettings } from '../../../shared/api/vm-node-class.ts';
import { LastingError } from '../../../shared/base/errors.ts';
import type { Reservations } from '../../../shared/domain/catalogue/instance-type.ts';
import type { Labels } from '../../../shared/domain/model/pod-shape.ts';
import type { Resources } from '../../../shared/domain/model/resources.ts';

/** Flag names without their dashes. */
export type Flags = Record<string, string>;

const KUBERNETES_DOMAIN = /^([^/]*\.)?(kubernetes|k8s)\.io\//;
const KUBELET_DOMAIN = /^([^/]*\.)?(kubelet|node)\.kubernetes\.io\//;
const KUBELET_LABELS = new Set([
  Label.hostname,
  Label.zone,
  Label.region,
  Label.arch,
  Label.os,
  'beta.kubernetes.io/arch',
  'beta.kubernetes.io/os',
  'beta.kubernetes.io/instance-type',
  'failure-domain.beta.kubernetes.io/zone',
  'failure-domain.beta.kubernetes.io/region',
]);

/** Images put these in shell files and unit files unquoted. Kubernetes' own syntax is what keeps them text. */
function checkSyntax(what: 'label' | 'taint', key: string, value: string): void {
  const checks: [z.ZodType, string][] = [
    [labelKeySchema, key],
    [labelValueSchema, value],
  ];
  for (const [schema, text] of checks) {
    const problem = schema.safeParse(text).error?.issues[0]?.message;
    if (problem) throw new LastingError('NodeMetadataInvalid', `The ${what} ${JSON.stringify(key)}: ${problem}`);
  }
}

/** A kubelet that is given any other label in Kubernetes' own domains refuses to start. */
export function kubeletLabels(labels: Labels): Labels {
  const entries = Object.entries(labels);
  for (const [key, value] of entries) checkSyntax('label', key, value);
  return Object.fromEntries(
    entries.filter(([key]) => !KUBERNETES_DOMAIN.test(key) || KUBELET_DOMAIN.test(key) || KUBELET_LABELS.has(key)),
  );
}

/** One taint for each key and effect, the last winning, as the API server demands. */
export function kubeletTaints(taints: readonly Taint[]): Taint[] {
  const unique = new Map<string, Taint>();
  for (const { key, value, effect } of taints) {
    checkSyntax('taint', key, value ?? '');
    unique.set(`${key}:${effect}`, { key, ...(value && { value }), effect });
  }
  return [...unique.values()];
}

export function joinPairs(pairs: Readonly<Record<string, string>>, separator = '='): string {
  return Object.entries(pairs)
    .map(([key, value]) => `${key}${separator}${value}`)
    .join(',');
}

export function taintsFlag(taints: readonly Taint[]): string {
  return taints.map(({ key, value, effect }) => `${key}${value ? `=${value}` : ''}:${effect}`).join(',');
}

/** Zeroes are spelled out, or Talos's or the cluster's own default would take their place. */
export function reservedList(resources: Resources): Record<string, string> {
  return toResourceList({ cpu: 0, memory: 0, ...resources });
}

export function reservationFlags(reservations: Reservations): Flags {
  return {
    'max-pods': String(reservations.maxPods),
    'kube-reserved': joinPairs(reservedList(reservations.kubeReserved)),
    'system-reserved': joinPairs(reservedList(reservations.systemReserved)),
    'eviction-hard': joinPairs(reservations.evictionHard, '<'),
  };
}

/** The keys are also the names of the fields in a KubeletConfiguration. */
export const SETTING_FLAGS: Record<keyof KubeletSettings, string> = {
  cpuManagerPolicy: 'cpu-manager-policy',
  cpuCFSQuota: 'cpu-cfs-quota',
  cpuCFSQuotaPeriod: 'cpu-cfs-quota-period',
  imageGCHighThresholdPercent: 'image-gc-high-threshold',
  imageGCLowThresholdPercent: 'image-gc-low-threshold',
  topologyManagerPolicy: 'topology-manager-policy',
  containerLogMaxSize: 'container-log-max-size',
  containerLogMaxFiles: 'container-log-max-files',
  podPidsLimit: 'pod-max-pids',
  allowedUnsafeSysctls: 'allowed-unsafe-sysctls',
  failSwapOn: 'fail-swap-on',
};

/** The kubelet refuses any period but its default unless this gate is on. */
export function featureGates(settings: KubeletSettings): Record<string, boolean> {
  return (settings.cpuCFSQuotaPeriod ?? '100ms') === '100ms' ? {} : { CustomCPUCFSQuotaPeriod: true };
}

export function settingFlags(settings: KubeletSettings = {}, moreGates: Record<string, boolean> = {}): Flags {
  const flags: Flags = {};
  for (const [field, flag] of Object.entries(SETTING_FLAGS)) {
    const value = String(settings[field as keyof KubeletSettings] ?? '');
    if (value !== '') flags[flag] = value;
  }
  const gates = Object.entries({ ...featureGates(settings), ...moreGates }).map(([gate, isOn]) => `${gate}=${isOn}`);
  return gates.length > 0 ? { ...flags, 'feature-gates': gates.join(',') } : flags;
}
