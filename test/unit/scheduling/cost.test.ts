import { describe, expect, it } from 'vitest';
import { firstFitCost } from '../../../shared/domain/planner/first-fit.ts';
import { lowerBound } from '../../../shared/domain/planner/lower-bound.ts';
import { plan } from '../../../shared/domain/planner/plan.ts';
import { checkNodes } from '../../support/plan-checker.ts';
import {
  CAPACITY_TYPE,
  daemon,
  GIB,
  GPU,
  inputOf,
  leftOver,
  node,
  planned,
  pods,
  pool,
  rule,
  SIZE,
  size,
  sizesOf,
  ZONES,
} from './records.ts';

const gpu = { requests: { [GPU]: 1 } };

describe('sizes', () => {
  it('buys 4 + 2 CPUs for pods of 3.5 and 1.5, where first-fit buys 8', () => {
    const workloads = [pods('big', 1, 3.5), pods('small', 1, 1.5)];
    expect(sizesOf(planned(workloads))).toEqual(['c2', 'c4']);
    expect(firstFitCost(inputOf(workloads))).toBe(8);
  });

  it.each([
    [5, ['one-gpu', 'one-gpu']],
    [1.5, ['two-gpus']],
  ])('prices two one-GPU pods against a large node at %d', (price, expected) => {
    const sizes = [
      { name: 'one-gpu', cpus: 4, gpus: 1, price: 1 },
      { name: 'two-gpus', cpus: 16, gpus: 2, price },
    ];
    expect(sizesOf(planned([pods('train', 2, 1, gpu)], { pools: [pool({ sizes })] }))).toEqual(expected);
  });

  it('gives 100 pods with a disk each enough nodes in one plan', () => {
    const result = planned([pods('db', 100, 0.01, { disks: 1 })]);
    expect(result.unplaced).toEqual([]);
    expect(result.costPerHour).toBe(50);
  });

  it('never buys a size on which the pod fits only without its DaemonSets', () => {
    const workloads = [pods('web', 1, 1.9), daemon('agent', 0.2)];
    const { nodes } = planned(workloads, { pools: [pool({ sizes: [{ cpus: 2 }, { cpus: 4, price: 2.2 }] })] });
    expect([nodes[0]?.choice, ...(nodes[0]?.fallbacks ?? [])].map((choice) => choice?.instanceType)).toEqual([
      'c4',
      'c4',
      'c4',
    ]);
    expect(nodes[0]?.requests).toEqual({ cpu: 2100, memory: GIB / 2, pods: 2 });
    expect(planned(workloads, { pools: [pool({ sizes: [{ cpus: 2 }] })] }).nodes).toEqual([]);
  });

  it('counts a DaemonSet only on the sizes that it selects', () => {
    const workloads = [pods('web', 1, 2), daemon('driver', 1, { nodeSelector: { [SIZE]: 'c4' } })];
    expect(sizesOf(planned(workloads))).toEqual(['c2']);
  });

  it('pairs pods that want CPU with pods that want memory', () => {
    const workloads = [
      pods('compute', 300, 3, { requests: { memory: GIB } }),
      pods('cache', 300, 1, { requests: { memory: 15 * GIB } }),
    ];
    const input = inputOf(workloads);
    const result = plan(input);
    expect(result.costPerHour).toBe(1200);
    expect(lowerBound(input, result)).toBeCloseTo(1200);
  });

  it('bounds the cost of large pods by more than their resources', () => {
    const input = inputOf([pods('wide', 500, 5)]);
    expect(lowerBound(input, plan(input))).toBeCloseTo(4000, -1);
  });

  it('stays near the bound with a thousand different requests', () => {
    const workloads = Array.from({ length: 1000 }, (_, at) =>
      pods(`app-${at}`, 2, 0.1 + ((at * 37) % 1900) / 1000, {
        requests: { memory: (1 + ((at * 53) % 90)) * (GIB / 16) },
      }),
    );
    const sizes = [
      { cpus: 8, gib: 16 },
      { cpus: 16, price: 18 },
      { cpus: 64, gib: 512, price: 110 },
    ];
    const input = inputOf(workloads, { pools: [pool({ sizes })], settings: { effort: 0.2 } });
    const result = plan(input);
    expect(checkNodes(input, result)).toEqual([]);
    expect(result.costPerHour / lowerBound(input, result)).toBeLessThan(1.05);
  });

  it.each([
    [4.01, 0, ['c4']],
    [4.03, 0, ['c2', 'c2']],
    [4.03, 0.1, ['c4']],
  ])('weighs one node at %d against two at 2, with a fixed price of %d', (price, nodeFixedPrice, expected) => {
    const pools = [pool({ sizes: [{ cpus: 2 }, { cpus: 4, price }] })];
    expect(sizesOf(planned([pods('web', 2, 2)], { pools, settings: { nodeFixedPrice } }))).toEqual(expected);
  });

  it('takes an unpriced size only for a pod that nothing else holds', () => {
    const sizes = [{ cpus: 2 }, { cpus: 16, price: 999, unpriced: true }];
    const pools = [pool({ sizes })];
    expect(sizesOf(planned([pods('web', 3, 2)], { pools }))).toEqual(['c2', 'c2', 'c2']);
    expect(sizesOf(planned([pods('huge', 1, 10)], { pools }))).toEqual(['c16']);
  });
});

