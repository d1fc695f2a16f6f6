import { parseCloudConfig } from '../../../shared/api/cloud-config.ts';
import type { KubeletSettings } from '../../../shared/api/vm-node-class.ts';
import { isYamlMap, writeVerbatimYaml } from '../../../shared/base/verbatim-yaml.ts';
import type { ClusterSettings } from '../../../shared/options/types.ts';
import { type Bootstrapper, type Launch, minorVersion, toBase64 } from './bootstrapper.ts';
import { CONTAINERD_CONFIG, JOIN_DIRECTORY, JOIN_SCRIPT } from './kubeadm-script.ts';
import { joinPairs, kubeletLabels, kubeletTaints, reservationFlags, settingFlags } from './kubelet.ts';

type ApiServer = Pick<ClusterSettings, 'endpoint' | 'caCertificate'>;

/** It pins the CA, and needs neither anonymous access nor a signature in `cluster-info`. */
function discoveryKubeconfig(server: ApiServer, token: string): object {
  const cluster = { server: server.endpoint, 'certificate-authority-data': toBase64(server.caCertificate) };
  return {
    apiVersion: 'v1',
    kind: 'Config',
    clusters: [{ name: 'cluster', cluster }],
    users: [{ name: 'bootstrap', user: { token } }],
    contexts: [{ name: 'discovery', context: { cluster: 'cluster', user: 'bootstrap' } }],
    'current-context': 'discovery',
  };
}

/** Flags, because they beat the kubelet configuration that kubeadm fetches from the cluster. */
function joinConfiguration(launch: Launch, token: string, settings: KubeletSettings | undefined): object {
  const flags = {
    ...settingFlags(settings),
    ...reservationFlags(launch.instanceType.reservations),
    'cloud-provider': 'external',
    'node-labels': joinPairs(kubeletLabels(launch.labels)),
  };
  const hasV1beta4 = minorVersion(launch.kubernetesVersion) >= 31;
  return {
    apiVersion: `kubeadm.k8s.io/${hasV1beta4 ? 'v1beta4' : 'v1beta3'}`,
    kind: 'JoinConfiguration',
    discovery: { file: { kubeConfigPath: `${JOIN_DIRECTORY}/cluster.json` }, tlsBootstrapToken: token },
    nodeRegistration: {
      name: launch.vmName,
      criSocket: 'unix:///run/containerd/containerd.sock',
      taints: kubeletTaints(launch.taints),
      kubeletExtraArgs: hasV1beta4 ? Object.entries(flags).map(([name, value]) => ({ name, value })) : flags,
    },
  };
}

function file(name: string, content: string): object {
  return { path: `${JOIN_DIRECTORY}/${name}`, permissions: '0600', encoding: 'b64', content: toBase64(content) };
}

/** The user's files and commands come first and the join last, so that theirs can prepare the machine. */
export function cloudInitBootstrapper(server: ApiServer, cloudConfig = '', settings?: KubeletSettings): Bootstrapper {
  const { files, commands, rest } = parseCloudConfig(cloudConfig);
  const options = [
    ...(settings?.failSwapOn === false ? ['keep-swap'] : []),
    ...(files.some((own) => isYamlMap(own) && own.path === CONTAINERD_CONFIG) ? ['keep-containerd-config'] : []),
  ];
  return {
    tokenGroups: ['system:bootstrappers:kubeadm:default-node-token'],
    customData: (launch, token) =>
      `#cloud-config\n${writeVerbatimYaml({
        ...rest,
        write_files: [
          ...files,
          file('join.sh', JOIN_SCRIPT),
          file('cluster.json', JSON.stringify(discoveryKubeconfig(server, token))),
          file('join.json', JSON.stringify(joinConfiguration(launch, token, settings))),
        ],
        runcmd: [...commands, ['bash', `${JOIN_DIRECTORY}/join.sh`, launch.kubernetesVersion, ...options]],
      })}`,
  };
}
