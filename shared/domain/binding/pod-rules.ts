// A pod's required rules about other pods, and which of them a race could break.
import { Label } from '../../api/labels.ts';
import { remembered } from '../../base/memo.ts';
import type { ClusterView } from '../model/cluster-view.ts';
import type { PodAffinityTerm, PodShape, SpreadConstraint } from '../model/pod-shape.ts';
import { matchesSelector } from '../model/rules.ts';

type Namespaces = ClusterView['namespaces'];

export function requiredTerms(terms: readonly PodAffinityTerm[] = []): PodAffinityTerm[] {
  return terms.filter(({ weight }) => weight === undefined);
}

export function requiredSpread({ spread = [] }: PodShape): SpreadConstraint[] {
  return spread.filter(({ whenUnsatisfiable }) => whenUnsatisfiable === 'DoNotSchedule');
}

/** A namespace that is newer than the view may have any labels, so it counts as selected. */
export function termSelects(term: PodAffinityTerm, pod: PodShape, namespaces: Namespaces): boolean {
  if (!matchesSelector(term.selector, pod.labels)) return false;
  if (term.namespaces.includes(pod.namespace)) return true;
  if (!term.namespaceSelector) return false;
  const labels = Object.hasOwn(namespaces, pod.namespace) ? namespaces[pod.namespace] : undefined;
  return !labels || matchesSelector(term.namespaceSelector, labels);
}

function spansNodes({ topologyKey }: { topologyKey: string }): boolean {
  return topologyKey !== Label.hostname;
}

const wideTermsByView = new WeakMap<ClusterView, PodAffinityTerm[]>();

function wideAntiAffinityIn(view: ClusterView): PodAffinityTerm[] {
  return remembered(wideTermsByView, view, () =>
    [...Object.values(view.shapes), ...view.daemonSets]
      .flatMap(({ antiAffinity }) => requiredTerms(antiAffinity))
      .filter(spansNodes),
  );
}

/**
 * Whether a pod that is placed on another node at the same moment could make this pod's binding wrong. Closing one
 * node cannot rule that out, whether the rule is this pod's or the other's.
 */
export function dependsOnOtherNodes(pod: PodShape, view: ClusterView): boolean {
  return (
    requiredSpread(pod).some(spansNodes) ||
    requiredTerms(pod.antiAffinity).some(spansNodes) ||
    wideAntiAffinityIn(view).some((term) => termSelects(term, pod, view.namespaces))
  );
}

const awaitedTermsByView = new WeakMap<ClusterView, PodAffinityTerm[]>();

/** Whether a waiting pod must go where this one does. */
export function isFollowed(pod: PodShape, view: ClusterView): boolean {
  const terms = remembered(awaitedTermsByView, view, () =>
    Object.keys(view.pending).flatMap((id) => requiredTerms(view.shapes[id]?.affinity)),
  );
  return terms.some((term) => termSelects(term, pod, view.namespaces));
}
