import { marketFor } from './market/market-cache.ts';
import { pendingShapes } from './placing/draft.ts';
import type { Plan, PlanInput } from './types.ts';
import { toVector } from './vector.ts';

/** No set of new nodes runs the pods that the plan put on new nodes for less, in USD per hour. */
export function lowerBound(input: PlanInput, plan: Plan): number {
  const market = marketFor(
    input,
    pendingShapes(input).map(({ shape }) => shape),
  );
  const bounds = market.dimensions.map((_, at) => {
    const rate = market.sets.all.efficient.reduce(
      (least, { cost, room }) => Math.min(least, cost / (room[at] || 1)),
      Number.MAX_VALUE,
    );
    const pods = plan.nodes.flatMap((node) => Object.entries(node.pods));
    return pods.reduce(
      (sum, [id, count]) => sum + rate * count * (toVector(market.dimensions, input.shapes[id]?.requests)[at] ?? 0),
      0,
    );
  });
  return Math.max(0, ...bounds);
}
