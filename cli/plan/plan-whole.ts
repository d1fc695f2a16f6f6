import { withoutGangs } from '../../shared/domain/demand/batch/gang-demand.ts';
import { planAll } from '../../shared/domain/demand/batch/plan-all.ts';
import { joined, unplacedPods } from '../../shared/domain/demand/batch/stages.ts';
import type { ClusterView } from '../../shared/domain/model/cluster-view.ts';
import { addAmounts, amountsBeyond, type ShapeCounts } from '../../shared/domain/model/resources.ts';
import { plan } from '../../shared/domain/planner/plan.ts';
import type { Plan, PlanInput } from '../../shared/domain/planner/types.ts';

interface PlannedWhole {
  plan: Plan;
  /** What to measure the plan against: the input with the gangs and buffers that got their room. */
  served: PlanInput;
  notices: string[];
}

/** Plans pods, gangs and buffers as `plan-nodes` would, with nothing yet on its way, and every gang's turn come. */
export function planWhole(input: PlanInput, view: ClusterView): PlannedWhole {
  const { gangs = [], buffers = [] } = view;
  const sum = (start: ShapeCounts, of: readonly { pods: ShapeCounts }[]): ShapeCounts =>
    of.reduce((all, { pods }) => addAmounts(all, pods), start);
  const unmet = sum(
    input.demand,
    gangs.filter(({ request }) => request),
  );
  const planInput = { ...input, demand: withoutGangs(input.demand, view) };
  const demand = { unmet, covered: new Map(), openNodes: new Map() };
  const whole = planAll({ view, demand, active: [], planInput, now: view.takenAt }, {}, plan, Infinity);
  const result = joined(whole.plan, whole.buffers.plan, input.shapes);
  const unserved = amountsBeyond(unplacedPods(result), unplacedPods(whole.forPods));
  const titled = [
    ...gangs,
    ...buffers.map((buffer) => ({ ...buffer, title: `CapacityBuffer ${buffer.namespace}/${buffer.name}` })),
  ];
  return {
    plan: result,
    // For the very input that was planned, the cost of first-fit is known already.
    served: titled.length === 0 ? planInput : { ...input, demand: amountsBeyond(sum(unmet, buffers), unserved) },
    notices: titled.flatMap(({ title, problem }) => (problem ? `${title} gets no nodes: ${problem.message}.` : [])),
  };
}
