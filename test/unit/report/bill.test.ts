import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { billOf } from '../../../cli/cost/bill.ts';
import { NO_COMMITMENTS } from '../../../cli/cost/invoice.ts';
import { ownedBy, price } from '../input/harness.ts';
import { commitment, podOf, reportOf, sized } from './harness.ts';

const monthOf = (rows) => Object.fromEntries(rows.map(({ name, costPerMonth }) => [name, costPerMonth]));
const cents = (perHour) => Math.round(perHour * 73_000) / 100;

describe('the invoice', () => {
  const rate = (retailPrice) => [{ term: '3 Years', retailPrice }];
  const prices = [
    { ...price(2), retailPrice: 0.115, savingsPlan: rate(0.0713) },
    { ...price(4), retailPrice: 0.23, savingsPlan: rate(0.1426) },
    { ...price(8), retailPrice: 0.46, savingsPlan: rate(0.2852) },
    { ...price(8), retailPrice: 0.0871, skuName: 'Standard_D8s_v5 Spot' },
    { ...price(8), retailPrice: 0.828, productName: 'Virtual Machines Dsv5 Series Windows' },
    { ...price(8), armSkuName: 'Standard_E8s_v5', retailPrice: 0.608, savingsPlan: rate(0.3101) },
    {
      ...price(8),
      armSkuName: '',
      retailPrice: 41.81,
      productName: 'Premium SSD Managed Disks',
      meterName: 'P15 LRS Disk',
    },
  ];
  const memoryNode = sized('e8', 8, {
    'node.kubernetes.io/instance-type': 'Standard_E8s_v5',
    'kubernetes.azure.com/storageprofile': 'managed',
  });
  memoryNode.status.capacity['ephemeral-storage'] = '247Gi';
  const nodes = [
    sized('d8'),
    sized('d4', 4),
    sized('d2', 2),
    sized('win', 8, { 'kubernetes.io/os': 'windows' }),
    sized('spot', 8, { 'kubernetes.azure.com/scalesetpriority': 'spot' }),
    memoryNode,
  ];
  const reserved = (quantity, perHour) =>
    commitment('reserved', { reservation: { size: 'Standard_D8s_v5', quantity, flexible: true, perHour } });
  const savingsPlan = (perHour) => commitment('plan', { savingsPlan: { perHour, term: 'P3Y' } });
  /** No commitment covers spot, a Windows licence or a disk. */
  const uncovered = 0.0871 + (0.828 - 0.46) + 41.81 / 730;

  it('agrees to the cent with one worked out apart, when a reservation and a savings plan both run out', async () => {
    // The D series has 22 on-demand vCPUs, and the reservation covers 16. The plan takes the E8 first, which it discounts most.
    const vcpusOnPlan = (0.45 - 0.3101) / (0.2852 / 8);
    const payAsYouGo = (22 - 16 - vcpusOnPlan) * (0.46 / 8);
    const report = await reportOf([...nodes, reserved(2, 0.55), savingsPlan(0.45)], [], prices);
    expect(report.costPerMonth).toBe(cents(0.55 + 0.45 + payAsYouGo + uncovered));
    expect(report.commitments).toMatchObject([
      { used: 2, unused: 0 },
      { used: 0.45, unused: 0 },
    ]);
    expect(report.cautions).toEqual([]);
  });

  it('bills what is unused of both, in a row of its own', async () => {
    const report = await reportOf([...nodes, reserved(4, 1.1), savingsPlan(0.5)], [], prices);
    expect(report.costPerMonth).toBe(cents(1.1 + 0.5 + uncovered));
    const unused = [(1.1 * (32 - 22)) / 32, 0.5 - 0.3101];
    expect(report.commitments.map(({ unusedCost }) => unusedCost.costPerMonth)).toEqual(unused.map(cents));
    expect(monthOf(report.byPool)['(unused commitments)']).toBeCloseTo(730 * (unused[0] + unused[1]), 1);
  });

  it('counts no saving on what is prepaid anyway, and says when it does not know what was paid', async () => {
    const report = await reportOf([sized('d8'), podOf('web', 1, 'd8'), reserved(1)], [], prices);
    expect(report.withJoiner.saving.costPerMonth).toBe(0);
    expect(report.cautions).toEqual([expect.stringContaining('leaves out what is paid for Commitment reserved')]);
  });
});

