import { Label } from '../../../api/labels.ts';
import { remembered } from '../../../base/memo.ts';
import type { HostPort, PodAffinityTerm, PodShape, SpreadConstraint } from '../../model/pod-shape.ts';
import { barringTaint, labelOf, matchesSelector, nodeLabelOf, portsClash, selectsNode } from '../../model/rules.ts';
import type { OfferIndex } from '../offers/offer-index.ts';
import type { OfferSet } from '../offers/offer-set.ts';
import type { ExistingNode, PlanInput } from '../types.ts';
import type { Preferences } from './variant.ts';

/** How the nodes divide into the domains of a rule. A node that the rule does not see is in none. */
export interface DomainMap {
  ofNode(node: ExistingNode): string | undefined;
  offers(): ReadonlyMap<string | undefined, OfferSet>;
  /** The domains that have a node today. */
  existing(): ReadonlySet<string>;
}

/** The pods that one rule counts, by domain. A host port is an anti-affinity on the hostname. */
export interface TopologyGroup {
  id: number;
  kind: 'spread' | 'affinity' | 'anti-affinity';
  /** For people, such as `topology spread over topology.kubernetes.io/zone`. */
  title: string;
  key: string;
  /** Counts by hostname are kept on each node, in its `HostnameCounts`. */
  isPerNode: boolean;
  domainMap: DomainMap;
  selects(shape: PodShape): boolean;
  counts: Map<string, number>;
  total: number;
  /** Anti-affinity: domains that hold a pod which requires it. */
  guarded: Set<string>;
  maxSkew: number;
  minDomains: number;
  /** Spread: the domains among which the least count is taken. */
  domains: Set<string>;
  /** Spread: the highest count that the plan has made under the rule as a required one. */
  peak: number;
}

export interface Rule {
  group: TopologyGroup;
  required: boolean;
}

type GroupSpec = Pick<TopologyGroup, 'kind' | 'title' | 'key' | 'selects'> &
  Partial<Pick<TopologyGroup, 'domainMap' | 'maxSkew' | 'minDomains'>>;

/** Turns pods' rules about other pods into groups. Equal rules share one. */
export class Topology {
  private readonly input: PlanInput;
  private readonly offerIndex: OfferIndex;
  private readonly groups = new Map<string, TopologyGroup>();
  private readonly domainMaps = new Map<string, DomainMap>();
  private readonly counting = new Map<PodShape, TopologyGroup[]>();

  constructor(input: PlanInput, offerIndex: OfferIndex) {
    this.input = input;
    this.offerIndex = offerIndex;
  }

  get all(): TopologyGroup[] {
    return [...this.groups.values()];
  }

  /** Ask only once every rule has its group. */
  groupsCounting(shape: PodShape): TopologyGroup[] {
    return remembered(this.counting, shape, () => {
      const groups: TopologyGroup[] = [];
      for (const group of this.groups.values()) if (group.selects(shape)) groups.push(group);
      return groups;
    });
  }

  requiredRules(shape: PodShape): Rule[] {
    const spread = (shape.spread ?? []).filter(({ whenUnsatisfiable }) => whenUnsatisfiable === 'DoNotSchedule');
    const affinity = (shape.affinity ?? []).filter(({ weight }) => weight === undefined);
    const antiAffinity = (shape.antiAffinity ?? []).filter(({ weight }) => weight === undefined);
    const groups = [
      ...(shape.hostPorts ?? []).map((port) => this.portGroup(port)),
      ...spread.map((constraint) => this.spreadGroup(shape, constraint, spread)),
      // The scheduler counts only pods that match all of the required terms.
      ...affinity.map((term) => this.termGroup('affinity', term.topologyKey, affinity)),
      ...antiAffinity.map((term) => this.termGroup('anti-affinity', term.topologyKey, [term])),
    ];
    return groups.map((group) => ({ group, required: true }));
  }

  preferredRules(shape: PodShape, { spread, affinity, antiAffinity }: Preferences): Rule[] {
    const groups = [
      ...spread.map((constraint) => this.spreadGroup(shape, constraint, [constraint])),
      ...affinity.map((term) => this.termGroup('affinity', term.topologyKey, [term])),
      ...antiAffinity.map((term) => this.termGroup('anti-affinity', term.topologyKey, [term])),
    ];
    return groups.map((group) => ({ group, required: false }));
  }

  /** The required anti-affinity of a pod that is not being planned, where it repels one that is. */
  repellingGroups(shape: PodShape, planned: readonly PodShape[]): TopologyGroup[] {
    return (shape.antiAffinity ?? [])
      .filter((term) => term.weight === undefined && planned.some((other) => this.termSelects(term, other)))
      .map((term) => this.termGroup('anti-affinity', term.topologyKey, [term]));
  }

