import type { AksNodeClassSpec } from '../../../shared/api/aks-node-class.ts';
import { parseDuration } from '../../../shared/api/duration.ts';
import { toAmount } from '../../../shared/api/quantity.ts';
import { SECOND } from '../../../shared/base/time.ts';

type LocalDns = NonNullable<AksNodeClassSpec['localDNS']>;

const MAX_INT32 = 2 ** 31 - 1;

/** `netIPv4TCPFinTimeout` is `net_ipv4_tcp_fin_timeout`. The contract spells one name its own way. */
function sysctlField(name: string): string {
  return name
    .replace('IPv4', 'Ipv4')
    .replace('TCP', 'Tcp')
    .replace('IPLocal', 'IpLocal')
    .replace('TcpKeepaliveIntvl', 'TcpkeepaliveIntvl')
    .replace(/[A-Z]/g, (capital) => `_${capital.toLowerCase()}`);
}

export function linuxOsConfig(config: NonNullable<AksNodeClassSpec['linuxOSConfig']>): object {
  const swapMib = Math.ceil(toAmount('memory', config.swapFileSize?.replace(/K$/, 'k') ?? 0) / 2 ** 20);
  const sysctls = Object.entries(config.sysctls ?? {}).map(([name, value]) => [sysctlField(name), value]);
  return {
    sysctl_config: Object.fromEntries(sysctls),
    ...(swapMib > 0 && { enable_swap_config: true, swap_file_size: Math.min(swapMib, MAX_INT32) }),
    transparent_hugepage_support: config.transparentHugePageEnabled,
    transparent_defrag: config.transparentHugePageDefrag,
  };
}

function toSeconds(duration = '1h'): number {
  return Math.min(parseDuration(duration) / SECOND, MAX_INT32);
}

/** The image writes every field into a Corefile, so what a class leaves out gets AKS's default. */
function zoneOverrides(traffic: 'vnet' | 'cluster', overrides: LocalDns['vnetDNSOverrides']): object {
  const zones: NonNullable<typeof overrides> = overrides ?? [{ zone: '.' }, { zone: 'cluster.local' }];
  const entries = zones.map((override) => {
    const inCluster = /(^|\.)cluster\.local\.?$/.test(override.zone);
    const destination = inCluster || traffic === 'cluster' ? 'ClusterCoreDNS' : 'VnetDNS';
    const fields = {
      query_logging: override.queryLogging ?? 'Error',
      protocol: override.protocol ?? (inCluster ? 'ForceTCP' : 'PreferUDP'),
      forward_destination: override.forwardDestination ?? destination,
      forward_policy: override.forwardPolicy ?? 'Sequential',
      max_concurrent: Math.min(override.maxConcurrent ?? 1000, MAX_INT32),
      cache_duration_in_seconds: toSeconds(override.cacheDuration),
      serve_stale_duration_in_seconds: toSeconds(override.serveStaleDuration),
      serve_stale: override.serveStale ?? 'Immediate',
    };
    return [override.zone, fields];
  });
  return Object.fromEntries(entries);
}

export function localDnsProfile(localDns: LocalDns): object {
  return {
    enable_local_dns: true,
    cpu_limit_in_milli_cores: 2000,
    memory_limit_in_mb: 128,
    vnet_dns_overrides: zoneOverrides('vnet', localDns.vnetDNSOverrides),
    kube_dns_overrides: zoneOverrides('cluster', localDns.kubeDNSOverrides),
  };
}
