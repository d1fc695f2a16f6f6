import { expect, it } from 'vitest';
import { plan } from '../../../shared/domain/planner/plan.ts';
import { checkPlan } from '../../support/plan-checker.ts';
import { bindingOrder, type CheckedNode, faultsOfNode } from '../../support/plan-checker-rules.ts';
import { everyAllowedNode, nodesOfPlan, randomCluster, seedsToRun } from '../../support/random-cluster.ts';

/** The same questions as test/cluster/scheduler-seeds.test.ts, put to the checker, which is far quicker. */
function faultsOf(seed: number) {
  const { input } = randomCluster(seed);
  const result = plan(input);
  const full = nodesOfPlan(input, result, '').map((node) => ({
    ...node,
    running: [...node.running, ...node.planned],
    planned: [],
  }));
  const couldRun = result.unplaced.flatMap(({ shape, reason }) => {
    const takes = (node: CheckedNode) => {
      const chosen = { ...node, planned: [input.shapes[shape]] };
      return faultsOfNode(chosen).length === 0 && bindingOrder([chosen, ...full.filter((other) => other !== node)], {});
    };
    const node = [...full, ...everyAllowedNode(input, '')].find(takes);
    return node ? `${input.shapes[shape].workload} could run on ${node.name}, but: ${reason}` : [];
  });
  return [...checkPlan(input, result), ...couldRun].map((fault) => `seed ${seed}: ${fault}`);
}

it('places only what can be bound, and leaves out only what no node could take, in random clusters', {
  timeout: 0,
}, () => {
  expect(seedsToRun(200).flatMap(faultsOf)).toEqual([]);
});

it('does so in clusters whose new nodes change the counts of their rules', () => {
  expect([253, 363, 735, 901, 1661, 2362, 2695, 3011, 3157, 3656, 5200].flatMap(faultsOf)).toEqual([]);
});