  private termSelects({ selector, namespaces, namespaceSelector }: PodAffinityTerm, shape: PodShape): boolean {
    if (!matchesSelector(selector, shape.labels)) return false;
    if (namespaces.includes(shape.namespace)) return true;
    const known = Object.hasOwn(this.input.namespaces, shape.namespace) ? this.input.namespaces[shape.namespace] : {};
    return matchesSelector(namespaceSelector, { 'kubernetes.io/metadata.name': shape.namespace, ...known });
  }

  private termGroup(kind: TopologyGroup['kind'], key: string, terms: PodAffinityTerm[]): TopologyGroup {
    const identity = terms.map(({ selector, namespaces, namespaceSelector }) => [
      selector,
      namespaces,
      namespaceSelector,
    ]);
    const selects = (shape: PodShape): boolean => terms.every((term) => this.termSelects(term, shape));
    return this.group(identity, { kind, key, title: `pod ${kind} over ${key}`, selects });
  }

  private portGroup(port: HostPort): TopologyGroup {
    const ports = [port];
    return this.group(port, {
      kind: 'anti-affinity',
      key: Label.hostname,
      title: `host port ${port.port}/${port.protocol}`,
      selects: ({ hostPorts }) => portsClash(ports, hostPorts),
    });
  }

  private spreadGroup(owner: PodShape, constraint: SpreadConstraint, together: SpreadConstraint[]): TopologyGroup {
    const { topologyKey: key, selector, maxSkew, minDomains, nodeAffinityPolicy, nodeTaintsPolicy } = constraint;
    const scope: Scope = {
      keys: together.map(({ topologyKey }) => topologyKey).filter((other) => other !== Label.hostname),
      selecting: nodeAffinityPolicy === 'Honor' ? owner : undefined,
      tolerating: nodeTaintsPolicy === 'Honor' ? owner : undefined,
    };
    return this.group([owner.namespace, selector, maxSkew, minDomains, identityOf(scope)], {
      kind: 'spread',
      key,
      title: `topology spread over ${key}`,
      // The scheduler counts no pod for an empty selector.
      selects: (shape) =>
        shape.namespace === owner.namespace && selector?.length !== 0 && matchesSelector(selector, shape.labels),
      domainMap: this.domainMap(key, scope),
      maxSkew,
      minDomains,
    });
  }

  private group(identity: unknown, spec: GroupSpec): TopologyGroup {
    const { kind, key, title, selects } = spec;
    return remembered(this.groups, JSON.stringify([kind, key, identity]), () => ({
      id: this.groups.size,
      kind,
      key,
      title,
      selects,
      isPerNode: key === Label.hostname,
      domainMap: spec.domainMap ?? this.domainMap(key, { keys: [] }),
      counts: new Map(),
      total: 0,
      guarded: new Set(),
      maxSkew: spec.maxSkew ?? 0,
      minDomains: spec.minDomains ?? 1,
      domains: new Set(),
      peak: 0,
    }));
  }

  private domainMap(key: string, scope: Scope): DomainMap {
    return remembered(this.domainMaps, JSON.stringify([key, identityOf(scope)]), () => {
      let offers: Map<string | undefined, OfferSet> | undefined;
      let existing: Set<string> | undefined;
      const ofNode = (node: ExistingNode): string | undefined => {
        if (!isInScope(scope, node)) return undefined;
        return key === Label.hostname ? (labelOf(node.labels, key) ?? node.name) : nodeLabelOf(node.labels, key);
      };
      return {
        ofNode,
        offers: () => (offers ??= divideOffers(this.offerIndex, key, scope)),
        existing: () => (existing ??= new Set(this.input.nodes.map(ofNode).filter((domain) => domain !== undefined))),
      };
    });
  }
}

/** The nodes that a spread constraint sees. */
interface Scope {
  keys: string[];
  selecting?: PodShape;
  tolerating?: PodShape;
}

function identityOf({ keys, selecting, tolerating }: Scope): unknown {
  return [keys, selecting?.nodeSelector, selecting?.nodeTerms, tolerating && (tolerating.tolerations ?? [])];
}

function isInScope({ keys, selecting, tolerating }: Scope, { labels, taints }: ExistingNode): boolean {
  if (selecting && !selectsNode(selecting, labels)) return false;
  if (tolerating && barringTaint(tolerating, taints)) return false;
  return keys.every((key) => nodeLabelOf(labels, key) !== undefined);
}

function divideOffers(offerIndex: OfferIndex, key: string, scope: Scope): Map<string | undefined, OfferSet> {
  let seen = offerIndex.meeting([key, ...scope.keys].map((name) => ({ key: name, operator: 'Exists' })));
  if (scope.selecting) seen = seen.and(offerIndex.selectedBy(scope.selecting));
  if (scope.tolerating) seen = seen.and(offerIndex.toleratedBy(scope.tolerating));
  const parts = new Map([...offerIndex.byLabel(key)].map(([domain, offers]) => [domain, offers.and(seen)]));
  return parts.set(undefined, offerIndex.sets.all.without(seen));
}
