// Which nodes count towards a pool's `replicas`, and which go first when there are too many.
import { Label } from '../../shared/api/labels.ts';
import { type Claim, isEnding, PHASES } from '../../shared/domain/claims/claim.ts';
import { parseVmName } from '../../shared/domain/claims/names.ts';
import { movablePods } from '../../shared/domain/demand/existing-nodes.ts';
import { firstPodBlock, lostWorkBlock } from '../../shared/domain/disruption/pod-blocks.ts';
import type { ClusterView, NodeView } from '../../shared/domain/model/cluster-view.ts';
import { totalCount } from '../../shared/domain/model/resources.ts';

export interface Replica {
  /** Of its claim. */
  name: string;
  claim?: Claim;
  node?: NodeView;
}

/**
 * A node that is not among `claims` counts too, since its claim may have settled or be waiting for adoption. A
 * replacement counts only once its source is on the way out.
 */
export function replicasOf(
  pool: string,
  claims: readonly Claim[],
  nodes: ReadonlyMap<string, NodeView>,
  { mirroredClaims = [] }: ClusterView,
): Replica[] {
  const members = new Map<string, Replica>();
  for (const [name, node] of nodes) if (node.labels[Label.nodePool] === pool) members.set(name, { name, node });
  // Only a NodeClaim that a user wrote has a name of its own, and its node belongs to no pool.
  for (const { name, labels } of mirroredClaims) {
    if (labels[Label.claim] !== name) members.delete(labels[Label.claim] ?? '');
  }
  for (const claim of claims) {
    const { name } = claim;
    if (claim.pool === pool && !isEnding(claim)) members.set(name, { name, claim, node: nodes.get(name) });
    else members.delete(name);
  }
  const isStillThere = (node: string): boolean => members.has(parseVmName(node)?.claim ?? '');
  return [...members.values()].filter(({ claim }) => !claim?.replaces?.some(isStillThere));
}

/** Those `chosen` already, then the least launched, the unprotected, those with no work to lose, and the emptiest. */
export function surplusOf(
  members: readonly Replica[],
  replicas: number,
  chosen: readonly string[],
  view: ClusterView,
): string[] {
  const { shapes, takenAt } = view;
  const ranked = members.flatMap(({ name, claim, node }) => {
    if (!claim) return [];
    const isProtected = node?.doNotDisrupt || (node?.protectedBy?.until ?? 0) > takenAt;
    const pods = node ? totalCount(movablePods(node, shapes)) : 0;
    const losesWork = node && firstPodBlock(node, view, lostWorkBlock);
    const harm = [isProtected ? 1 : 0, losesWork ? 1 : 0, pods];
    return { name, rank: [chosen.includes(name) ? 0 : 1, PHASES.indexOf(claim.phase), ...harm] };
  });
  const compare = (a: number[], b: number[]): number | undefined =>
    a.map((value, at) => value - (b[at] ?? 0)).find((difference) => difference !== 0);
  ranked.sort((a, b) => compare(a.rank, b.rank) ?? (a.name < b.name ? 1 : -1));
  // A node without a claim may be one that has just gone, so it is no reason to remove another.
  return ranked.slice(0, Math.max(0, ranked.length - replicas)).map(({ name }) => name);
}