describe('the split', () => {
  it("is OpenCost's, with daemons, the system's share and idle room apart", async () => {
    const node = sized('a');
    node.status.allocatable = { cpu: '7500m', memory: '30Gi', pods: 110 };
    const daemon = ownedBy(podOf('logs', 1, 'a', { cpu: '500m', memory: '1Gi' }), 'DaemonSet', 'logs');
    const pods = [
      podOf('web', 1, 'a', { cpu: 4, memory: '2Gi', namespace: 'shop', labels: { team: 'front' } }),
      podOf('db', 1, 'a', { cpu: 1, memory: '16Gi', namespace: 'data' }),
      podOf('misc', 1, 'a', { cpu: 1, memory: '1Gi' }),
    ];
    const namespace = { apiVersion: 'v1', kind: 'Namespace', metadata: { name: 'data', labels: { team: 'back' } } };
    const report = await reportOf([node, namespace, daemon, ...pods], ['--by', 'label:team']);
    const worth = (cores, gib) => cores * 0.031611 + gib * 0.004237;
    const share = (cores, gib) => expect.closeTo((0.4 * 730 * worth(cores, gib)) / worth(8, 32), 1);
    const apart = { '(daemons)': share(0.5, 1), '(kept for the system)': share(0.5, 2), '(idle)': share(1, 10) };
    expect(monthOf(report.byNamespace)).toEqual({
      shop: share(4, 2),
      data: share(1, 16),
      default: share(1, 1),
      ...apart,
    });
    expect(monthOf(report.byLabel)).toEqual({
      front: share(4, 2),
      back: share(1, 16),
      '(no label)': share(1, 1),
      ...apart,
    });
  });

  it.each(['nvidia.com/gpu', 'gpu.nvidia.com/device'])('charges a GPU to the pod that has it as %s', (gpu) => {
    const capacity = { cpu: 4000, 'nvidia.com/gpu': 2 };
    const node = {
      name: 'a',
      compute: 1,
      licence: 0,
      extras: 0,
      capacity,
      allocatable: { ...capacity, [gpu]: 2 },
      pods: { train: 1 },
    };
    const shapes = { train: { id: 'train', namespace: 'ml', role: 'workload', requests: { [gpu]: 1 } } };
    const [row] = billOf([node], NO_COMMITMENTS, { shapes, namespaces: {} }).byNamespace;
    expect(row.costPerHour).toBeCloseTo(0.95 / (2 * 0.95 + 4 * 0.031611), 5);
  });

  const money = fc.integer({ min: 0, max: 5e6 }).map((millionths) => millionths / 1e6);
  const resources = (most) =>
    fc.record({ cpu: fc.nat(most), memory: fc.nat(most).map((n) => n * 2 ** 22), 'nvidia.com/gpu': fc.nat(1) });
  const name = fc.constantFrom('a', 'b', 'c', '(idle)', '__proto__', 'constructor');
  const shape = fc.record({
    namespace: name,
    workload: name,
    role: fc.constantFrom('workload', 'workload', 'daemon', 'static'),
    labels: fc.dictionary(fc.constant('team'), name),
    requests: resources(2000),
  });
  const node = fc.record({
    name,
    pool: name,
    instanceType: fc.constantFrom('Standard_D2s_v5', 'Standard_D8s_v5', ''),
    capacityType: fc.constantFrom('spot', 'on-demand'),
    compute: money,
    licence: money,
    extras: money,
    capacity: resources(16_000),
    allocatable: resources(16_000),
    pods: fc.dictionary(fc.nat(7).map(String), fc.integer({ min: 1, max: 5 })),
  });
  const commitments = fc.array(
    fc.oneof(
      fc.record({
        reservation: fc.record({
          size: fc.constant('Standard_D8s_v5'),
          quantity: fc.integer({ min: 1, max: 4 }),
          flexible: fc.boolean(),
          perHour: money,
        }),
      }),
      fc.record({
        savingsPlan: fc.record({ perHour: money.map((amount) => amount + 0.001), term: fc.constant('P1Y') }),
      }),
    ),
    { maxLength: 3 },
  );

  it('adds up to the total in every breakdown, to the last digit', () => {
    const table = { 'on-demand': { standard_d2s_v5: 0.1, standard_d8s_v5: 0.4 }, spot: {} };
    const clusters = [fc.array(node, { maxLength: 30 }), fc.array(shape, { minLength: 8, maxLength: 8 }), commitments];
    const addsUp = fc.property(...clusters, (nodes, list, specs) => {
      const shapes = Object.fromEntries(list.map((each, id) => [id, { ...each, id: String(id) }]));
      const terms = { table, commitments: specs.map((spec, at) => commitment(`c${at}`, spec)) };
      const bill = billOf(nodes, terms, { shapes, namespaces: {} }, 'team');
      const byNode = [...bill.nodes, ...bill.byPool.filter(({ kind }) => kind === 'unused')];
      for (const rows of [bill.byPool, bill.bySize, bill.byNamespace, bill.byWorkload, bill.byLabel, byNode]) {
        for (const [field, units] of [
          ['costPerHour', 1e6],
          ['costPerMonth', 100],
        ]) {
          const amounts = rows.map((row) => Math.round(row[field] * units));
          expect(amounts.reduce((sum, amount) => sum + amount, 0)).toBe(Math.round(bill[field] * units));
          expect(Math.min(0, ...amounts)).toBe(0);
        }
      }
      const listed = nodes.reduce((sum, each) => sum + each.compute + each.licence + each.extras, 0);
      if (specs.length === 0) expect(bill.costPerHour).toBeCloseTo(listed, 5);
    });
    fc.assert(addsUp, { seed: 16, numRuns: Number(process.env.RUNS ?? 300) });
  });
});
