import { Label } from '../../api/labels.ts';
import type { InstanceType, Offering } from '../catalogue/instance-type.ts';
import type { NodeView } from '../model/cluster-view.ts';
import type { Labels, PodShape } from '../model/pod-shape.ts';
import { labelOf } from '../model/rules.ts';
import type { ExistingNode, PlanPool } from './types.ts';

/** No selector can name a node that does not exist yet, and this is no valid label value. */
const FUTURE_NAME = '(new node)';
const ANY_SIZE = '*';

/** What every node gets as it joins. */
export const JOINING_LABELS: Labels = {
  [Label.hostname]: FUTURE_NAME,
  [Label.claim]: FUTURE_NAME,
  [Label.registered]: 'true',
  [Label.initialized]: 'true',
};

/** The labels that a new node starts with. What the VM really is outranks what the pool's template says. */
export function labelsOfNewNode(
  pool: Pick<PlanPool, 'labels'>,
  type: InstanceType,
  offering: Offering,
  custom: Labels,
): Labels {
  return { ...custom, ...pool.labels, ...type.labels, ...offering.labels };
}

interface NewNode {
  pool: Pick<PlanPool, 'labels' | 'taints'>;
  type: InstanceType;
  offering: Offering;
  custom: Labels;
}

/** The node that an offer becomes. */
export function asExistingNode({ pool, type, offering, custom }: NewNode, name: string): ExistingNode {
  const labels = { ...labelsOfNewNode(pool, type, offering, custom), ...JOINING_LABELS, [Label.hostname]: name };
  return { name, labels, taints: pool.taints, allocatable: type.allocatable, diskLimit: type.maxDataDisks, pods: {} };
}

export function learnedLabelsOf({ learnedLabels }: Pick<PlanPool, 'learnedLabels'>, size = ANY_SIZE): Labels {
  return learnedLabels?.[size] ?? learnedLabels?.[ANY_SIZE] ?? {};
}

/**
 * Others label nodes after they join: transformations, feature discovery, a GPU operator. Of the labels that DaemonSets
 * select, a new node is taken to get those that all of the pool's nodes of its size have, or else all of its nodes.
 */
export function withLearnedLabels(
  pool: PlanPool,
  { nodes, daemonSets }: { nodes: readonly NodeView[]; daemonSets: readonly PodShape[] },
): PlanPool {
  const selected = daemonSets.flatMap(({ nodeSelector = {}, nodeTerms = [] }) => [
    ...Object.keys(nodeSelector),
    ...nodeTerms.flat().map(({ key }) => key),
  ]);
  const isKnown = (key: string): boolean =>
    [JOINING_LABELS, pool.labels].some((labels) => Object.hasOwn(labels, key)) ||
    pool.requirements.some((requirement) => requirement.key === key) ||
    pool.instanceTypes.some((type) => [type, ...type.offerings].some(({ labels }) => Object.hasOwn(labels, key)));
  const own = nodes.filter(({ labels }) => labels[Label.nodePool] === pool.name && labels[Label.initialized]);
  const keys = [...new Set(selected)].filter((key) => own.some(({ labels }) => labelOf(labels, key)) && !isKnown(key));
  if (keys.length === 0) return pool;
  const sharedBy = (size: string): Labels => {
    const alike = own.filter(({ labels }) => size === ANY_SIZE || labels[Label.instanceType] === size);
    const entries = keys.flatMap((key) => {
      const [value, ...others] = new Set(alike.map(({ labels }) => labelOf(labels, key)));
      return value !== undefined && others.length === 0 ? [[key, value] as const] : [];
    });
    return Object.fromEntries(entries);
  };
  const sizes = [...new Set(own.map(({ labels }) => labels[Label.instanceType] ?? ANY_SIZE)), ANY_SIZE].sort();
  return { ...pool, learnedLabels: Object.fromEntries(sizes.map((size) => [size, sharedBy(size)])) };
}
