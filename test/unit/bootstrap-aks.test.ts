import { describe, expect, it } from 'vitest';
import { type NewNode, prepareCustomData } from '../../functions/create-vm/bootstrap/prepare.ts';
import { LOCAL, LOCAL_CA_CERTIFICATE } from '../../local/azure/identities.ts';
import { linuxOsConfigSchema } from '../../shared/api/aks-os-config.ts';
import { unappliedFields } from '../../shared/domain/catalogue/bootstrap-support.ts';
import { aksImageCandidates } from '../../shared/domain/catalogue/images/aks-images.ts';
import { aksParserOrSkip } from '../support/aks-parser.ts';
import { aksClass, aksConfigIn, EVERY_KUBELET_SETTING, launchOf, PROVIDERS, talosClass } from '../support/launches.ts';
import { createNodeRig } from '../support/node-rig.ts';

const A = 'kubernetes.azure.com/';

const parse = aksParserOrSkip();

/** Every config that a test looks at first goes through AgentBaker's parser. */
async function configOf(launch: NewNode, settings: Record<string, string> = {}, properties = {}) {
  const config = aksConfigIn(await prepareCustomData(createNodeRig(settings, { properties }).services, launch));
  return {
    config,
    variables: parse?.(config),
    flags: config.kubelet_config.kubelet_flags,
    labels: config.kubelet_config.kubelet_node_labels,
  };
}

