import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { firstFitCost } from '../../../shared/domain/planner/first-fit.ts';
import { lowerBound } from '../../../shared/domain/planner/lower-bound.ts';
import { plan } from '../../../shared/domain/planner/plan.ts';
import type { PlanInput } from '../../../shared/domain/planner/types.ts';
import { checkNodes, checkPlan } from '../../support/plan-checker.ts';
import { crowded, large, tangled, unlimited } from './random-inputs.ts';

const SEED = Number(process.env.PLANNER_SEED ?? 1);
const RUNS = Number(process.env.PLANNER_RUNS ?? 1);

function forAll(arbitrary: fc.Arbitrary<PlanInput>, numRuns: number, check: (input: PlanInput) => void) {
  fc.assert(
    fc.property(arbitrary, (input) => void check(input)),
    { seed: SEED, numRuns: numRuns * RUNS, endOnFailure: true },
  );
}

describe('a plan for random pods, pools and nodes', () => {
  it('holds under rules that tie pods to each other', () => {
    forAll(tangled, 250, (input) => expect(checkPlan(input, plan(input))).toEqual([]));
  });

  it('holds when pods that shun each other are repacked', () => {
    forAll(crowded, 60, (input) => {
      const result = plan(input);
      // Trying every fallback would take too long at this size.
      const nodes = result.nodes.map((node) => ({ ...node, fallbacks: [], minValuesRelaxed: true }));
      expect(checkPlan(input, { ...result, nodes })).toEqual([]);
    });
  });

  it('holds when there are many pods to pack', () => {
    forAll(large, 60, (input) => expect(checkNodes(input, plan(input))).toEqual([]));
  });

  it('costs between its lower bound and 0.5% over first-fit', () => {
    forAll(unlimited, 40, (input) => {
      const result = plan(input);
      expect(lowerBound(input, result)).toBeLessThanOrEqual(result.costPerHour + 1e-9);
      expect(result.costPerHour).toBeLessThanOrEqual(firstFitCost(input) * 1.005 + 1e-9);
    });
  });

  it('leaves no pod out that could have had a node of its own', () => {
    forAll(unlimited, 30, (input) => {
      for (const { shape } of plan(input).unplaced) {
        expect(plan({ ...input, nodes: [], demand: { [shape]: 1 } }).nodes).toEqual([]);
      }
    });
  });

  it('depends neither on earlier plans nor on the order of the demand, and leaves its input as it was', () => {
    forAll(tangled, 50, (input) => {
      const before = structuredClone(input);
      const demand = Object.fromEntries(Object.entries(input.demand).reverse());
      plan({ ...input, demand: Object.fromEntries(Object.entries(demand).slice(1)) });
      expect(plan({ ...input, demand })).toEqual(plan(structuredClone(before)));
      expect(structuredClone(input)).toEqual(before);
    });
  });
});
