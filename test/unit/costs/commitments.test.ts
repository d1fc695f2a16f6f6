import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { applyCommitments } from '../../../shared/domain/catalogue/commitments.ts';
import { Prepaid } from '../../../shared/domain/catalogue/prepaid.ts';
import { flexibilityRatio } from '../../../shared/domain/catalogue/size-flexibility.ts';
import { admit } from '../../../shared/domain/claims/ledger.ts';
import { NO_USAGE } from '../../../shared/domain/claims/usage.ts';
import { lowerBound } from '../../../shared/domain/planner/lower-bound.ts';
import { plan } from '../../../shared/domain/planner/plan.ts';
import { checkPlan } from '../../support/plan-checker.ts';
import { crowded, tangled, unlimited } from '../scheduling/random-inputs.ts';
import { CAPACITY_TYPE, planned, pods, pool, sizesOf } from '../scheduling/records.ts';
import { reserved, savingsPlan } from './records.ts';

const PRICES = {
  'on-demand': {
    ...{ standard_d2s_v5: 0.115, standard_d4s_v5: 0.23, standard_d8s_v5: 0.461, standard_d16s_v5: 0.92 },
    ...{ standard_d8as_v5: 0.4, standard_b1s: 0.012, standard_b2s: 0.048 },
  },
  spot: {},
  savingsPlans: { P3Y: { standard_d8s_v5: 0.3, standard_d8as_v5: 0.2 } },
};
const vm = (size: string, capacityType = 'on-demand') => ({
  instanceType: `Standard_${size}`,
  capacityType,
  price: PRICES['on-demand'][`standard_${size.toLowerCase()}`],
});
const prepaidOf = (commitments, running = {}, prices = PRICES) =>
  Prepaid.of(commitments, prices, () => new Map(Object.entries(running)), Date.parse('2026-01-01'));

describe('an hour of VMs under commitments', () => {
  const covered = (commitments, vms) =>
    applyCommitments(commitments, vms, PRICES).vms.map((cover) => Number(cover.prepaidPerHour.toFixed(6)));

  it.each([
    ['D16s_v5', 'D8s_v5', 2],
    ['D2s_v5', 'D8s_v5', 0.25],
    ['B2s', 'B1s', 4],
    ['E8-4s_v5', 'E4s_v5', 2],
    ['D8_v5', 'D8s_v5', 0],
    ['D8as_v5', 'D8s_v5', 0],
    ['D8s_v4', 'D8s_v5', 0],
    ['DS12_v2', 'DS2_v2', 0],
    ['NC24ads_A100_v4', 'NC8ads_A10_v4', 0],
  ])('counts %s against a flexible %s as %d', (size, against, ratio) => {
    expect(flexibilityRatio(`Standard_${size}`, `Standard_${against}`, PRICES)).toBe(ratio);
  });

  it('covers a larger VM in part, and never spot', () => {
    expect(covered([reserved('D4s_v5', 1)], [vm('D4s_v5', 'spot'), vm('D16s_v5')])).toEqual([0, 0.23]);
  });

  it('covers only its own size without flexibility, and says what goes unused', () => {
    const { commitments } = applyCommitments([reserved('D4s_v5', 3, false)], [vm('D8s_v5'), vm('D4s_v5')], PRICES);
    expect(commitments).toMatchObject([{ quantity: 3, used: 1, unused: 2 }]);
  });

  it('applies reservations first, and then a plan at its own rates to the largest discount', () => {
    const vms = [vm('D8s_v5'), vm('D8s_v5'), vm('D8as_v5')];
    // The plan's 0.35 is 0.2 for the D8as_v5, and half of a D8s_v5's 0.3.
    expect(covered([savingsPlan(0.35), reserved('D8s_v5', 1)], vms)).toEqual([0.461, 0.2305, 0.4]);
  });

  it('says when the rate of a plan is an estimate', () => {
    const isEstimate = (size) => applyCommitments([savingsPlan(1)], [vm(size)], PRICES).commitments[0].isEstimate;
    expect([isEstimate('D8s_v5'), isEstimate('D4s_v5')]).toEqual([false, true]);
  });
});

