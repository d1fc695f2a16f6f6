import { z } from 'zod';
import { durationSchema } from './duration.ts';

const between = (min: number, max: number): z.ZodOptional<z.ZodInt> => z.int().min(min).max(max).optional();

/** The ranges are those that AKS allows for a node pool. */
const sysctlsSchema = z.strictObject({
  fsAioMaxNr: between(65_536, 6_553_500),
  fsFileMax: between(8192, 12_000_500),
  fsInotifyMaxUserWatches: between(781_250, 2_097_152),
  fsNrOpen: between(8192, 20_000_500),
  kernelThreadsMax: between(20, 513_785),
  netCoreNetdevMaxBacklog: between(1000, 3_240_000),
  netCoreOptmemMax: between(20_480, 4_194_304),
  netCoreRmemDefault: between(212_992, 134_217_728),
  netCoreRmemMax: between(212_992, 134_217_728),
  netCoreSomaxconn: between(4096, 3_240_000),
  netCoreWmemDefault: between(212_992, 134_217_728),
  netCoreWmemMax: between(212_992, 134_217_728),
  netIPv4IPLocalPortRange: z
    .string()
    .regex(/^[0-9]{1,5} [0-9]{1,5}$/, 'must be the first and last port, such as "32768 60999"')
    .optional(),
  netIPv4NeighDefaultGcThresh1: between(128, 80_000),
  netIPv4NeighDefaultGcThresh2: between(512, 90_000),
  netIPv4NeighDefaultGcThresh3: between(1024, 100_000),
  netIPv4TCPFinTimeout: between(5, 120),
  netIPv4TCPKeepaliveIntvl: between(10, 90),
  netIPv4TCPKeepaliveProbes: between(1, 15),
  netIPv4TCPKeepaliveTime: between(30, 432_000),
  netIPv4TCPMaxSynBacklog: between(128, 3_240_000),
  netIPv4TCPMaxTwBuckets: between(8000, 1_440_000),
  netIPv4TCPTwReuse: z.boolean().optional(),
  netNetfilterNfConntrackBuckets: between(65_536, 524_288),
  netNetfilterNfConntrackMax: between(131_072, 2_097_152),
  vmMaxMapCount: between(65_530, 262_144),
  vmSwappiness: between(0, 100),
  vmVfsCachePressure: between(0, 100),
});

export const linuxOsConfigSchema = z.strictObject({
  swapFileSize: z
    .string()
    .regex(/^[0-9]+([KMGTPE]i?)$/, 'must be a whole number and a unit, such as 2Gi')
    .optional(),
  transparentHugePageEnabled: z.enum(['always', 'madvise', 'never']).optional(),
  transparentHugePageDefrag: z.enum(['always', 'defer', 'defer+madvise', 'madvise', 'never']).optional(),
  sysctls: sysctlsSchema.optional(),
});

const zoneOverridesSchema = z
  .array(
    z.strictObject({
      zone: z
        .string()
        .max(254)
        .regex(/^[A-Za-z0-9_.-]+$/, 'must be a DNS zone'),
      queryLogging: z.enum(['Error', 'Log']).optional(),
      protocol: z.enum(['PreferUDP', 'ForceTCP']).optional(),
      forwardDestination: z.enum(['ClusterCoreDNS', 'VnetDNS']).optional(),
      forwardPolicy: z.enum(['Sequential', 'RoundRobin', 'Random']).optional(),
      maxConcurrent: z.int().min(0).optional(),
      cacheDuration: durationSchema.optional(),
      serveStaleDuration: durationSchema.optional(),
      serveStale: z.enum(['Verify', 'Immediate', 'Disable']).optional(),
    }),
  )
  .max(100)
  .refine(
    (overrides) => ['.', 'cluster.local'].every((zone) => overrides.some((override) => override.zone === zone)),
    'must include the zones "." and "cluster.local"',
  );

export const localDnsSchema = z.strictObject({
  mode: z.enum(['Preferred', 'Required', 'Disabled']).default('Preferred'),
  vnetDNSOverrides: zoneOverridesSchema.optional(),
  kubeDNSOverrides: zoneOverridesSchema.optional(),
});
