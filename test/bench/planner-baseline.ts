import type { Resources } from '../../shared/domain/model/resources.ts';
import type { PlanInput, PlanPool } from '../../shared/domain/planner/types.ts';
import { holds } from '../support/plan-checker-rules.ts';

type Amounts = { cpu: number; memory: number; pods: number };
type Size = Amounts & { price: number };

function amountsOf({ cpu = 0, memory = 0, pods = 0 }: Resources): Amounts {
  return { cpu, memory, pods };
}

function plus(first: Amounts, second: Amounts): Amounts {
  return { cpu: first.cpu + second.cpu, memory: first.memory + second.memory, pods: first.pods + second.pods };
}

function sizesOf({ instanceTypes, requirements, labels }: PlanPool): Size[] {
  return instanceTypes.flatMap((type) => {
    const prices = type.offerings
      .filter((offering) => !offering.unpriced && !offering.unavailable)
      .filter((offering) =>
        requirements.every((rule) => holds(rule, { ...labels, ...type.labels, ...offering.labels })),
      )
      .map(({ price }) => price);
    return prices.length > 0 ? [{ ...amountsOf(type.allocatable), price: Math.min(...prices) }] : [];
  });
}

/**
 * The cost of first-fit, done one pod at a time with a list of surviving sizes for each node. It knows one pool and
 * three resources, and no other rule, so the speed ratio to it flatters it and not the planner.
 */
export function plainFirstFit({ shapes, demand, daemonSets, pools }: PlanInput): number {
  const sizes = sizesOf(pools[0] as PlanPool);
  const daemons = daemonSets.map(({ requests }) => amountsOf(requests)).reduce(plus, amountsOf({}));
  const pods = Object.entries(demand)
    .flatMap(([id, count]) => Array<Amounts>(count).fill(amountsOf(shapes[id]?.requests ?? {})))
    .sort((first, second) => second.cpu - first.cpu || second.memory - first.memory);
  const nodes: { load: Amounts; sizes: Size[] }[] = [];
  const accepts = (node: (typeof nodes)[number], pod: Amounts) => {
    const load = plus(node.load, pod);
    const left = node.sizes.filter(
      (size) => load.cpu <= size.cpu && load.memory <= size.memory && load.pods <= size.pods,
    );
    if (left.length > 0) Object.assign(node, { load, sizes: left });
    return left.length > 0;
  };
  for (const pod of pods) {
    nodes.sort((first, second) => first.load.pods - second.load.pods);
    const fresh = { load: daemons, sizes };
    if (!nodes.some((node) => accepts(node, pod)) && accepts(fresh, pod)) nodes.push(fresh);
  }
  return nodes.reduce((sum, node) => sum + Math.min(...node.sizes.map(({ price }) => price)), 0);
}
