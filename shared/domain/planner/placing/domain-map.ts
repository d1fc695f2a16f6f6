import { Label } from '../../../api/labels.ts';
import type { PodShape } from '../../model/pod-shape.ts';
import { barringTaint, labelOf, nodeLabelOf, selectsNode } from '../../model/rules.ts';
import type { OfferIndex } from '../offers/offer-index.ts';
import type { OfferSet } from '../offers/offer-set.ts';
import type { ExistingNode } from '../types.ts';

/** As a topology key: the whole cluster is one domain. */
export const CLUSTER = '(cluster)';

/** The nodes that a spread constraint sees. */
export interface Scope {
  keys: string[];
  selecting?: PodShape;
  tolerating?: PodShape;
}

export function identityOf({ keys, selecting, tolerating }: Scope): unknown {
  return [keys, selecting?.nodeSelector, selecting?.nodeTerms, tolerating && (tolerating.tolerations ?? [])];
}

/** How the nodes divide into the domains of a rule. A node that the rule does not see is in none. */
export class DomainMap {
  #offers?: Map<string | undefined, OfferSet>;
  #existing?: Set<string>;

  constructor(
    private readonly key: string,
    private readonly scope: Scope,
    private readonly nodes: readonly ExistingNode[],
    private readonly offerIndex: OfferIndex,
  ) {}

  ofNode({ name, labels, taints }: ExistingNode): string | undefined {
    const { keys, selecting, tolerating } = this.scope;
    if (selecting && !selectsNode(selecting, labels)) return undefined;
    if (tolerating && barringTaint(tolerating, taints)) return undefined;
    if (keys.some((key) => nodeLabelOf(labels, key) === undefined)) return undefined;
    if (this.key === CLUSTER) return CLUSTER;
    return this.key === Label.hostname ? (labelOf(labels, this.key) ?? name) : nodeLabelOf(labels, this.key);
  }

  /** The domains that have a node today. */
  existing(): ReadonlySet<string> {
    this.#existing ??= new Set(this.nodes.flatMap((node) => this.ofNode(node) ?? []));
    return this.#existing;
  }

  offers(): ReadonlyMap<string | undefined, OfferSet> {
    this.#offers ??= this.#divideOffers();
    return this.#offers;
  }

  /** The offers that are in any domain. */
  seenOffers(): OfferSet {
    const { offerIndex, key, scope } = this;
    let seen = offerIndex.meeting([key, ...scope.keys].map((name) => ({ key: name, operator: 'Exists' })));
    if (scope.selecting) seen = seen.and(offerIndex.selectedBy(scope.selecting));
    return scope.tolerating ? seen.and(offerIndex.toleratedBy(scope.tolerating)) : seen;
  }

  #divideOffers(): Map<string | undefined, OfferSet> {
    const { all } = this.offerIndex.sets;
    if (this.key === CLUSTER) return new Map([[CLUSTER, all]]);
    const seen = this.seenOffers();
    const parts = new Map([...this.offerIndex.byLabel(this.key)].map(([domain, offers]) => [domain, offers.and(seen)]));
    return parts.set(undefined, all.without(seen));
  }
}
