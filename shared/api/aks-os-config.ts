import { z } from 'zod';
import { durationSchema } from './duration.ts';

function sysctl(name: string, min: number, max: number): z.ZodOptional<z.ZodInt> {
  return z.int().min(min).max(max).optional().describe(`Sets ${name}, from ${min} to ${max}.`);
}

/** The ranges are those that AKS allows for a node pool. */
const sysctlsSchema = z.strictObject({
  fsAioMaxNr: sysctl('fs.aio-max-nr', 65_536, 6_553_500),
  fsFileMax: sysctl('fs.file-max', 8192, 12_000_500),
  fsInotifyMaxUserWatches: sysctl('fs.inotify.max_user_watches', 781_250, 2_097_152),
  fsNrOpen: sysctl('fs.nr_open', 8192, 20_000_500),
  kernelThreadsMax: sysctl('kernel.threads-max', 20, 513_785),
  netCoreNetdevMaxBacklog: sysctl('net.core.netdev_max_backlog', 1000, 3_240_000),
  netCoreOptmemMax: sysctl('net.core.optmem_max', 20_480, 4_194_304),
  netCoreRmemDefault: sysctl('net.core.rmem_default', 212_992, 134_217_728),
  netCoreRmemMax: sysctl('net.core.rmem_max', 212_992, 134_217_728),
  netCoreSomaxconn: sysctl('net.core.somaxconn', 4096, 3_240_000),
  netCoreWmemDefault: sysctl('net.core.wmem_default', 212_992, 134_217_728),
  netCoreWmemMax: sysctl('net.core.wmem_max', 212_992, 134_217_728),
  netIPv4IPLocalPortRange: z
    .string()
    .regex(/^[0-9]{1,5} [0-9]{1,5}$/, 'must be the first and last port, such as "32768 60999"')
    .optional()
    .describe('Sets net.ipv4.ip_local_port_range: the first and last port.'),
  netIPv4NeighDefaultGcThresh1: sysctl('net.ipv4.neigh.default.gc_thresh1', 128, 80_000),
  netIPv4NeighDefaultGcThresh2: sysctl('net.ipv4.neigh.default.gc_thresh2', 512, 90_000),
  netIPv4NeighDefaultGcThresh3: sysctl('net.ipv4.neigh.default.gc_thresh3', 1024, 100_000),
  netIPv4TCPFinTimeout: sysctl('net.ipv4.tcp_fin_timeout', 5, 120),
  netIPv4TCPKeepaliveIntvl: sysctl('net.ipv4.tcp_keepalive_intvl', 10, 90),
  netIPv4TCPKeepaliveProbes: sysctl('net.ipv4.tcp_keepalive_probes', 1, 15),
  netIPv4TCPKeepaliveTime: sysctl('net.ipv4.tcp_keepalive_time', 30, 432_000),
  netIPv4TCPMaxSynBacklog: sysctl('net.ipv4.tcp_max_syn_backlog', 128, 3_240_000),
  netIPv4TCPMaxTwBuckets: sysctl('net.ipv4.tcp_max_tw_buckets', 8000, 1_440_000),
  netIPv4TCPTwReuse: z.boolean().optional().describe('Sets net.ipv4.tcp_tw_reuse.'),
  netNetfilterNfConntrackBuckets: sysctl('net.netfilter.nf_conntrack_buckets', 65_536, 524_288),
  netNetfilterNfConntrackMax: sysctl('net.netfilter.nf_conntrack_max', 131_072, 2_097_152),
  vmMaxMapCount: sysctl('vm.max_map_count', 65_530, 262_144),
  vmSwappiness: sysctl('vm.swappiness', 0, 100),
  vmVfsCachePressure: sysctl('vm.vfs_cache_pressure', 0, 100),
});

export const linuxOsConfigSchema = z.strictObject({
  swapFileSize: z
    .string()
    .regex(/^[0-9]+([KMGTPE]i?)$/, 'must be a whole number and a unit, such as 2Gi')
    .optional()
    .describe('The size of a swap file. It needs kubelet.failSwapOn: false.'),
  transparentHugePageEnabled: z
    .enum(['always', 'madvise', 'never'])
    .optional()
    .describe('When the kernel uses transparent huge pages.'),
  transparentHugePageDefrag: z
    .enum(['always', 'defer', 'defer+madvise', 'madvise', 'never'])
    .optional()
    .describe('When it compacts memory to make them.'),
  sysctls: sysctlsSchema.optional().describe('Kernel parameters, within the ranges that AKS allows.'),
});

const zoneOverridesSchema = z
  .array(
    z.strictObject({
      zone: z
        .string()
        .max(254)
        .regex(/^[A-Za-z0-9_.-]+$/, 'must be a DNS zone')
        .describe('The DNS zone that this applies to, or a dot for all others.'),
      queryLogging: z.enum(['Error', 'Log']).optional().describe('Error logs failed queries, and Log all of them.'),
      protocol: z.enum(['PreferUDP', 'ForceTCP']).optional().describe('How queries are forwarded.'),
      forwardDestination: z.enum(['ClusterCoreDNS', 'VnetDNS']).optional().describe('Where queries are forwarded.'),
      forwardPolicy: z
        .enum(['Sequential', 'RoundRobin', 'Random'])
        .optional()
        .describe('How one of several upstream servers is chosen.'),
      maxConcurrent: z.int().min(0).optional().describe('The most queries that are forwarded at once.'),
      cacheDuration: durationSchema.optional().describe('The longest that an answer is cached.'),
      serveStaleDuration: durationSchema
        .optional()
        .describe('How long after it expires an answer may still be served.'),
      serveStale: z
        .enum(['Verify', 'Immediate', 'Disable'])
        .optional()
        .describe('Whether an expired answer is served at once, only when upstream fails, or never.'),
    }),
  )
  .max(100)
  .refine(
    (overrides) => ['.', 'cluster.local'].every((zone) => overrides.some((override) => override.zone === zone)),
    'must include the zones "." and "cluster.local"',
  );

export const localDnsSchema = z.strictObject({
  mode: z
    .enum(['Preferred', 'Required', 'Disabled'])
    .default('Preferred')
    .describe('Required runs the cache, and rules out sizes under 4 vCPUs. Preferred is not applied.'),
  vnetDNSOverrides: zoneOverridesSchema
    .optional()
    .describe('By zone, for pods with dnsPolicy: Default and for the node itself.'),
  kubeDNSOverrides: zoneOverridesSchema.optional().describe('By zone, for pods with dnsPolicy: ClusterFirst.'),
});
