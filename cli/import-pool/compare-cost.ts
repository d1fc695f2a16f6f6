import type { Readable } from 'node:stream';
import { Label } from '../../shared/api/labels.ts';
import { totalOf } from '../../shared/domain/catalogue/extras.ts';
import { readPrices, UNPRICED } from '../../shared/domain/catalogue/prices.ts';
import { movablePods } from '../../shared/domain/demand/existing-nodes.ts';
import type { ClusterView, NodeView } from '../../shared/domain/model/cluster-view.ts';
import { addAmounts, totalCount } from '../../shared/domain/model/resources.ts';
import { plan } from '../../shared/domain/planner/plan.ts';
import type { PlanPool } from '../../shared/domain/planner/types.ts';
import type { Catalogue } from '../input/read-catalogue.ts';
import { roundMoney } from '../output.ts';
import { readInputs, toPlanInput } from '../plan/plan-input.ts';
import { type PlanReport, unschedulableOf } from '../plan/report.ts';
import { isSpot } from './agent-pool.ts';
import type { ImportedPool } from './convert.ts';
import type { ImportFlags } from './flags.ts';
import { AGENT_POOL_LABEL } from './to-node-pool.ts';

export interface Comparison {
  pods: number;
  currency: string;
  /** Without a cost when a pool's count or its size's price is not known. */
  today: { nodes: number; costPerHour?: number };
  joiner: { nodes: number; costPerHour?: number };
  unschedulable: PlanReport['unschedulable'];
}

function costToday(
  imported: readonly ImportedPool[],
  view: ClusterView,
  catalogue: Catalogue,
  pools: readonly PlanPool[],
  notices: string[],
): Comparison['today'] {
  const prices = readPrices(catalogue.prices, catalogue.location, view.takenAt).value;
  let nodes = 0;
  let cost = 0;
  for (const { old, pool } of imported) {
    const { name, settings } = old;
    // Its new class has the same disk.
    const type = pools
      .find((each) => each.name === pool.metadata.name)
      ?.instanceTypes.find((each) => each.name.toLowerCase() === settings.vmSize?.toLowerCase());
    // The nodes that are there come first: a manifest's count goes stale under autoscaling.
    const count = view.nodes.filter((node) => node.labels[AGENT_POOL_LABEL] === name).length || settings.count;
    const price =
      count === 0 ? 0 : prices[isSpot(settings) ? 'spot' : 'on-demand'][settings.vmSize?.toLowerCase() ?? ''];
    if (count === undefined) notices.push(`Today's cost is not known: pool ${name} has no count.`);
    else if (price === undefined)
      notices.push(`Today's cost is not known: the catalogue has no price for ${settings.vmSize}.`);
    nodes += count ?? 0;
    cost += (count ?? Number.NaN) * ((price ?? Number.NaN) + totalOf(type?.extras));
  }
  return { nodes, costPerHour: Number.isFinite(cost) ? roundMoney(cost) : undefined };
}

/** Plans the old pools' pods on the new pools alone. Other nodes count for topology rules, and take no pod. */
export async function compareCost(
  imported: readonly ImportedPool[],
  flags: ImportFlags,
  stdin: Readable,
): Promise<{ comparison: Comparison; notices: string[] }> {
  const given = { pools: imported.map(({ pool }) => pool), classes: imported.map(({ nodeClass }) => nodeClass) };
  const { subject, catalogue } = await readInputs({ ...flags, filename: flags.workloads }, { stdin, given });
  const { view } = subject;
  const names = new Set(imported.map(({ old }) => old.name));
  // Nodes that the new pools have made already hold pods that have moved, so they are planned again too.
  const isReplaced = ({ labels }: NodeView): boolean =>
    names.has(labels[AGENT_POOL_LABEL] ?? labels[Label.nodePool] ?? '');
  const nodes = view.nodes.filter((node) => !isReplaced(node)).map((node) => ({ ...node, cordoned: true }));
  const { input, notices } = toPlanInput(
    { ...subject, classes: given.classes, view: { ...view, nodes, pools: given.pools } },
    catalogue,
  );
  // A cluster's own pending pods run nowhere today, and may be meant for other pools.
  const demand = view.nodes
    .filter(isReplaced)
    .reduce((sum, node) => addAmounts(sum, movablePods(node, view.shapes)), flags.workloads ? input.demand : {});
  if (totalCount(demand) === 0) notices.push("No pod in the input is on these pools' nodes, so no saving is given.");
  const result = plan({ ...input, demand, prepaid: undefined });
  const isPriced = result.nodes.every(({ choice }) => choice.price !== UNPRICED);
  const comparison = {
    pods: totalCount(demand),
    currency: catalogue.currency,
    today: costToday(imported, view, catalogue, input.pools, notices),
    joiner: { nodes: result.nodes.length, costPerHour: isPriced ? roundMoney(result.costPerHour) : undefined },
    unschedulable: unschedulableOf(result, view.shapes),
  };
  return { comparison, notices };
}