describe('a plan under commitments', () => {
  const sizes = [2, 4, 8, 16].flatMap((cpus) => [
    { cpus, name: `Standard_D${cpus}s_v5`, price: cpus * 0.0575, disk: 0.03 },
    { cpus, name: `Standard_D${cpus}as_v5`, price: cpus * 0.05, spotPrice: cpus * 0.01, disk: 0.03 },
  ]);
  const onDemand = { nodeSelector: { [CAPACITY_TYPE]: 'on-demand' } };
  const planFor = (workloads, commitments, running = {}) =>
    planned(workloads, { pools: [pool({ sizes })], prepaid: prepaidOf(commitments, running) });
  const short = (result) => sizesOf(result).map((name) => name.replace('Standard_', ''));

  it('uses what is left of a reservation, and buys the rest at the best price', () => {
    const result = planFor([pods('web', 24, 1, onDemand)], [reserved('D4s_v5', 3)], { old: 'Standard_D4s_v5' });
    expect(short(result)).toEqual(['D16as_v5', 'D8s_v5']);
    expect(result.prepaidPerHour).toBeCloseTo(0.46);
    const prepaid = result.nodes.find(({ prepaidPerHour }) => prepaidPerHour);
    expect(prepaid.fallbacks.slice(0, 2)).toMatchObject(Array(2).fill({ instanceType: 'Standard_D8s_v5' }));
  });

  it('buys the reserved size itself when the reservation is not flexible', () => {
    const result = planFor([pods('web', 24, 1, onDemand)], [reserved('D4s_v5', 2, false)]);
    expect(short(result)).toEqual(['D16as_v5', 'D4s_v5', 'D4s_v5']);
  });

  it('gives the reservation to the pods that cannot have spot', () => {
    const result = planFor([pods('db', 8, 1, onDemand), pods('batch', 16, 1)], [reserved('D8s_v5', 1)]);
    expect(result.nodes.filter(({ prepaidPerHour }) => prepaidPerHour).map((node) => node.pods)).toEqual([{ db: 8 }]);
  });

  it('takes on-demand before spot as far as a savings plan pays', () => {
    const result = planFor([pods('batch', 24, 1)], [savingsPlan(0.2)]);
    const bought = result.nodes.map(({ choice }) => `${choice.instanceType} ${choice.capacityType}`).sort();
    expect(bought).toEqual(['Standard_D16as_v5 spot', 'Standard_D8as_v5 on-demand']);
  });

  it('counts nothing that has expired', () => {
    const expired = reserved('D8s_v5', 1, true, { expires: '2025-12-31T00:00:00Z' });
    expect(short(planFor([pods('web', 8, 1, onDemand)], [expired]))).toEqual(['D8as_v5']);
  });

  it('keeps every rule, and adds to the bill between its bound and what it would without them', () => {
    let used = 0;
    const check = (input, perHour: number, pick: number) => {
      const types = input.pools.flatMap(({ instanceTypes }) => instanceTypes);
      const listed = types.map(({ name, offerings }) => [name.toLowerCase(), offerings[0].price]);
      const reservation = { size: types[pick % types.length].name, quantity: 1 + (pick % 3) };
      const commitments = [{ ...reserved('D2s_v5', 1), spec: { reservation } }, savingsPlan(perHour)];
      const given = { ...input, prepaid: prepaidOf(commitments, {}, { 'on-demand': Object.fromEntries(listed) }) };
      const [result, plain] = [plan(given), plan(input)];
      const nodes = result.nodes.map((node) => ({
        ...node,
        fallbacks: node.fallbacks.slice(0, 1),
        minValuesRelaxed: true,
      }));
      expect(checkPlan(given, { ...result, nodes })).toEqual([]);
      expect(result.unplaced.length).toBe(plain.unplaced.length);
      const due = result.costPerHour - result.prepaidPerHour;
      expect(due).toBeLessThanOrEqual(plain.costPerHour * 1.015 + 1e-9);
      expect(lowerBound(given, result)).toBeLessThanOrEqual(due + 1e-9);
      used += Number(result.prepaidPerHour > 0);
    };
    const inputs = fc.oneof({ arbitrary: tangled, weight: 4 }, { arbitrary: crowded, weight: 1 }, unlimited);
    fc.assert(fc.property(inputs, fc.constantFrom(0.01, 0.5), fc.nat(50), check), {
      seed: Number(process.env.PLANNER_SEED ?? 1),
      numRuns: 60 * Number(process.env.PLANNER_RUNS ?? 1),
      endOnFailure: true,
    });
    expect(used).toBeGreaterThan(20);
  });
});

describe('the ledger', () => {
  const choice = { ...vm('D8s_v5'), charge: { capacity: { cpu: 8000 }, listPrice: 0.461 } };
  const order = { choice, fallbacks: [], prepaidPerHour: 0.461 };

  it('refuses an order that counts on more of a commitment than is left', () => {
    const prepaid = prepaidOf([reserved('D8s_v5', 2)], { old: 'Standard_D8s_v5' });
    const orders = [order, order, { ...order, prepaidPerHour: undefined }];
    const { admitted, refused } = admit(orders, NO_USAGE, { pools: new Map(), prepaid });
    expect(admitted).toEqual([orders[0], orders[2]]);
    expect(refused).toMatchObject([{ limit: 'what is left of the commitments' }]);
  });

  it('counts a prepaid node at list price under the ceiling', () => {
    const limits = { pools: new Map(), maxHourlyCost: 0.4, prepaid: prepaidOf([reserved('D8s_v5', 2)]) };
    expect(admit([order], NO_USAGE, limits).refused[0].limit).toContain('ceiling');
  });
});