describe('choices', () => {
  const alike = ['a', 'b', 'c'].map((name, at) => ({ name, cpus: 2, price: 2 + at / 10, spotPrice: 0.5 + at / 1000 }));

  it('spreads nodes evenly over the zones, counting those that exist', () => {
    const nodes = [node('old', 0, 'z1')];
    const zones = planned([pods('web', 5, 8)], { nodes }).nodes.map(({ choice }) => choice.zone);
    expect(zones.sort()).toEqual(['z1', 'z2', 'z2', 'z3', 'z3']);
  });

  it('buys spot where allowed, in several sizes and zones', () => {
    const { nodes } = planned([pods('web', 6, 2)], { pools: [pool({ sizes: alike })] });
    expect(new Set(nodes.map(({ choice }) => choice.capacityType))).toEqual(new Set(['spot']));
    expect(new Set(nodes.map(({ choice }) => choice.instanceType)).size).toBe(3);
    expect(new Set(nodes.map(({ choice }) => choice.zone)).size).toBe(3);
  });

  it('ranks other zones and sizes as fallbacks, and on-demand after spot', () => {
    const [first] = planned([pods('web', 1, 2)], { pools: [pool({ sizes: alike })] }).nodes;
    const fallbacks = first?.fallbacks ?? [];
    expect(fallbacks.map(({ capacityType }) => capacityType)).toEqual([
      ...Array(6).fill('spot'),
      'on-demand',
      'on-demand',
    ]);
    expect(new Set(fallbacks.map(({ zone }) => zone))).toEqual(new Set(ZONES));
    expect(new Set(fallbacks.map(({ instanceType }) => instanceType)).size).toBe(3);
    expect(fallbacks.map(({ price }) => price)).toEqual(fallbacks.map(({ price }) => price).sort());
  });

  it('leaves a refusal to the next plan while other sizes may have spot, until spot is short widely', () => {
    const sizes = [
      { cpus: 2, spotPrice: 1 },
      { cpus: 8, spotPrice: 2 },
    ];
    const fallsBack = (fields = {}, refusedFamilies = 0) => {
      const spotPool = pool({ sizes });
      const refused = Array.from({ length: refusedFamilies }, (_, family) => {
        const type = size({ cpus: 1, spotPrice: 1, name: `refused-${family}`, family: `f${family}` });
        const offerings = type.offerings.map((each) =>
          each.capacityType === 'spot' ? { ...each, unavailable: 'refused' } : each,
        );
        return { ...type, offerings };
      });
      const pools = [{ ...spotPool, instanceTypes: [...spotPool.instanceTypes, ...refused] }];
      const [large] = planned([pods('web', 4, 2)], { pools, ...fields }).nodes;
      return large?.fallbacks.some(({ capacityType }) => capacityType === 'on-demand');
    };
    expect([fallsBack(), fallsBack({}, 3), fallsBack({}, 4), fallsBack({ purpose: 'move' })]).toEqual([
      false,
      false,
      true,
      true,
    ]);
  });

  it('keeps a pod that wants on-demand off spot', () => {
    const workloads = [pods('db', 1, 2, { nodeSelector: { [CAPACITY_TYPE]: 'on-demand' } })];
    expect(planned(workloads, { pools: [pool({ sizes: alike })] }).costPerHour).toBe(2);
  });

  it.each([
    ['Strict', 3, ['c2'], undefined],
    ['Strict', 4, [], undefined],
    ['BestEffort', 4, ['c2'], true],
  ] as const)('under %s minValues of %d buys %j', (minValuesPolicy, minValues, expected, relaxed) => {
    const pools = [pool({ requirements: [{ ...rule(SIZE, 'Exists'), minValues }] })];
    const result = planned([pods('web', 1, 1)], { pools, settings: { minValuesPolicy } });
    expect(sizesOf(result)).toEqual(expected);
    expect(result.nodes[0]?.minValuesRelaxed).toBe(relaxed);
  });

  it('keeps nodes small enough to leave minValues sizes', () => {
    const pools = [pool({ requirements: [{ ...rule(SIZE, 'Exists'), minValues: 2 }] })];
    expect(sizesOf(planned([pods('web', 8, 1)], { pools }))).toEqual(['c4', 'c4']);
  });
});