describe('the AKS node config', () => {
  it('names the cluster, its network and the kubelet identity', async () => {
    const { config, labels } = await configOf(launchOf(aksClass()));
    expect(config).toMatchObject({
      kubernetes_version: '1.34.3',
      api_server_config: { api_server_name: LOCAL.apiServerName },
      auth_config: { subscription_id: LOCAL.subscriptionId, assigned_identity_id: LOCAL.kubeletClientId },
      cluster_config: {
        resource_group: LOCAL.nodeResourceGroup,
        location: 'westeurope',
        cluster_network_config: {
          vnet_name: 'aks-vnet-31415926',
          subnet: 'aks-subnet',
          security_group_name: 'aks-agentpool-31415926-nsg',
          route_table: 'aks-agentpool-31415926-routetable',
        },
      },
    });
    expect(atob(config.kubernetes_ca_cert).trim()).toBe(LOCAL_CA_CERTIFICATE.trim());
    expect(labels).toMatchObject({ [`${A}role`]: 'agent', [`${A}kubelet-identity-client-id`]: LOCAL.kubeletClientId });
    expect(labels['karpenter.sh/do-not-sync-taints']).toBe('true');
  });

  it("uses the class's own subnet", async () => {
    const vnetSubnetID = `${PROVIDERS}/Microsoft.Network/virtualNetworks/hub/subnets/batch`;
    const { config, labels } = await configOf(launchOf(aksClass({ vnetSubnetID })), { NETWORK_PLUGIN_MODE: 'overlay' });
    const expected = { vnet_name: 'hub', vnet_resource_group: 'own', subnet: 'batch' };
    expect(config.cluster_config.cluster_network_config).toMatchObject(expected);
    expect(labels[`${A}network-subnet`]).toBe('batch');
  });

  it.each([
    ['overlay', 'azure', 'overlay', 'azure', 'none', 'NONE', 'NONE', 'true', undefined],
    ['overlay with Cilium', 'azure', 'overlay', 'cilium', 'cilium', 'NONE', 'NONE', 'true', 'cilium'],
    ['node subnet', 'azure', 'none', 'azure', 'azure', 'AZURE', 'AZURE', undefined, undefined],
    ['node subnet with Cilium', 'azure', 'none', 'cilium', 'cilium', 'NONE', 'NONE', undefined, 'cilium'],
    ["the user's own CNI", 'none', 'none', 'azure', 'none', 'NONE', 'NONE', undefined, undefined],
  ])('sets up %s', async (_, plugin, mode, dataplane, policy, imagePlugin, imagePolicy, overlayLabel, ebpfLabel) => {
    const { config, labels } = await configOf(launchOf(aksClass(), { labels: {} }), {
      NETWORK_PLUGIN: plugin,
      NETWORK_PLUGIN_MODE: mode,
      NETWORK_DATAPLANE: dataplane,
      NETWORK_POLICY: policy,
    });
    expect(config.network_config.network_plugin).toBe(`NETWORK_PLUGIN_${imagePlugin}`);
    expect(config.network_config.network_policy).toBe(`NETWORK_POLICY_${imagePolicy}`);
    expect('vnet_cni_plugins_url' in config.network_config).toBe(imagePlugin === 'AZURE');
    expect(labels[`${A}azure-cni-overlay`]).toBe(overlayLabel);
    expect(labels[`${A}nodenetwork-vnetguid`]).toBe(overlayLabel && LOCAL.vnetGuid);
    expect(labels[`${A}ebpf-dataplane`]).toBe(ebpfLabel);
  });

  it.each([
    ['1.29.9', ['--azure-container-registry-config', '--cloud-config', '--pod-infra-container-image'], undefined, true],
    ['1.31.2', ['--cloud-config', '--image-credential-provider-config', '--pod-infra-container-image'], '1.31.6', true],
    ['1.34.0', ['--image-credential-provider-config', '--pod-infra-container-image'], '1.33.0', false],
    ['v1.35.1+build', ['--image-credential-provider-config'], '1.33.0', false],
  ])('follows Kubernetes %s', async (kubernetesVersion, expected, provider, downloadsKubelet) => {
    const { config, flags } = await configOf(launchOf(aksClass(), { kubernetesVersion }));
    const changing = Object.keys(flags).filter((flag) => /config$|pod-infra/.test(flag) && flag !== '--kubeconfig');
    expect(changing.sort()).toEqual(expected);
    expect(config.kube_binary_config.linux_credential_provider_url?.match(/-v([\d.]+)\.tar/)[1]).toBe(provider);
    expect('kube_binary_url' in config.kube_binary_config).toBe(downloadsKubelet);
  });

  it.each([
    ['1.29.9', 'CustomCPUCFSQuotaPeriod=true,DisableKubeletCloudCredentialProviders=false'],
    ['1.30.1', 'CustomCPUCFSQuotaPeriod=true'],
  ])('lets a kubelet of %s sign in to a registry', async (kubernetesVersion, gates) => {
    const { flags } = await configOf(launchOf(aksClass({ kubelet: EVERY_KUBELET_SETTING }), { kubernetesVersion }));
    expect(flags['--feature-gates']).toBe(gates);
  });

  it('fetches arm64 binaries for an arm64 size', async () => {
    const isArm = (type) => type.labels['kubernetes.io/arch'] === 'arm64';
    const { config } = await configOf(launchOf(aksClass(), { kubernetesVersion: '1.33.4' }, isArm));
    expect(config.kube_binary_config.kube_binary_url).toMatch(/v1\.33\.4\/.*-arm64\.tar\.gz$/);
    expect(config.kube_binary_config.linux_credential_provider_url).toContain('-arm64-');
  });

  it.each([
    [{}, 'nvidia', true],
    [{ gpu: { mode: 'None' } }, 'nvidia', false],
    [{}, undefined, false],
  ])('with class %j and GPU %s installs a driver: %s', async (spec, maker, installs) => {
    const { config } = await configOf(launchOf(aksClass(spec), {}, (type) => type.gpuManufacturer === maker));
    expect(config.gpu_config).toEqual({ enable_nvidia: installs, config_gpu_driver: installs });
  });

  it.each([
    [{ imageFamily: 'Ubuntu2204' }, 'Ubuntu', true],
    [{ imageFamily: 'Ubuntu2404', security: { trustedLaunch: { secureBoot: true } } }, 'Ubuntu', true],
    [{ imageFamily: 'AzureLinux', fipsMode: 'FIPS' }, 'AzureLinux', true],
    [{ fipsMode: 'FIPS', security: { trustedLaunch: { vtpm: true } } }, 'Ubuntu', true],
    [{ fipsMode: 'FIPS' }, 'Ubuntu', false],
  ])('suits the image of %j', async (spec, osSku, cgroupV2) => {
    const { config, labels } = await configOf(launchOf(aksClass(), { nodeClass: aksClass(spec), labels: {} }));
    expect([labels[`${A}os-sku`], config.needs_cgroupv2]).toEqual([osSku, cgroupV2]);
  });

  it('applies every kubelet setting', async () => {
    const { flags } = await configOf(launchOf(aksClass({ kubelet: EVERY_KUBELET_SETTING })));
    expect(flags).toMatchObject({
      '--cpu-manager-policy': 'static',
      '--cpu-cfs-quota': 'false',
      '--cpu-cfs-quota-period': '50ms',
      '--feature-gates': 'CustomCPUCFSQuotaPeriod=true',
      '--image-gc-high-threshold': '70',
      '--image-gc-low-threshold': '60',
      '--topology-manager-policy': 'best-effort',
      '--container-log-max-size': '20Mi',
      '--container-log-max-files': '3',
      '--pod-max-pids': '4096',
      '--allowed-unsafe-sysctls': 'kernel.msg*,net.core.somaxconn',
      '--fail-swap-on': 'false',
      '--kube-reserved': 'cpu=140m,memory=4Gi',
      '--eviction-hard': 'memory.available<100Mi,nodefs.available<10%,nodefs.inodesFree<5%',
    });
  });

  it.each([
    [{ imageGCHighThresholdPercent: 60 }, ['60', '55']],
    [{ imageGCLowThresholdPercent: 90 }, ['95', '90']],
  ])('keeps the image thresholds in order when the class sets only %j', async (kubelet, expected) => {
    const { flags } = await configOf(launchOf(aksClass({ kubelet })));
    expect([flags['--image-gc-high-threshold'], flags['--image-gc-low-threshold']]).toEqual(expected);
  });

  it('gives each sysctl of the class a field of the contract', async () => {
    const fields = Object.entries(linuxOsConfigSchema.shape.sysctls.unwrap().shape);
    const sysctls = {
      ...Object.fromEntries(fields.map(([name, field]) => [name, field.unwrap().maxValue])),
      netIPv4IPLocalPortRange: '32768 60999',
      netIPv4TCPTwReuse: true,
    };
    const linuxOSConfig = { sysctls, swapFileSize: '2Gi', transparentHugePageDefrag: 'defer+madvise' };
    const { config } = await configOf(launchOf(aksClass({ linuxOSConfig, kubelet: { failSwapOn: false } })));
    const os = config.custom_linux_os_config;
    expect(Object.keys(os.sysctl_config)).toHaveLength(fields.length);
    expect(os).toMatchObject({ enable_swap_config: true, swap_file_size: 2048, transparent_defrag: 'defer+madvise' });
    expect(os.sysctl_config).toMatchObject({ vm_max_map_count: 262_144, net_ipv4_tcpkeepalive_intvl: 90 });
  });

  it('applies required local DNS and image streaming', async () => {
    const kubeDNSOverrides = [{ zone: '.', cacheDuration: '5m' }, { zone: 'cluster.local' }];
    const nodeClass = aksClass({
      localDNS: { mode: 'Required', kubeDNSOverrides },
      artifactStreaming: { enabled: true },
    });
    const { config, flags, labels } = await configOf(launchOf(nodeClass));
    expect(labels).toMatchObject({ [`${A}localdns-state`]: 'enabled', [`${A}artifactstreaming-enabled`]: 'true' });
    expect(config.enable_artifact_streaming).toBe(true);
    expect(flags['--cluster-dns']).toBe('169.254.10.11');
    expect(config.local_dns_profile).toMatchObject({
      kube_dns_overrides: { '.': { cache_duration_in_seconds: 300, forward_destination: 'ClusterCoreDNS' } },
      vnet_dns_overrides: { '.': { forward_destination: 'VnetDNS' }, 'cluster.local': { protocol: 'ForceTCP' } },
    });
    expect(unappliedFields(nodeClass, '1.34.3')).toEqual([]);
  });

  it.each([
    [{ localDNS: { mode: 'Preferred' } }, ['localDNS']],
    [{ localDNS: { mode: 'Disabled' } }, []],
    [
      { fipsMode: 'FIPS', localDNS: { mode: 'Required' }, artifactStreaming: { enabled: true } },
      ['localDNS', 'artifactStreaming'],
    ],
  ])('names what it does not apply of %j', async (spec, fields) => {
    const { config, flags } = await configOf(launchOf(aksClass(), { nodeClass: aksClass(spec) }));
    expect([config.local_dns_profile, config.enable_artifact_streaming]).toEqual([undefined, false]);
    expect(flags['--cluster-dns']).toBe('10.0.0.10');
    expect(unappliedFields(aksClass(spec), '1.34.3')).toEqual(fields);
    expect(unappliedFields(talosClass(), '1.34.3')).toEqual([]);
  });
});

