// The scheduler's filters, for one closed node. A binding skips them, so whatever is in doubt here is refused.
import type { Taint } from '../../api/core/meta.ts';
import { Label } from '../../api/labels.ts';
import type { ClusterView } from '../model/cluster-view.ts';
import type { Labels, PodShape, Selector } from '../model/pod-shape.ts';
import { addAmounts, fitsWithin, type Resources } from '../model/resources.ts';
import { barringTaint, labelOf, matchesSelector, portsClash } from '../model/rules.ts';
import { requiredSpread, requiredTerms, termSelects } from './pod-rules.ts';

export interface LiveNode {
  labels: Labels;
  /** Without the gate. */
  taints: readonly Taint[];
  allocatable: Resources;
}

/** Unlike the planner's test, it takes no label for another: the kubelet will not. */
export function meetsNodeTerms(terms: readonly Selector[], labels: Labels): boolean {
  return terms.some((term) => matchesSelector(term, labels));
}

/** Holds the pods that are on a node, and those that it keeps room for. */
export class NodeRoom {
  readonly #node: LiveNode;
  readonly #namespaces: ClusterView['namespaces'];
  readonly #pods: PodShape[] = [];
  #free: Resources;

  constructor(node: LiveNode, namespaces: ClusterView['namespaces']) {
    this.#node = node;
    this.#namespaces = namespaces;
    this.#free = node.allocatable;
  }

  add(pod: PodShape): void {
    this.#pods.push(pod);
    this.#free = addAmounts(this.#free, pod.requests, -1);
  }

  remove(pod: PodShape): void {
    this.#pods.splice(this.#pods.indexOf(pod), 1);
    this.#free = addAmounts(this.#free, pod.requests);
  }

  /** By its labels and taints alone. */
  admits(pod: PodShape): boolean {
    const { labels, taints } = this.#node;
    if (barringTaint(pod, taints)) return false;
    if (Object.entries(pod.nodeSelector ?? {}).some(([key, value]) => labelOf(labels, key) !== value)) return false;
    return !pod.nodeTerms || meetsNodeTerms(pod.nodeTerms, labels);
  }

  /** Every rule that this node alone decides. */
  takes(pod: PodShape): boolean {
    return (
      this.admits(pod) &&
      fitsWithin(pod.requests, this.#free) &&
      !this.#pods.some((other) => portsClash(pod.hostPorts, other.hostPorts)) &&
      !this.#pods.some((other) => this.#repels(pod, other) || this.#repels(other, pod)) &&
      this.#keepsSpread(pod)
    );
  }

  #repels(pod: PodShape, other: PodShape): boolean {
    return requiredTerms(pod.antiAffinity).some((term) => termSelects(term, other, this.#namespaces));
  }

  /** Some other node may have none of these pods, so this one gets no more than the skew. */
  #keepsSpread(pod: PodShape): boolean {
    return requiredSpread(pod).every(({ topologyKey, selector, maxSkew }) => {
      if (labelOf(this.#node.labels, topologyKey) === undefined) return false;
      if (topologyKey !== Label.hostname) return true;
      const counted = [...this.#pods, pod].filter(
        ({ namespace, labels }) => namespace === pod.namespace && matchesSelector(selector, labels),
      );
      return counted.length <= maxSkew;
    });
  }
}
