import { describe, expect, it } from 'vitest';
import { register as local } from '../../../cli/local/command.ts';
import { register as plan } from '../../../cli/plan/command.ts';
import { extrasOf } from '../../../shared/domain/catalogue/extras.ts';
import { readPrices } from '../../../shared/domain/catalogue/prices.ts';
import { deployment, fileOf, joiner, nodeClass, nodePool, podSpec, price, sku } from '../input/harness.ts';

const storage = (meterName: string, retailPrice: number, productName = 'Premium SSD Managed Disks') => ({
  ...{ ...price(2), armSkuName: 'Premium_SSD_Managed_Disk', serviceName: 'Storage' },
  ...{ skuName: meterName.slice(0, 7), meterName, productName, retailPrice },
});
const DISKS = [storage('P10 LRS Disk', 73), storage('P10 LRS Disk Mount', 99), storage('P10 ZRS Disk', 110)];
const MANAGED = [nodePool(), nodeClass('default', { osDiskType: 'Managed' })];
const web = (replicas: number) => deployment('web', replicas, podSpec({ cpu: '1500m', memory: '1Gi' }));

function run(command: string, objects, prices, flags = [], skus = [sku(2), sku(8)]) {
  const files = ['--skus', fileOf('skus.json', skus), '--prices', fileOf('prices.json', prices)];
  return joiner([command, '-f', '-', ...files, ...flags], objects, [plan, local]);
}
const json = async (command, objects, prices, ...flags) =>
  (await run(command, objects, prices, ['-o', 'json', ...flags])).json();

describe("a node's price", () => {
  it.each([
    [30, 'Premium_LRS', 'P4'],
    [128, 'Premium_LRS', 'P10'],
    [129, 'Premium_LRS', 'P15'],
    [128, 'StandardSSD_LRS', 'E10'],
    [4095, 'Premium_LRS', 'P50'],
  ])('bills %d GiB of %s as %s', (gib, type, name) => {
    expect(extrasOf({ managedDisk: { gib, type } }, {})).toMatchObject([{ name, isEstimate: true }]);
  });

  it('reads disks, addresses and savings plans from Retail Prices', () => {
    const address = { ...storage('Standard IPv4 Static Public IP', 0.006, 'IP Addresses'), armSkuName: '' };
    const savingsPlan = [
      { term: '3 Years', retailPrice: 0.05 },
      { term: '1 Year', retailPrice: 0.07 },
    ];
    const items = [
      ...DISKS,
      storage('E10 Disks', 7.3, 'Standard SSD Managed Disks'),
      address,
      { ...price(2), savingsPlan },
    ];
    expect(readPrices(items, 'westeurope', 0).value).toEqual({
      'on-demand': { standard_d2s_v5: 0.1 },
      spot: {},
      savingsPlans: { P1Y: { standard_d2s_v5: 0.07 }, P3Y: { standard_d2s_v5: 0.05 } },
      extras: { P10: 0.1, E10: 0.01, 'public IP': 0.006 },
    });
  });

  it('makes one large node cheaper than three small ones, in plan and local alike', async () => {
    const prices = [price(2), price(8), ...DISKS];
    expect(await json('plan', [nodePool(), nodeClass(), web(3)], prices)).toMatchObject({ costPerHour: 0.3 });
    for (const command of ['plan', 'local']) {
      expect(await json(command, [...MANAGED, web(3)], prices, '--set', 'NODE_FIXED_PRICE=0.01')).toMatchObject({
        nodes: [{ instanceType: 'Standard_D8s_v5', pricePerHour: 0.4, extrasPerHour: 0.11 }],
        costPerHour: 0.51,
        notices: [],
      });
    }
  });

  it.each(['plan', 'local'])('counts the disk under the ceiling of %s', async (command) => {
    const result = await json(command, [...MANAGED, web(1)], [price(2), ...DISKS], '--set', 'MAX_HOURLY_COST=0.15');
    expect(result).toMatchObject({ nodes: [], unschedulable: [{ reason: expect.stringContaining('ceiling') }] });
  });

  it.each(['plan', 'local'])("says in %s when a disk's price is an estimate", async (command) => {
    expect((await run(command, [...MANAGED, web(1)], [price(2)])).stderr).toMatch(/estimates.*P10 disk 21\.68/);
  });

  it.each(['plan', 'local'])("shows today's price in %s, in its own currency", async (command) => {
    const daysAgo = (days: number) => new Date(Date.now() - days * 86_400_000).toISOString();
    const since = (days, retailPrice) => ({
      ...price(2),
      currencyCode: 'EUR',
      retailPrice,
      effectiveStartDate: daysAgo(days),
    });
    const { stdout, stderr } = await run(command, [web(1)], [since(5000, 0.23), since(1, 0.3), since(-30, 0.5)]);
    expect(stdout).toContain('€0.300 an hour, €219.00 a month');
    expect(stdout + stderr).not.toContain('$');
  });

  it('buys no size that is restricted in every zone', async () => {
    const restrictions = [{ type: 'Zone', restrictionInfo: { locations: ['westeurope'], zones: ['1', '2', '3'] } }];
    const result = await run(
      'plan',
      [web(1)],
      [price(2), price(8)],
      ['-o', 'json'],
      [{ ...sku(2), restrictions }, sku(8)],
    );
    expect(result.json().nodes).toMatchObject([{ instanceType: 'Standard_D8s_v5' }]);
  });
});
