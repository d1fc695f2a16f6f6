import fc from 'fast-check';
import { describe, expect, it, onTestFinished } from 'vitest';
import { parseAllDocuments } from 'yaml';
import { parseTaint } from '../../../cli/import-pool/agent-pool.ts';
import { canonicalSize } from '../../../cli/import-pool/flexible.ts';
import { runImport } from '../../../cli/import-pool/run-import.ts';
import { LOCAL } from '../../../local/azure/identities.ts';
import { SimulatedAzure } from '../../../local/azure/simulated-azure.ts';
import { seededRandom } from '../../../local/seeded-random.ts';
import { systemClock } from '../../../shared/base/clock.ts';
import { serveAzure } from '../../wire/servers/arm.ts';
import { contextOf, deployment, fileOf, joiner, node, podSpec, replica, smallCatalogue } from '../input/harness.ts';
import { azPool, SUBNET, tunedPool } from './fixtures.ts';

const importPool = (input, ...flags) => joiner(['import-pool', '--location', 'West Europe', ...flags], input);
const imported = async (input, ...flags) => (await importPool(input, '-o', 'json', ...flags)).json();
const requirementsOf = ([pool]) =>
  Object.fromEntries(pool.spec.template.spec.requirements.map(({ key, values }) => [key.split('/')[1], values]));
const onShop = { nodeSelector: { team: 'shop' }, tolerations: [{ key: 'dedicated', value: 'shop' }] };
const restPool = {
  name: 'apps',
  properties: {
    vmSize: 'Standard_D4s_v5',
    availabilityZones: ['1', '2'],
    enableAutoScaling: true,
    maxCount: 10,
    maxPods: 50,
    nodeLabels: { team: 'shop' },
    nodeTaints: ['dedicated=shop:NoSchedule'],
    osDiskSizeGB: 64,
    vnetSubnetID: SUBNET,
  },
};