describe('pools and limits', () => {
  it('fills existing nodes first, then the heavier pool, even if it is dearer', () => {
    const reserved = pool({ name: 'reserved', weight: 50, sizes: [{ cpus: 2, price: 9 }], remaining: { cpu: 4000 } });
    const result = planned([pods('web', 4, 2)], { nodes: [node('old', 2, 'z1')], pools: [pool(), reserved] });
    expect(result.placements).toEqual({ old: { web: 1 } });
    expect(result.nodes.map((planned) => planned.pool).sort()).toEqual(['default', 'reserved', 'reserved']);
  });

  it("places another pool's pod beside 15,000 that a limit blocks", () => {
    const pools = [pool({ name: 'full', remaining: { cpu: 8000 } }), pool({ name: 'other' })];
    const inPool = (name: string) => ({ nodeSelector: { 'karpenter.sh/nodepool': name } });
    const result = planned([pods('flood', 15_008, 1, inPool('full')), pods('web', 1, 0.5, inPool('other'))], { pools });
    expect(leftOver(result)).toEqual({ flood: 15_000 });
    expect(result.nodes.filter((planned) => planned.pool === 'other')).toMatchObject([{ pods: { web: 1 } }]);
  });

  it.each([
    ['a pool limit', { pools: [pool({ remaining: { cpu: 4000 } })] }],
    ['the vCPU ceiling', { headroom: { vcpus: 4 } }],
    ['the cost ceiling', { headroom: { hourlyCost: 4 } }],
    ['the regional quota', { headroom: { quota: { regional: 4, families: {} } } }],
    ['a family quota', { headroom: { quota: { families: { general: 4 } } } }],
  ])('gives what %s leaves to the higher priority', (_, surroundings) => {
    const result = planned([pods('batch', 2, 2), pods('urgent', 4, 1, { priority: 1000 })], surroundings);
    expect(leftOver(result)).toEqual({ batch: 2 });
  });

  it("moves to another family when the cheapest one's quota runs out", () => {
    const sizes = [
      { name: 'cheap', cpus: 2, family: 'd' },
      { name: 'dear', cpus: 2, price: 3, family: 'e' },
      { cpus: 8, price: 20 },
    ];
    const result = planned([pods('web', 4, 2)], {
      pools: [pool({ sizes })],
      headroom: { quota: { families: { d: 4 } } },
    });
    expect(sizesOf(result)).toEqual(['cheap', 'cheap', 'dear', 'dear']);
  });

  it('places more pods under a cost ceiling with what repacking saves', () => {
    const pools = [pool({ sizes: [{ cpus: 2 }, { cpus: 8, price: 16 }] })];
    expect(planned([pods('web', 8, 2)], { pools, headroom: { hourlyCost: 16 } }).unplaced).toEqual([]);
  });

  it('buys a large node when the limit on nodes rules out the cheapest packing', () => {
    const pools = [
      pool({ sizes: [{ cpus: 2 }, { cpus: 4, price: 5 }, { cpus: 8, price: 20 }], remaining: { nodes: 2 } }),
    ];
    expect(sizesOf(planned([pods('web', 4, 2)], { pools }))).toEqual(['c4', 'c4']);
  });
});
