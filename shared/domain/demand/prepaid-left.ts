import { AzureLabel } from '../../api/azure-labels.ts';
import { Label } from '../../api/labels.ts';
import { Prepaid } from '../catalogue/prepaid.ts';
import type { PriceTable } from '../catalogue/prices.ts';
import { type Claim, isEnding } from '../claims/claim.ts';
import { vmNameOf } from '../claims/names.ts';
import type { ClusterView } from '../model/cluster-view.ts';
import { nodeLabelOf } from '../model/rules.ts';

/**
 * The size of each on-demand VM that is to stay, whoever made it, by node name. One on its way out hands its share
 * to its successor, or the two together would look like more than was prepaid, and start another move.
 */
function lastingSizes({ nodes }: ClusterView, active: readonly Claim[]): Map<string, string> {
  const claimed = new Set(active.map(({ name }) => name));
  const sizes = new Map<string, string>();
  for (const { name, labels, deleting } of nodes) {
    const size = nodeLabelOf(labels, Label.instanceType);
    const isSpot = labels[Label.capacityType] === 'spot' || labels[AzureLabel.scaleSetPriority] === 'spot';
    if (size && !isSpot && !deleting && !claimed.has(labels[Label.claim] ?? '')) sizes.set(name, size);
  }
  const lasting = active.filter((claim) => !isEnding(claim));
  for (const claim of lasting) {
    if (claim.choice.capacityType !== 'spot') sizes.set(vmNameOf(claim) ?? claim.name, claim.choice.instanceType);
  }
  for (const name of lasting.flatMap(({ replaces = [] }) => replaces)) sizes.delete(name);
  return sizes;
}

/** `active` holds the claims that have not settled. Read after the ledger, they let no two purchases count on one share. */
export function prepaidLeft(
  view: ClusterView,
  active: readonly Claim[],
  prices: PriceTable,
  now: number,
): Prepaid | undefined {
  return Prepaid.of(view.commitments ?? [], prices, () => lastingSizes(view, active), now);
}