describe.runIf(parse)("AgentBaker's parser", () => {
  it.each([
    ['unknown field "enableNvidai"', (config) => Object.assign(config.gpu_config, { enableNvidai: true })],
    ['invalid value for enum', (config) => Object.assign(config.network_config, { network_policy: 'CILIUM' })],
    ['invalid value for string', (config) => Object.assign(config.kubelet_config.kubelet_flags, { '--max-pods': 30 })],
    ['cluster_config.location is missing', (config) => Object.assign(config.cluster_config, { location: '' })],
  ])('refuses a config with: %s', async (complaint, spoil) => {
    const { config } = await configOf(launchOf(aksClass()));
    spoil(config);
    expect(() => parse(config)).toThrow(complaint);
  });

  it('gives the scripts what a kubelet needs to join', async () => {
    const { variables } = await configOf(launchOf(aksClass()));
    expect(variables).toMatchObject({
      API_SERVER_NAME: LOCAL.apiServerName,
      KUBERNETES_VERSION: '1.34.3',
      TLS_BOOTSTRAP_TOKEN: expect.stringMatching(/^\w{6}\.\w{16}$/),
      KUBELET_FLAGS: expect.stringContaining('karpenter.sh/unregistered:NoExecute'),
      KUBELET_NODE_LABELS: expect.stringContaining('karpenter.sh/nodepool=general'),
      SHOULD_CONFIGURE_HTTP_PROXY: 'false',
      SHOULD_CONFIGURE_CUSTOM_CA_TRUST: 'false',
    });
  });

  it("gives the scripts the cluster's proxy and custom CAs", async () => {
    const [proxyCa, first, second] = ['proxy', 'first', 'second'].map((name) => btoa(`${name} certificate`));
    const httpProxyConfig = {
      httpProxy: 'http://proxy.invalid:3128/',
      httpsProxy: 'https://proxy.invalid:3129/',
      noProxy: ['intranet.invalid'],
      trustedCa: proxyCa,
    };
    const securityProfile = { customCATrustCertificates: [first, second] };
    const networkProfile = { networkPlugin: 'azure', podCidr: '10.244.0.0/16', serviceCidr: '10.0.0.0/16' };
    const properties = { httpProxyConfig, securityProfile, networkProfile };
    const { variables } = await configOf(launchOf(aksClass()), {}, properties);
    const direct = ['10.0.0.0/16', '10.244.0.0/16', '127.0.0.1', '168.63.129.16', '169.254.169.254'];
    expect(variables).toMatchObject({
      SHOULD_CONFIGURE_HTTP_PROXY: 'true',
      HTTP_PROXY_URLS: httpProxyConfig.httpProxy,
      HTTPS_PROXY_URLS: httpProxyConfig.httpsProxy,
      NO_PROXY_URLS: [...direct, 'intranet.invalid', 'konnectivity', LOCAL.apiServerName, 'localhost'].join(),
      HTTP_PROXY_TRUSTED_CA: proxyCa,
      CUSTOM_CA_TRUST_COUNT: '2',
      CUSTOM_CA_CERT_0: first,
      CUSTOM_CA_CERT_1: second,
    });
  });

  it.each([
    ['1.34.3', '2004gen2fipscontainerd', 'false'],
    ['1.35.0', '2204gen2fipscontainerd', 'true'],
  ])('has the cgroups that a kubelet of %s takes on Ubuntu with FIPS', async (kubernetesVersion, image, isV2) => {
    const nodeClass = aksClass({ fipsMode: 'FIPS' });
    const { variables } = await configOf(launchOf(nodeClass, { kubernetesVersion }));
    expect(aksImageCandidates(nodeClass.spec, kubernetesVersion)[0].source.definition).toBe(image);
    expect(variables.NEEDS_CGROUPV2).toBe(isV2);
  });
});
