// What would make a cost or a saving mislead, if it went unsaid.

import { estimateNote } from '../../shared/domain/catalogue/extras.ts';
import { listedPrice } from '../../shared/domain/catalogue/prices.ts';
import type { ShapeCounts } from '../../shared/domain/model/resources.ts';
import type { PlanInput } from '../../shared/domain/planner/types.ts';
import { countOf, formatCost } from '../output.ts';
import { sumOf } from './invoice.ts';
import type { PricedNode } from './node-price.ts';
import type { Savings } from './savings.ts';

const MOST_NAMED = 3;

export function someOf(names: Iterable<string>): string {
  const all = [...new Set(names)].sort();
  const rest = all.length - MOST_NAMED;
  return all.slice(0, MOST_NAMED).join(', ') + (rest > 0 ? ` and ${rest} more` : '');
}

export function withoutRequests(pods: ShapeCounts, shapes: PlanInput['shapes']): string[] {
  return Object.keys(pods).flatMap((id) => {
    const shape = shapes[id];
    return shape?.role === 'workload' && !(shape.requests.cpu && shape.requests.memory) ? shape.workload : [];
  });
}

/** The part of the saving that moves pods whose needs are unknown, or fills the room that they may be using. */
export function restingOnNoRequests({ preview }: Savings): { workloads: string[]; savingPerHour: number } {
  const workloads = new Set<string>();
  let savingPerHour = 0;
  for (const { touched, saving } of preview.moves) {
    const found = touched.flatMap(({ pods }) => withoutRequests(pods, preview.end.shapes));
    for (const workload of found) workloads.add(workload);
    if (found.length > 0) savingPerHour += saving;
  }
  return { workloads: [...workloads].sort(), savingPerHour };
}

/** A spot node is cheaper for being less, which the saving alone does not show. */
function spotCautions({ nodes, preview, table }: Savings, currency: string): string[] {
  const removed = new Set(preview.removed);
  const spot = preview.added.map(({ choice }) => choice).filter(({ capacityType }) => capacityType === 'spot');
  const losesOnDemand = nodes.some(({ node, capacityType }) => capacityType !== 'spot' && removed.has(node.name));
  if (spot.length === 0 || !losesOnDemand) return [];
  const more = sumOf(
    spot,
    ({ instanceType, price }) => (listedPrice(table['on-demand'], instanceType) ?? price) - price,
  );
  return [
    `The saving removes on-demand nodes and adds ${countOf(spot.length, 'spot node')}, which Azure may take back at any time. On demand, the same would cost more by ${formatCost(more, currency)}.`,
  ];
}

function priceCautions(nodes: readonly PricedNode[]): string[] {
  const about = (doubt: PricedNode['doubt'], say: (count: string, sizes: string) => string): string[] => {
    const sizes = nodes.filter((node) => node.doubt === doubt).map((node) => node.instanceType || 'no size label');
    return sizes.length > 0 ? [say(countOf(sizes.length, 'node'), someOf(sizes))] : [];
  };
  const estimates = estimateNote(nodes.flatMap(({ parts }) => parts));
  return [
    ...about('NoPrice', (count, sizes) => `The cost leaves out ${count} with no known price: ${sizes}.`),
    ...about(
      'NoWindowsPrice',
      (count, sizes) => `The cost leaves out the Windows licence of ${count}, since the price list lacks it: ${sizes}.`,
    ),
    ...about('Overlay', (count, sizes) => `A NodeOverlay, not the price list, gives the price of ${count}: ${sizes}.`),
    ...(estimates ? [estimates] : []),
  ];
}

export function cautionsAbout(
  savings: Savings,
  currency: string,
  { workloads, savingPerHour } = restingOnNoRequests(savings),
): string[] {
  const unsure = `Of the saving, ${formatCost(savingPerHour, currency)} may not be real: the pods of ${someOf(workloads)} lack a CPU or memory request, so they seem to need no room. Give them requests before Joiner moves them.`;
  return [
    ...(workloads.length > 0 ? [unsure] : []),
    ...spotCautions(savings, currency),
    ...priceCautions(savings.nodes),
  ];
}
