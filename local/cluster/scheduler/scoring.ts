import type { Random } from '../../../shared/base/random.ts';
import type { PodShape } from '../../../shared/domain/model/pod-shape.ts';
import { nodeMeetsAll, tolerates } from '../../../shared/domain/model/rules.ts';
import type { NodeState } from './node-state.ts';
import type { Score, TopologyRules } from './topology.ts';

/** Least-allocated plus balanced allocation, each out of 100. */
function resourceScore({ requested, allocatable }: NodeState, { requests }: PodShape): number {
  const cpu = Math.min(1, ((requested.cpu ?? 0) + (requests.cpu ?? 100)) / (allocatable.cpu || 1));
  const memory = Math.min(
    1,
    ((requested.memory ?? 0) + (requests.memory ?? 200 * 2 ** 20)) / (allocatable.memory || 1),
  );
  return Math.floor(100 * (1 - (cpu + memory) / 2)) + Math.floor(100 * (1 - Math.abs(cpu - memory) / 2));
}

/** With kube-scheduler's default weights. */
function preferencesOf(shape: PodShape, rules: TopologyRules): [weight: number, parts: Score[]][] {
  const softTaints: Score = ({ taints }) =>
    taints.reduce((sum, taint) => sum - Number(!tolerates(shape.tolerations, taint)), 0);
  const nodeTerms = (shape.preferredNodeTerms ?? []).map(
    ({ weight, requirements }): Score =>
      ({ labels }) =>
        nodeMeetsAll(requirements, labels) ? weight : 0,
  );
  return [
    [3, [softTaints]],
    [2, nodeTerms],
    [2, rules.spread],
    [2, rules.affinity],
  ];
}

export function bestNode(
  nodes: NodeState[],
  shape: PodShape,
  rules: TopologyRules,
  random: Random,
): NodeState | undefined {
  if (nodes.length < 2) return nodes[0];
  let totals = nodes.map((node) => resourceScore(node, shape));
  for (const [weight, parts] of preferencesOf(shape, rules)) {
    if (parts.length === 0) continue;
    const raw = nodes.map((node) => parts.reduce((sum, part) => sum + part(node), 0));
    const low = Math.min(...raw);
    const range = Math.max(...raw) - low;
    if (range > 0) totals = totals.map((total, index) => total + (weight * 100 * ((raw[index] ?? 0) - low)) / range);
  }
  const highest = Math.max(...totals);
  const best = nodes.filter((_node, index) => totals[index] === highest);
  return best[random.below(best.length)];
}
