import { describe, expect, it } from 'vitest';
import { LOCAL, LOCAL_CA_CERTIFICATE, LOCAL_SSH_PUBLIC_KEY } from '../../local/azure/identities.ts';
import { USER_TOKEN } from '../../local/azure/managed-cluster.ts';
import { clusterIdOf } from '../../shared/adapters/arm/discovery/cluster-id.ts';
import { TransientError } from '../../shared/base/errors.ts';
import { DAY } from '../../shared/base/time.ts';
import { armError, CONNECTIONS, identityId, NODE_GROUP, OTHER_GROUP, startAzure } from '../support/azure-rig.ts';

const OWN_SUBNET = `${OTHER_GROUP}/providers/Microsoft.Network/virtualNetworks/hub/subnets/nodes`;
const POOLS = `${NODE_GROUP}/providers/Microsoft.Network/loadBalancers/kubernetes/backendAddressPools`;
const API_SERVER = { CLUSTER_ENDPOINT: 'https://api.invalid:6443', CLUSTER_CA_CERT: LOCAL_CA_CERTIFICATE };

describe.each(CONNECTIONS)('discovery %s', (connection) => {
  it("needs only an AKS cluster's name and resource group", async () => {
    const { azure, discovery } = await startAzure(connection);
    expect(await discovery.settings()).toEqual({
      location: 'westeurope',
      tenantId: LOCAL.tenantId,
      endpoint: `https://${LOCAL.apiServerName}:443`,
      apiServerName: LOCAL.apiServerName,
      caCertificate: LOCAL_CA_CERTIFICATE,
      network: {
        subnetId: azure.subnetId,
        plugin: 'azure',
        overlay: true,
        dataplane: 'azure',
        policy: 'none',
        dnsServiceIp: '10.0.0.10',
      },
      nodes: {
        resourceGroup: LOCAL.nodeResourceGroup,
        sshPublicKey: LOCAL_SSH_PUBLIC_KEY,
        adminUsername: 'azureuser',
        identityIds: [expect.stringMatching(/local-agentpool$/)],
        kubeletIdentityClientId: LOCAL.kubeletClientId,
      },
      unsupported: [],
    });
    expect(await discovery.aksNetwork()).toEqual({
      clusterId: LOCAL.clusterId,
      vnetGuid: LOCAL.vnetGuid,
      securityGroupName: `aks-agentpool-${LOCAL.clusterId}-nsg`,
      backendPoolIds: [`${POOLS}/kubernetes`, `${POOLS}/aksOutboundBackendPool`],
    });
  });

  it("finds a user's own subnet, whose NICs carry the security group", async () => {
    const { discovery } = await startAzure(connection, { cluster: { subnetId: OWN_SUBNET } });
    expect((await discovery.settings()).network.subnetId).toBe(OWN_SUBNET);
    expect((await discovery.aksNetwork()).securityGroupId).toMatch(/aks-agentpool-31415926-nsg$/);
  });

  it('lets an explicit setting win, and does not ask for what it was told', async () => {
    const env = {
      ...API_SERVER,
      VNET_SUBNET_ID: OWN_SUBNET,
      NETWORK_PLUGIN_MODE: 'none',
      NODE_IDENTITIES: identityId('one'),
    };
    const { azure, discovery } = await startAzure(connection, { env });
    expect(await discovery.settings()).toMatchObject({
      apiServerName: 'api.invalid',
      network: { subnetId: OWN_SUBNET, plugin: 'azure', overlay: false },
      nodes: { identityIds: [identityId('one')], resourceGroup: LOCAL.nodeResourceGroup },
    });
    expect([...azure.calls.keys()]).toEqual(['Microsoft.ContainerService/managedClusters/read']);
  });

  it('asks once for many callers and processes, and stores no credential', async () => {
    const { azure, discovery, store, connect } = await startAzure(connection);
    await Promise.all([discovery.settings(), discovery.settings(), discovery.aksNetwork()]);
    await connect().discovery.aksNetwork();
    await connect().discovery.settings();
    expect(azure.calls.get('Microsoft.ContainerService/managedClusters/read')).toBe(1);
    expect(azure.calls.get('Microsoft.Network/loadBalancers/read')).toBe(1);
    const stored = JSON.stringify(await store.list('state', 'aks-cluster'));
    expect(stored).toContain(LOCAL.apiServerName);
    expect(stored).not.toMatch(new RegExp(`${USER_TOKEN}|${btoa('apiVersion: ')}`));
  });

  it('keeps its last answer through an outage, in a new process too, and then moves on', async () => {
    const { azure, discovery, clock, connect } = await startAzure(connection);
    const before = await discovery.aksNetwork();
    azure.setBackendPools(['other']);
    azure.intercept(() => armError(503, 'ServiceUnavailable'));
    await clock.advance(DAY);
    expect([await discovery.aksNetwork(), await connect().discovery.aksNetwork()]).toEqual([before, before]);
    await expect(discovery.aksNetwork({ refresh: true })).rejects.toThrow(TransientError);
    azure.intercept(undefined);
    await clock.advance(DAY);
    expect((await discovery.aksNetwork()).backendPoolIds).toEqual([`${POOLS}/other`]);
  });

  it('reads the pools again on request, after a NIC is refused for one that is gone', async () => {
    const { azure, discovery, machines, nicSpec } = await startAzure(connection);
    const stale = await discovery.aksNetwork();
    azure.setBackendPools(['kubernetes']);
    await expect(machines.createNic(nicSpec('a', { backendPoolIds: stale.backendPoolIds }))).rejects.toMatchObject({
      code: 'InvalidResourceReference',
      message: expect.stringContaining('aksOutboundBackendPool'),
    });
    expect((await discovery.aksNetwork({ refresh: true })).backendPoolIds).toEqual([`${POOLS}/kubernetes`]);
  });

  it('derives the cluster ID from the DNS prefix when no security group tells it', async () => {
    const cluster = { securityGroupNames: ['unrelated'], properties: { dnsPrefix: 'foo_agent2' } };
    const { discovery } = await startAzure(connection, { cluster });
    expect(await discovery.aksNetwork()).toMatchObject({
      clusterId: '11729301',
      securityGroupName: 'aks-agentpool-11729301-nsg',
    });
  });

  it.each([
    [{ name: 'other' }, 'CLUSTER_NAME'],
    [{ properties: { linuxProfile: null } }, 'SSH_PUBLIC_KEY'],
    [{ securityGroupNames: ['aks-agentpool-11111111-nsg', 'aks-agentpool-22222222-nsg'] }, 'only one of'],
  ])('says what a person must mend in the cluster %j', async (cluster, text) => {
    const { discovery } = await startAzure(connection, { cluster });
    await expect(discovery.aksNetwork()).rejects.toMatchObject({
      name: 'LastingError',
      message: expect.stringContaining(text),
    });
  });

  it.each([
    ['Kubenet', { networkProfile: { networkPlugin: 'kubenet' } }],
    ['NetworkIsolated', { bootstrapProfile: { artifactSource: 'Cache' } }],
    ['NetworkIsolated', { networkProfile: { outboundType: 'block' } }],
    ['PodSubnet', { agentPoolProfiles: [{ mode: 'System' }, { mode: 'User', podSubnetID: OWN_SUBNET }] }],
    ['DualStack', { networkProfile: { ipFamilies: ['IPv4', 'IPv6'] } }],
    ['ServicePrincipal', { servicePrincipalProfile: { clientId: LOCAL.tenantId }, identityProfile: null }],
    ['ProxyLogin', { httpProxyConfig: { httpProxy: 'http://me:hunter2@proxy.invalid:3128/' } }],
  ])('names a cluster whose nodes could not work: %s', async (code, properties) => {
    const { discovery, store } = await startAzure(connection, { cluster: { properties } });
    expect((await discovery.settings()).unsupported).toMatchObject([{ code }]);
    expect(JSON.stringify(await store.list('state', 'aks-cluster'))).not.toContain('hunter2');
  });

  it.each([
    [{ NETWORK_PLUGIN: 'none' }, { networkProfile: { networkPlugin: 'kubenet' } }],
    [{ NODE_IDENTITIES: identityId('one') }, { servicePrincipalProfile: { clientId: LOCAL.tenantId } }],
    [{}, { httpProxyConfig: { enabled: false, httpProxy: 'http://me@proxy.invalid:3128/' } }],
  ])('with %j accepts the cluster %j', async (env, properties) => {
    const { discovery } = await startAzure(connection, { cluster: { properties }, env });
    expect(await discovery.settings()).toMatchObject({ unsupported: [], proxy: undefined });
  });

  it('needs no node settings to adopt pools', async () => {
    const cluster = { properties: { linuxProfile: null, networkProfile: { networkPlugin: 'kubenet' } } };
    const { discovery } = await startAzure(connection, { cluster, env: { MODE: 'adoption-only' } });
    expect(await discovery.settings()).toMatchObject({ apiServerName: LOCAL.apiServerName });
  });

  it('asks Azure nothing about a self-managed cluster', async () => {
    const nodes = { LOCATION: 'West Europe', AZURE_NODE_RESOURCE_GROUP: 'nodes', SSH_PUBLIC_KEY: LOCAL_SSH_PUBLIC_KEY };
    const { azure, discovery } = await startAzure(connection, {
      env: { CLUSTER_KIND: 'self-managed', ...API_SERVER, ...nodes },
    });
    expect(await discovery.settings()).toMatchObject({
      location: 'westeurope',
      network: { plugin: 'none', overlay: false, dnsServiceIp: '10.96.0.10' },
      nodes: { resourceGroup: 'nodes', identityIds: [] },
    });
    await expect(discovery.aksNetwork()).rejects.toMatchObject({ code: 'NotAks' });
    expect(azure.calls.size).toBe(0);
  });
});

it.each([
  ['foo_hosted_master', '42761241'],
  ['foo_agent2', '11729301'],
  ['environment-cluster-id-value-for-', '46593302'],
])('gives the DNS prefix %s the cluster ID that AKS does', (prefix, id) => {
  expect(clusterIdOf(prefix)).toBe(id);
});
