import { describe, expect, it } from 'vitest';
import { LOCAL } from '../../local/azure/identities.ts';
import { pricePage } from '../../local/azure/retail-prices.ts';
import { connectAgentPools } from '../../shared/adapters/arm/agent-pools.ts';
import { GET_SECRET_ACTION } from '../../shared/adapters/key-vault/read-secret.ts';
import { MINUTE } from '../../shared/base/time.ts';
import { isAllowed } from '../../shared/ports/arm-permissions.ts';
import {
  CONNECTIONS,
  NODE_GROUP,
  OTHER_GROUP,
  PRICES,
  SKUS,
  startAzure,
  UBUNTU_GALLERY,
  whileTimePasses,
} from '../support/azure-rig.ts';

describe.each(CONNECTIONS)('the region %s', (connection) => {
  it('lists the SKUs of all pages exactly as ARM gave them', async () => {
    const { region } = await startAzure(connection);
    expect(await region.listSkus()).toEqual(SKUS);
  });

  it("lists AKS's images, and sees a new version", async () => {
    const { azure, region, clock } = await startAzure(connection, { pageSize: 30 });
    azure.publishImageVersion({ version: '202602.01.0', excludeFromLatest: true });
    expect(await region.listCommunityImageVersions(UBUNTU_GALLERY, '2204containerd')).toMatchObject([
      { name: '202601.13.0', excludeFromLatest: false },
      { name: '202602.01.0', excludeFromLatest: true, publishedAt: clock.now() },
    ]);
    expect(await region.listNodeImageVersions()).toContainEqual({
      os: 'AKSAzureLinux',
      sku: 'V3gen2',
      version: '202602.01.0',
    });
    expect(await region.listCommunityImageVersions(UBUNTU_GALLERY, 'absent')).toBeUndefined();
  });

  it("lists and boots a gallery's and the marketplace's images", async () => {
    const { azure, region, launch } = await startAzure(connection);
    const definition = `${OTHER_GROUP.replace(/1\//, '9/')}/providers/Microsoft.Compute/galleries/own/images/talos`;
    expect(await region.listGalleryImageVersions(definition)).toBeUndefined();
    azure.publishImageVersion({ definition, version: '1.12.6' });
    expect(await region.listGalleryImageVersions(definition)).toMatchObject([
      { name: '1.12.6', excludeFromLatest: false },
    ]);
    const own = { kind: 'resource', id: `${definition}/versions/1.12.6` } as const;
    expect((await launch('a', { image: own })).image).toEqual(own);

    const ubuntu = { publisher: 'Canonical', offer: 'ubuntu-24_04-lts', sku: 'server' };
    const [version = ''] = (await region.listMarketplaceImageVersions(ubuntu)) ?? [];
    const image = { kind: 'marketplace', ...ubuntu, version } as const;
    expect((await launch('b', { image })).image).toEqual(image);
    expect(await region.listMarketplaceImageVersions({ ...ubuntu, sku: 'absent' })).toBeUndefined();
  });

  it('has no subnet that nobody made', async () => {
    const { azure, region } = await startAzure(connection);
    expect(await region.getSubnet(`${azure.subnetId}-2`)).toBeUndefined();
    expect(await region.getSubnet(azure.subnetId)).toMatchObject({
      addressPrefixes: ['10.224.0.0/16'],
      usedAddresses: 0,
    });
  });

  it("lists one region's prices from all pages, with its name as text", async () => {
    const { prices } = await startAzure(connection);
    expect(await prices.listPrices('westeurope')).toEqual(PRICES.slice(0, SKUS.length));
    expect(await prices.listPrices("o'region")).toEqual(PRICES.slice(-SKUS.length));
    expect(await prices.listPrices("westeurope' and type eq 'Consumption")).toEqual([]);
  });

  it('waits out a throttled price list, and resumes at its page when the wait is too long for one call', async () => {
    const { azure, prices, clock } = await startAzure(connection, { pageSize: 1, pricePagesPerSecond: 1 });
    const skips: (string | null)[] = [];
    const handlePrices = azure.handlePrices.bind(azure);
    azure.handlePrices = (url) => {
      const answer = handlePrices(url);
      if (!url.search.includes('Compute')) return pricePage(url, PRICES, 1);
      if (answer.status === 200) skips.push(url.searchParams.get('$skip'));
      return answer.status === 429 && skips.length === 3 ? { ...answer, retryAfter: '61' } : answer;
    };
    const start = clock.now();
    const list = () => whileTimePasses(clock, () => prices.listPrices('westeurope'));
    await expect(list()).rejects.toMatchObject({ name: 'TransientError', retryAfterMs: 61_000 });
    expect(clock.now() - start).toBe(2 * MINUTE);
    expect(await list()).toEqual(PRICES.slice(0, SKUS.length));
    expect(skips).toEqual(SKUS.map((_, page) => (page === 0 ? null : String(page))));
  });

  it('reads a secret, and names the permission that it lacks', async () => {
    const { azure, secrets } = await startAzure(connection);
    azure.setSecret('cluster-token', 'the value');
    expect(await secrets.getSecret('cluster-token')).toBe('the value');
    expect(await secrets.getSecret('absent')).toBeUndefined();
    await expect(secrets.getSecret('a/b')).rejects.toMatchObject({ code: 'InvalidSecretName' });
    azure.deny(GET_SECRET_ACTION);
    await expect(secrets.getSecret('cluster-token')).rejects.toMatchObject({
      code: 'AuthorizationFailed',
      message: expect.stringContaining(GET_SECRET_ACTION),
    });
  });

  it("lists the caller's permissions", async () => {
    const { azure, inspection } = await startAzure(connection);
    azure.deny('Microsoft.Network/*/write');
    const grants = await inspection.listPermissions(NODE_GROUP);
    expect(isAllowed(grants, 'Microsoft.Network/networkInterfaces/write')).toBe(false);
    expect(isAllowed(grants, 'Microsoft.Network/networkInterfaces/read')).toBe(true);
  });
});

it('lists agent pools through the SDK, with the fields that it does not know', async () => {
  const agentPools = ['a', 'b', 'c'].map((name) => ({ name, properties: { vmSize: 'Standard_B2s', novel: true } }));
  const { server } = await startAzure('through the SDKs', { cluster: { agentPools } });
  const pools = connectAgentPools({ ...server, subscriptionId: LOCAL.subscriptionId });
  expect(await pools.list(LOCAL.resourceGroup, LOCAL.clusterName)).toEqual(agentPools);
  await expect(pools.list(LOCAL.resourceGroup, 'absent')).rejects.toMatchObject({ code: 'ResourceNotFound' });
});
