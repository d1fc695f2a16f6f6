import { z } from 'zod';

// The names, types and enums of AgentBaker's aksnodeconfig.v1.Configuration, for the messages that Joiner sends. The
// image drops a field that it does not know without a word, so every message here is strict.
const text = z.string();
const flag = z.boolean();
const int32 = z.int32();
const required = z.string().min(1);

const message = (fields: z.ZodRawShape, mandatory: z.ZodRawShape = {}) =>
  z.strictObject(fields).partial().extend(mandatory);
const all = (type: z.ZodType, names: string) => Object.fromEntries(names.split(/\s+/).map((name) => [name, type]));
const oneOf = (prefix: string, ...values: string[]) => z.enum(values.map((value) => `${prefix}_${value}`));

export const sysctlContract = message({
  ...all(
    int32,
    `net_core_somaxconn net_core_netdev_max_backlog net_core_rmem_default net_core_rmem_max net_core_wmem_default
    net_core_wmem_max net_core_optmem_max net_ipv4_tcp_max_syn_backlog net_ipv4_tcp_max_tw_buckets
    net_ipv4_tcp_fin_timeout net_ipv4_tcp_keepalive_time net_ipv4_tcp_keepalive_probes net_ipv4_tcpkeepalive_intvl
    net_ipv4_neigh_default_gc_thresh1 net_ipv4_neigh_default_gc_thresh2 net_ipv4_neigh_default_gc_thresh3
    net_netfilter_nf_conntrack_max net_netfilter_nf_conntrack_buckets fs_inotify_max_user_watches fs_file_max
    fs_aio_max_nr fs_nr_open kernel_threads_max vm_max_map_count vm_swappiness vm_vfs_cache_pressure`,
  ),
  net_ipv4_tcp_tw_reuse: flag,
  net_ipv4_ip_local_port_range: text,
});

const dnsOverrides = z.record(
  text,
  message({
    ...all(text, 'query_logging protocol forward_destination forward_policy serve_stale'),
    ...all(int32, 'max_concurrent cache_duration_in_seconds serve_stale_duration_in_seconds'),
  }),
);

const clusterConfig = message(
  {
    ...all(text, 'primary_availability_set primary_scale_set'),
    vm_type: oneOf('VM_TYPE', 'STANDARD', 'VMSS'),
    use_instance_metadata: flag,
    load_balancer_config: message({
      ...all(flag, 'exclude_master_from_standard_load_balancer disable_outbound_snat'),
      load_balancer_sku: oneOf('LOAD_BALANCER_SKU', 'BASIC', 'STANDARD'),
      max_load_balancer_rule_count: int32,
    }),
  },
  {
    ...all(required, 'resource_group location'),
    cluster_network_config: message(
      all(text, 'vnet_resource_group subnet security_group_name core_dns_service_ip'),
      all(required, 'vnet_name route_table'),
    ),
  },
);

export const aksContract = message(
  {
    ...all(text, 'kubernetes_version vm_size linux_admin_username outbound_command'),
    ...all(flag, 'needs_cgroupv2 disable_custom_data enable_artifact_streaming'),
    kubernetes_ca_cert: z.base64(),
    bootstrapping_config: message({ tls_bootstrapping_token: text }),
    kube_binary_config: message(
      all(text, 'kube_binary_url pod_infra_container_image_url linux_credential_provider_url'),
    ),
    gpu_config: message(all(flag, 'enable_nvidia config_gpu_driver gpu_device_plugin')),
    kubelet_config: message(all(z.record(text, text), 'kubelet_flags kubelet_node_labels')),
    network_config: message({
      ...all(text, 'vnet_cni_plugins_url cni_plugins_url'),
      network_plugin: oneOf('NETWORK_PLUGIN', 'NONE', 'AZURE', 'KUBENET'),
      network_policy: oneOf('NETWORK_POLICY', 'NONE', 'AZURE', 'CALICO'),
    }),
    custom_linux_os_config: message({
      ...all(text, 'transparent_hugepage_support transparent_defrag'),
      sysctl_config: sysctlContract,
      enable_swap_config: flag,
      swap_file_size: int32,
    }),
    local_dns_profile: message({
      ...all(int32, 'cpu_limit_in_milli_cores memory_limit_in_mb'),
      ...all(dnsOverrides, 'vnet_dns_overrides kube_dns_overrides'),
      enable_local_dns: flag,
    }),
  },
  {
    version: z.literal('v1'),
    api_server_config: message({ api_server_public_key: text }, { api_server_name: required }),
    cluster_config: clusterConfig,
    auth_config: message(
      {
        ...all(text, 'tenant_id service_principal_id service_principal_secret assigned_identity_id'),
        use_managed_identity_extension: flag,
      },
      { subscription_id: required },
    ),
  },
);
