import { linuxOsConfigSchema } from '../../shared/api/aks-os-config.ts';
import { apiVersionOf, Kinds } from '../../shared/api/kinds.ts';
import type { KubeObject } from '../../shared/ports/kubernetes.ts';
import { isRecord } from '../input/source.ts';
import { fieldsAt } from '../input/suggest.ts';
import type { AgentPool, DnsOverrides, PoolSettings } from './agent-pool.ts';
import type { Unmapped } from './unmapped.ts';

const IMAGE_FAMILIES = new Map([
  ['ubuntu', 'Ubuntu'],
  ['ubuntu2204', 'Ubuntu2204'],
  ['ubuntu2404', 'Ubuntu2404'],
  ['azurelinux', 'AzureLinux'],
  ['azurelinux3', 'AzureLinux'],
  ['mariner', 'AzureLinux'],
  ['cblmariner', 'AzureLinux'],
]);

/** Without its absent fields, and without the objects that this leaves empty. */
export function compact(fields: Record<string, unknown>): Record<string, unknown> | undefined {
  const kept = Object.entries(fields)
    .map(([name, value]) => [name, isRecord(value) ? compact(value) : value] as const)
    .filter(([, value]) => value !== undefined && !(Array.isArray(value) && value.length === 0));
  return kept.length > 0 ? Object.fromEntries(kept) : undefined;
}

function withUnit(amount: number | undefined, unit: string): string | undefined {
  return amount === undefined ? undefined : `${amount}${unit}`;
}

function kubeletOf({ kubeletConfig: config = {} }: PoolSettings): Record<string, unknown> {
  return {
    cpuManagerPolicy: config.cpuManagerPolicy?.toLowerCase() || undefined,
    cpuCFSQuota: config.cpuCfsQuota,
    cpuCFSQuotaPeriod: config.cpuCfsQuotaPeriod || undefined,
    imageGCHighThresholdPercent: config.imageGcHighThreshold,
    imageGCLowThresholdPercent: config.imageGcLowThreshold,
    topologyManagerPolicy: config.topologyManagerPolicy?.toLowerCase() || undefined,
    allowedUnsafeSysctls: config.allowedUnsafeSysctls,
    containerLogMaxSize: withUnit(config.containerLogMaxSizeMB, 'Mi'),
    containerLogMaxFiles: config.containerLogMaxFiles,
    podPidsLimit: config.podMaxPids,
    failSwapOn: config.failSwapOn,
  };
}

function linuxOsConfigOf({ linuxOSConfig: config = {} }: PoolSettings, unmapped: Unmapped[]): Record<string, unknown> {
  const known = fieldsAt(linuxOsConfigSchema, ['sysctls']);
  const sysctls: Record<string, unknown> = {};
  for (const [typed, value] of Object.entries(config.sysctls ?? {})) {
    const name = known.find((candidate) => candidate.toLowerCase() === typed.toLowerCase());
    if (name) sysctls[name] = /^\d+$/.test(String(value)) ? Number(value) : value;
    else unmapped.push({ setting: `linuxOSConfig.sysctls.${typed}`, value, advice: 'an AKSNodeClass cannot set it' });
  }
  return {
    swapFileSize: withUnit(config.swapFileSizeMB || undefined, 'Mi'),
    transparentHugePageEnabled: config.transparentHugePageEnabled?.toLowerCase() || undefined,
    transparentHugePageDefrag: config.transparentHugePageDefrag?.toLowerCase() || undefined,
    sysctls,
  };
}

function dnsOverridesOf(overrides: DnsOverrides = {}): unknown[] {
  return Object.entries(overrides).map(([zone, { cacheDurationInSeconds, serveStaleDurationInSeconds, ...same }]) =>
    compact({
      zone,
      ...same,
      cacheDuration: withUnit(cacheDurationInSeconds, 's'),
      serveStaleDuration: withUnit(serveStaleDurationInSeconds, 's'),
    }),
  );
}

/** Adds what it cannot carry over to `unmapped`. */
export function toNodeClass({ name, settings }: AgentPool, unmapped: Unmapped[]): KubeObject {
  const { osSKU, vnetSubnetID, vnetSubnetReference, securityProfile, localDNSProfile } = settings;
  const imageFamily = IMAGE_FAMILIES.get((osSKU || 'Ubuntu').toLowerCase());
  if (!imageFamily)
    unmapped.push({ setting: 'osSKU', value: osSKU, advice: 'there is no such image, so nodes run Ubuntu' });
  if (vnetSubnetReference && !vnetSubnetID) {
    const advice =
      "give that object with its status, or set spec.vnetSubnetID. Until then, nodes use the cluster's subnet";
    unmapped.push({ setting: 'vnetSubnetReference', value: vnetSubnetReference.name, advice });
  }
  const spec = compact({
    imageFamily: imageFamily ?? 'Ubuntu',
    // Zero asks AKS for its default.
    osDiskSizeGB: settings.osDiskSizeGB || undefined,
    maxPods: settings.maxPods || undefined,
    vnetSubnetID: vnetSubnetID || undefined,
    fipsMode: settings.enableFIPS ? 'FIPS' : undefined,
    security: {
      encryptionAtHost: settings.enableEncryptionAtHost || undefined,
      trustedLaunch: {
        vtpm: securityProfile?.enableVTPM || undefined,
        secureBoot: securityProfile?.enableSecureBoot || undefined,
      },
    },
    gpu: { mode: settings.gpuProfile?.driver?.toLowerCase() === 'none' ? 'None' : undefined },
    artifactStreaming: { enabled: settings.artifactStreamingProfile?.enabled || undefined },
    kubelet: kubeletOf(settings),
    linuxOSConfig: linuxOsConfigOf(settings, unmapped),
    localDNS: {
      mode: localDNSProfile?.mode,
      vnetDNSOverrides: dnsOverridesOf(localDNSProfile?.vnetDNSOverrides),
      kubeDNSOverrides: dnsOverridesOf(localDNSProfile?.kubeDNSOverrides),
    },
    tags: settings.tags,
  });
  return { apiVersion: apiVersionOf(Kinds.aksNodeClass), kind: Kinds.aksNodeClass.kind, metadata: { name }, spec };
}
