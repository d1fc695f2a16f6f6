import type { AksNodeClassSpec } from '../../../shared/api/aks-node-class.ts';
import { appliesLocalDns } from '../../../shared/domain/catalogue/bootstrap-support.ts';
import { type Launch, minorVersion } from './bootstrapper.ts';
import { type Flags, kubeletTaints, reservationFlags, settingFlags, taintsFlag } from './kubelet.ts';

export const PAUSE_IMAGE = 'mcr.microsoft.com/oss/v2/kubernetes/pause:3.10.2';

/** Where the image's local DNS listens for pods. */
const LOCAL_DNS_ADDRESS = '169.254.10.11';

const CIPHER_SUITES = ['ECDSA', 'RSA'].flatMap((signature) =>
  ['AES_128_GCM_SHA256', 'AES_256_GCM_SHA384', 'CHACHA20_POLY1305_SHA256'].map(
    (cipher) => `TLS_ECDHE_${signature}_WITH_${cipher}`,
  ),
);

const DEFAULT_FLAGS: Flags = {
  address: '0.0.0.0',
  'anonymous-auth': 'false',
  'authentication-token-webhook': 'true',
  'authorization-mode': 'Webhook',
  'cgroups-per-qos': 'true',
  'client-ca-file': '/etc/kubernetes/certs/ca.crt',
  'cloud-provider': 'external',
  'cluster-domain': 'cluster.local',
  'container-log-max-size': '50Mi',
  'enforce-node-allocatable': 'pods',
  'event-qps': '0',
  'image-gc-high-threshold': '85',
  'image-gc-low-threshold': '80',
  kubeconfig: '/var/lib/kubelet/kubeconfig',
  'node-status-update-frequency': '10s',
  'pod-manifest-path': '/etc/kubernetes/manifests',
  'pod-max-pids': '-1',
  'protect-kernel-defaults': 'true',
  'read-only-port': '0',
  'resolv-conf': '/run/systemd/resolve/resolv.conf',
  'rotate-certificates': 'true',
  'tls-cert-file': '/etc/kubernetes/certs/kubeletserver.crt',
  'tls-cipher-suites': CIPHER_SUITES.join(','),
  'tls-private-key-file': '/etc/kubernetes/certs/kubeletserver.key',
};

/** A kubelet exits on a flag that its version does not know. */
function versionFlags(minor: number): Flags {
  return {
    ...(minor >= 30
      ? {
          'image-credential-provider-config': '/var/lib/kubelet/credential-provider-config.yaml',
          'image-credential-provider-bin-dir': '/var/lib/kubelet/credential-provider',
        }
      : { 'azure-container-registry-config': '/etc/kubernetes/azure.json' }),
    ...(minor < 34 && { 'cloud-config': '/etc/kubernetes/azure.json' }),
    ...(minor < 35 && { 'pod-infra-container-image': PAUSE_IMAGE }),
  };
}

/** A class may move one threshold past the other's default, and the kubelet wants low below high. */
function imageGcFlags({ kubelet }: AksNodeClassSpec): Flags {
  const { imageGCHighThresholdPercent: high, imageGCLowThresholdPercent: low } = kubelet ?? {};
  if (low === undefined && high !== undefined && high <= 80) {
    return { 'image-gc-low-threshold': String(Math.max(0, high - 5)) };
  }
  if (high === undefined && low !== undefined && low >= 85) {
    return { 'image-gc-high-threshold': String(Math.min(100, low + 5)) };
  }
  return {};
}

/** Keys keep their dashes, as the image's scripts expect. */
export function aksKubeletFlags(launch: Launch, spec: AksNodeClassSpec, dnsServiceIp: string): Flags {
  const minor = minorVersion(launch.kubernetesVersion);
  // 1.29 has only the kubelet's own way to sign in to a registry, and turns it off.
  const gates: Record<string, boolean> = minor === 29 ? { DisableKubeletCloudCredentialProviders: false } : {};
  const flags = {
    ...DEFAULT_FLAGS,
    ...versionFlags(minor),
    ...settingFlags(spec.kubelet, gates),
    ...imageGcFlags(spec),
    ...reservationFlags(launch.instanceType.reservations),
    'cluster-dns': appliesLocalDns(spec, launch.kubernetesVersion) ? LOCAL_DNS_ADDRESS : dnsServiceIp,
    'register-with-taints': taintsFlag(kubeletTaints(launch.taints)),
  };
  return Object.fromEntries(Object.entries(flags).map(([name, value]) => [`--${name}`, value]));
}
