import { z } from 'zod';
import type { Taint } from '../../shared/api/core/meta.ts';

const TAINT = /^([^=:\s]+)(?:=([^:\s]*))?:(NoSchedule|PreferNoSchedule|NoExecute)$/;

/** The text has passed `agentPoolSchema`. */
export function parseTaint(text: string): Taint {
  const [, key = '', value, effect] = TAINT.exec(text) ?? [];
  return { key, ...(value && { value }), effect: effect as Taint['effect'] };
}

const text = z.string().optional();
const flag = z.boolean().optional();
const whole = z.int().nonnegative().optional();
const textMap = z.record(z.string(), z.string()).optional();

const dnsOverridesSchema = z
  .record(
    z.string(),
    z.object({
      queryLogging: text,
      protocol: text,
      forwardDestination: text,
      forwardPolicy: text,
      maxConcurrent: whole,
      cacheDurationInSeconds: whole,
      serveStaleDurationInSeconds: whole,
      serveStale: text,
    }),
  )
  .optional();
export type DnsOverrides = z.infer<typeof dnsOverridesSchema>;

/** The settings that map to Joiner's, as the REST API spells them. The objects are loose, so the rest can be listed. */
export const agentPoolSchema = z.looseObject({
  vmSize: text,
  count: whole,
  maxCount: whole,
  enableAutoScaling: flag,
  availabilityZones: z.array(z.string().regex(/^\d$/, 'must be a zone number, such as 1')).optional(),
  scaleSetPriority: z
    .string()
    .regex(/^(regular|spot)$/i, 'must be Regular or Spot')
    .optional(),
  mode: z
    .string()
    .regex(/^(user|system|gateway)$/i, 'must be User, System or Gateway')
    .optional(),
  nodeLabels: textMap,
  nodeTaints: z.array(z.string().regex(TAINT, 'must be a taint such as key=value:NoSchedule')).optional(),
  osType: text,
  osSKU: text,
  osDiskSizeGB: whole,
  maxPods: whole,
  vnetSubnetID: text,
  vnetSubnetReference: z.object({ armId: text, kind: text, name: text }).optional(),
  tags: textMap,
  enableFIPS: flag,
  enableEncryptionAtHost: flag,
  enableUltraSSD: flag,
  securityProfile: z.looseObject({ enableVTPM: flag, enableSecureBoot: flag }).optional(),
  gpuProfile: z.looseObject({ driver: text }).optional(),
  artifactStreamingProfile: z.looseObject({ enabled: flag }).optional(),
  localDNSProfile: z
    .looseObject({ mode: text, vnetDNSOverrides: dnsOverridesSchema, kubeDNSOverrides: dnsOverridesSchema })
    .optional(),
  kubeletConfig: z
    .looseObject({
      cpuManagerPolicy: text,
      cpuCfsQuota: flag,
      cpuCfsQuotaPeriod: text,
      imageGcHighThreshold: whole,
      imageGcLowThreshold: whole,
      topologyManagerPolicy: text,
      allowedUnsafeSysctls: z.array(z.string()).optional(),
      failSwapOn: flag,
      containerLogMaxSizeMB: whole,
      containerLogMaxFiles: whole,
      podMaxPids: z.int().optional(),
    })
    .optional(),
  linuxOSConfig: z
    .looseObject({
      sysctls: z.record(z.string(), z.union([z.number(), z.boolean(), z.string()])).optional(),
      transparentHugePageEnabled: text,
      transparentHugePageDefrag: text,
      swapFileSizeMB: whole,
    })
    .optional(),
});
export type PoolSettings = z.infer<typeof agentPoolSchema>;

export interface AgentPool {
  /** Its name in Azure. */
  name: string;
  settings: PoolSettings;
}

export function isSpot(settings: PoolSettings): boolean {
  return settings.scaleSetPriority?.toLowerCase() === 'spot';
}
