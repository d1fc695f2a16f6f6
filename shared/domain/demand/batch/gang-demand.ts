import { remembered } from '../../../base/memo.ts';
import { type Claim, isEnding } from '../../claims/claim.ts';
import { vmNameOf } from '../../claims/names.ts';
import type { GangView } from '../../model/batch.ts';
import type { ClusterView } from '../../model/cluster-view.ts';
import { type ShapeCounts, totalCount } from '../../model/resources.ts';
import type { Demand } from '../demand.ts';
import { holdsWorkload } from './stages.ts';

/** What a gang has, and what it still lacks. */
export interface GangDemand {
  gang: GangView;
  /** Its pods that no claim is planned to take. */
  unmet: ShapeCounts;
  /** How many of those must be placed for it to start. */
  missing: number;
  /** The claims that are planned to take the others. */
  coveredBy: string[];
  /** The claims that were bought for it, and run nothing. */
  own: Claim[];
}

/** The pods that may be placed one by one. */
export function withoutGangs(pods: ShapeCounts, { gangs = [] }: Pick<ClusterView, 'gangs'>): ShapeCounts {
  if (gangs.length === 0) return pods;
  const members = new Set(gangs.flatMap((gang) => Object.keys(gang.pods)));
  return Object.fromEntries(Object.entries(pods).filter(([id]) => !members.has(id)));
}

export function isBooked({ request }: GangView): boolean {
  return request?.provisionedAt !== undefined;
}

export function gangDemands(
  view: ClusterView,
  demand: Pick<Demand, 'unmet' | 'covered'>,
  active: readonly Claim[],
): GangDemand[] {
  if (!view.gangs?.length) return [];
  const busy = new Set(view.nodes.filter((node) => holdsWorkload(node, view.shapes)).map(({ name }) => name));
  const owned = new Map<string, Claim[]>();
  for (const claim of active) {
    if (claim.gang && !isEnding(claim) && !busy.has(vmNameOf(claim) ?? ''))
      remembered(owned, claim.gang, (): Claim[] => []).push(claim);
  }
  const covering = new Map<string, string[]>();
  for (const [name, pods] of demand.covered)
    for (const id in pods) remembered(covering, id, (): string[] => []).push(name);
  return view.gangs.map((gang) => {
    const lacking = Object.entries(gang.pods).map(
      ([id, count]) => [id, Math.min(count, demand.unmet[id] ?? 0)] as const,
    );
    const unmet = Object.fromEntries(lacking.filter(([, count]) => count > 0));
    return {
      gang,
      unmet,
      missing: gang.needed - (totalCount(gang.pods) - totalCount(unmet)),
      coveredBy: Object.keys(gang.pods).flatMap((id) => covering.get(id) ?? []),
      own: owned.get(gang.title) ?? [],
    };
  });
}