describe('joiner import-pool', () => {
  it('prints a NodePool and an AKSNodeClass with the same size, zones, labels, taints and disk', async () => {
    const { code, stdout } = await importPool(azPool());
    const items = parseAllDocuments(stdout).map((document) => document.toJS());
    expect(code).toBe(0);
    expect(requirementsOf(items)).toEqual({
      'instance-type': ['Standard_D4s_v5'],
      zone: ['westeurope-1', 'westeurope-2'],
      'capacity-type': ['on-demand'],
      mode: ['user'],
    });
    expect(items[0].spec).toMatchObject({
      limits: { nodes: '10' },
      template: {
        metadata: { labels: { team: 'shop' } },
        spec: { nodeClassRef: { name: 'apps' }, taints: [{ key: 'dedicated', value: 'shop', effect: 'NoSchedule' }] },
      },
    });
    expect(items[1].spec).toEqual({ imageFamily: 'Ubuntu', osDiskSizeGB: 64, maxPods: 50, vnetSubnetID: SUBNET });
  });

  it('gives the same manifests for az, the REST API and ASO', async () => {
    const manifest = `
apiVersion: containerservice.azure.com/v1api20231001
kind: ManagedClustersAgentPool
metadata: {name: shop-apps}
spec:
  azureName: apps
  owner: {name: shop}
  vmSize: Standard_D4s_v5
  availabilityZones: [1, 2]
  enableAutoScaling: yes
  maxCount: 10
  maxPods: 50
  osDiskSizeGB: 64
  nodeLabels: {team: shop}
  nodeTaints: ["dedicated=shop:NoSchedule"]
  vnetSubnetReference: {group: network.azure.com, kind: VirtualNetworksSubnet, name: nodes}
---
{apiVersion: network.azure.com/v1api20201101, kind: VirtualNetworksSubnet, metadata: {name: nodes}, status: {id: ${SUBNET}}}
---
{apiVersion: containerservice.azure.com/v1api20231001, kind: ManagedCluster, metadata: {name: shop}, spec: {location: WestEurope}}`;
    const { stdout } = await importPool([azPool()]);
    expect((await importPool({ value: [restPool] })).stdout).toBe(stdout);
    expect((await joiner(['import-pool', '-f', fileOf('aso.yaml', manifest)])).stdout).toBe(stdout);
  });

  it('reads the pools from the AKS API', async () => {
    const azure = new SimulatedAzure({
      clock: systemClock,
      random: seededRandom(1),
      location: 'westeurope',
      skus: [],
      prices: [],
      cluster: { agentPools: [restPool] },
    });
    const server = await serveAzure(azure);
    onTestFinished(() => server.close());
    const { context, written } = contextOf('', { AZURE_SUBSCRIPTION_ID: LOCAL.subscriptionId });
    const flags = {
      cluster: LOCAL.clusterName,
      resourceGroup: LOCAL.resourceGroup,
      location: 'westeurope',
      output: 'yaml',
    };
    await runImport(flags, context, server);
    expect(written.stdout).toBe((await importPool(azPool())).stdout);
    await expect(runImport({ ...flags, cluster: 'absent' }, context, server)).rejects.toThrow(/NotFound/);
    await expect(runImport({ ...flags, cluster: '../x' }, context, server)).rejects.toThrow(/^--cluster: must be/);
  });

  it('carries kubelet, OS and security settings over', async () => {
    const { items, unmapped } = await imported(tunedPool);
    expect(items[1].spec).toMatchObject({
      imageFamily: 'AzureLinux',
      security: { encryptionAtHost: true, trustedLaunch: { vtpm: true, secureBoot: true } },
      gpu: { mode: 'None' },
      tags: { 'Cost Centre': '007' },
      linuxOSConfig: {
        swapFileSize: '1500Mi',
        transparentHugePageEnabled: 'madvise',
        sysctls: { netIPv4TCPKeepaliveIntvl: 30, netIPv4TCPTwReuse: true },
      },
      localDNS: {
        mode: 'Required',
        kubeDNSOverrides: [{ zone: '.', cacheDuration: '3600s' }, { zone: 'cluster.local' }],
      },
    });
    expect(items[1].spec.kubelet).toEqual({
      cpuManagerPolicy: 'static',
      cpuCFSQuota: false,
      cpuCFSQuotaPeriod: '200ms',
      imageGCHighThresholdPercent: 90,
      imageGCLowThresholdPercent: 70,
      topologyManagerPolicy: 'best-effort',
      allowedUnsafeSysctls: ['net.*'],
      failSwapOn: false,
      containerLogMaxSize: '20Mi',
      containerLogMaxFiles: 6,
      podPidsLimit: 120,
    });
    expect(unmapped.map(({ setting }) => setting)).toEqual([
      'count',
      'labels kubernetes.azure.com/agentpool and agentpool',
    ]);
  });

  it.each([[null], [['kubernetes.azure.com/scalesetpriority=spot:NoSchedule']]])(
    "gives a spot pool AKS's taint once, from taints %j",
    async (nodeTaints) => {
      const { items } = await imported(azPool({ scaleSetPriority: 'Spot', nodeTaints }));
      expect(items[0].spec.template.spec.taints).toEqual([
        { key: 'kubernetes.azure.com/scalesetpriority', value: 'spot', effect: 'NoSchedule' },
      ]);
      expect(requirementsOf(items)['capacity-type']).toEqual(['spot']);
    },
  );

  it('keeps a pool without zones out of zones, and limits a fixed pool to its count', async () => {
    const { items } = (
      await joiner(['import-pool', '-o', 'json'], azPool({ availabilityZones: null, enableAutoScaling: false }))
    ).json();
    expect([requirementsOf(items).zone, items[0].spec.limits]).toEqual([['0'], { nodes: '3' }]);
  });

  it('lists each setting that has no equivalent, even one that it has never heard of', async () => {
    const settings = {
      minCount: 2,
      spotMaxPrice: 0.1,
      podSubnetId: 'pods',
      upgradeSettings: { maxSurge: '33%' },
      kubeletConfig: { seccompDefault: 'RuntimeDefault' },
      novel: true,
      osSku: 'Flatcar',
      nodeLabels: { 'karpenter.sh/x': 'y' },
    };
    const { stderr } = await importPool(azPool(settings));
    const listed = [
      'minCount (2)',
      'spotMaxPrice (0.1)',
      'podSubnetId',
      'upgradeSettings.maxSurge',
      'kubeletConfig.seccompDefault',
      'novel',
      'osSKU',
      'nodeLabels.karpenter.sh/x',
    ];
    for (const setting of listed) expect(stderr).toContain(`\n  ${setting}`);
  });

  it.each([
    ['Standard_E8-4ds_v5', /constrained vCPUs.*--flexible allows comparable sizes/, 0],
    ['standard_dc4as_v5', /Standard_DC4as_v5 is a confidential size/, 2],
    ['Standard_NP10s', /an accelerator that Joiner's images have no driver for/, 2],
    ['large', /is not the name of a VM size/, 2],
  ])('refuses a pool of %s, which Joiner would never buy', async (vmSize, reason, codeIfFlexible) => {
    expect(await importPool(azPool({ vmSize }))).toMatchObject({ code: 2, stderr: expect.stringMatching(reason) });
    expect((await importPool(azPool({ vmSize }), '--flexible')).code).toBe(codeIfFlexible);
  });

  it("says that a GPU pool's accelerator labels are not carried over", async () => {
    const { stderr } = await importPool(azPool({ vmSize: 'Standard_NC4as_T4_v3' }));
    expect(stderr).toMatch(/accelerator: .* karpenter.azure.com\/sku-gpu-manufacturer: nvidia/);
    expect((await importPool(azPool())).stderr).not.toContain('accelerator');
  });

  it('refuses a Windows pool with the reason, and still imports the others', async () => {
    const windows = azPool({ name: 'win', osType: 'Windows', osSku: 'Windows2022' });
    const reason = 'it runs Windows, and Joiner makes only Linux nodes';
    expect(await importPool(windows)).toMatchObject({
      code: 2,
      stdout: '',
      stderr: `error: Pool win cannot be imported: ${reason}\n`,
    });
    expect(await imported([windows, azPool()])).toMatchObject({
      items: { length: 2 },
      refused: [{ pool: 'win', reason }],
    });
  });

  it.each([
    ['zones without a region', azPool(), [], /Give --location/],
    [
      'a bad taint',
      JSON.stringify(azPool({ nodeTaints: ['a=b'] }), undefined, 1),
      [],
      /stdin:\d\d: pool apps: nodeTaints\[0\]: must be a taint/,
    ],
    [
      'a setting that no class can hold',
      azPool({ availabilityZones: [], enableFips: true, osSku: 'Ubuntu2404' }),
      [],
      /no FIPS image/,
    ],
    ['two pools of one name', [azPool(), azPool()], [], /a second pool is named apps/],
    ['a name that is not there', azPool(), ['-n', 'web'], /there is no pool web, only apps/],
    ['other JSON', { hello: 1 }, [], /stdin:1: not an agent pool/],
  ])('refuses %s', async (_, input, flags, message) => {
    expect(await joiner(['import-pool', ...flags], input)).toMatchObject({
      code: 2,
      stdout: '',
      stderr: expect.stringMatching(message),
    });
  });

  it.each([
    [
      'Standard_D4s_v5',
      {
        arch: ['amd64'],
        'sku-family': ['D', 'E', 'F'],
        'sku-version': ['4'],
        'sku-cpu': ['17'],
        'sku-storage-premium-capable': ['true'],
      },
      '40',
    ],
    ['Standard_DS4_v2', { 'sku-cpu': ['33'], 'sku-storage-premium-capable': ['true'] }, '80'],
    ['Standard_D8pds_v5', { arch: ['arm64'] }, '80'],
    ['Standard_NC4as_T4_v3', { 'sku-family': ['N'], 'sku-gpu-name': ['T4'] }, '40'],
  ])('widens %s to comparable sizes', async (vmSize, requirements, cpu) => {
    const { items } = await imported(azPool({ vmSize }), '--flexible');
    expect(requirementsOf(items)).toMatchObject(requirements);
    expect([requirementsOf(items)['instance-type'], items[0].spec.limits]).toEqual([undefined, { cpu }]);
  });

  it.each([[[]], [['--flexible']]])(
    "makes pools on which joiner plan places the old pool's pods, with flags %j",
    async (flags) => {
      const { stdout } = await importPool(azPool(), ...flags);
      const workloads = fileOf('web.json', [
        deployment('web', 9, podSpec(undefined, onShop)),
        deployment('stranger', 1),
      ]);
      const plan = (await joiner(['plan', '-f', '-', workloads, '-o', 'json', ...smallCatalogue()], stdout)).json();
      expect(plan.pods.onNewNodes).toBe(9);
      expect(plan.unschedulable).toMatchObject([
        { workload: 'default/stranger', reason: expect.stringContaining('dedicated') },
      ]);
    },
  );

  it("shows today's cost beside Joiner's", async () => {
    const workloads = fileOf('web.json', deployment('web', 3, podSpec(undefined, onShop)));
    const { stderr } = await importPool(azPool(), '--workloads', workloads, ...smallCatalogue());
    expect(stderr).toContain(
      'Today        3 nodes, $0.600 an hour, $438.00 a month\n  With Joiner  1 node, $0.200 an hour, $146.00 a month (66.7% less)',
    );
  });

  it("claims no saving from a cluster that has none of the pool's pods", async () => {
    const workloads = fileOf('other.json', [node('other', 64), replica('api', 1, 'other')]);
    const { stderr } = await importPool(azPool(), '--workloads', workloads, ...smallCatalogue());
    expect(stderr).toContain("No pod in the input is on these pools' nodes");
    expect(stderr).not.toContain('% less');
  });

  it("compares the pods on the pool's own nodes, and trusts those nodes over its count", async () => {
    const own = { 'kubernetes.azure.com/agentpool': 'apps' };
    const cluster = [
      node('a', 4, own),
      node('b', 4, own),
      node('other', 64),
      replica('web', 1, 'a'),
      replica('web', 2, 'b'),
      replica('api', 1, 'other'),
    ];
    const { cost } = await imported(
      azPool({ nodeTaints: [] }),
      '--workloads',
      fileOf('all.json', cluster),
      ...smallCatalogue(),
    );
    expect(cost).toEqual({
      pods: 2,
      currency: 'USD',
      today: { nodes: 2, costPerHour: 0.4 },
      joiner: { nodes: 1, costPerHour: 0.2 },
      unschedulable: [],
    });
  });
});

describe('any', () => {
  it('taint comes back from its text', () => {
    const taint = fc.record({
      key: fc.stringMatching(/^([a-z.]+\/)?[\w-]+$/),
      value: fc.stringMatching(/^[\w.-]*$/),
      effect: fc.constantFrom('NoSchedule', 'PreferNoSchedule', 'NoExecute'),
    });
    const property = fc.property(taint, ({ key, value, effect }) => {
      expect(parseTaint(`${key}=${value}:${effect}`)).toEqual({ key, value: value || undefined, effect });
    });
    fc.assert(property, { seed: 1 });
  });

  it("letter case of a size gives Azure's spelling", () => {
    const sizes = [
      'Standard_DS2_v2',
      'Standard_NC24ads_A100_v4',
      'Standard_NV4ads_V710_v5',
      'Standard_M416s_8_v2',
      'Standard_E8-4ds_v5',
      'Standard_NC6_Promo',
    ];
    const spellings = fc
      .constantFrom(...sizes)
      .chain((size) => fc.tuple(fc.constant(size), fc.mixedCase(fc.constant(size))));
    fc.assert(
      fc.property(spellings, ([size, typed]) => canonicalSize(typed) === size),
      { seed: 2 },
    );
  });
});
