import { Label } from '../../../api/labels.ts';
import { remembered } from '../../../base/memo.ts';
import { CLAIMED_GPU, PLUGIN_GPU } from '../../model/gpus.ts';
import type { HostPort, PodAffinityTerm, PodShape, SharedClaim, SpreadConstraint } from '../../model/pod-shape.ts';
import { matchesSelector, portsClash } from '../../model/rules.ts';
import type { OfferIndex } from '../offers/offer-index.ts';
import type { PlanInput } from '../types.ts';
import { CLUSTER, DomainMap, identityOf, type Scope } from './domain-map.ts';
import { type Clue, clues, ShapeLookup } from './shape-lookup.ts';

/** Up to this many ports or anti-affinity terms get a group each, which other shapes can share. More become one. */
const SEPARATE_GROUPS = 8;

/** The pods that one rule counts, by domain. Host ports and shared volume claims are affinities too. */
export interface TopologyGroup {
  id: number;
  kind: 'spread' | 'affinity' | 'anti-affinity';
  /** For people, such as `topology spread over topology.kubernetes.io/zone`. */
  title: string;
  key: string;
  /** Counts by hostname are kept on each node, in its `HostnameCounts`. */
  isPerNode: boolean;
  /** False while pods only prefer it. */
  isRequired: boolean;
  /** Present when it counts the pods that mount this claim. */
  claim?: SharedClaim;
  domainMap: DomainMap;
  /** The shapes that it counts, running or pending. */
  members: ReadonlySet<PodShape>;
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
  /** Hostname spread: a count that every node which it sees has reached. */
  floor: number;
  /** By hostname: a pod that has the rule keeps others that it counts off its node, whichever comes first. */
  guardsNodes: boolean;
  /** Spread: domains that appeared only after pods were placed as if they were not there. */
  lateDomains?: string[];
}

export interface Rule {
  group: TopologyGroup;
  required: boolean;
}

export interface PodRules {
  spread: SpreadConstraint[];
  affinity: PodAffinityTerm[];
  antiAffinity: PodAffinityTerm[];
}

interface GroupSpec extends Pick<TopologyGroup, 'kind' | 'title' | 'key' | 'claim'> {
  selects(shape: PodShape): boolean;
  clues: Clue[];
  scope?: Scope;
  maxSkew?: number;
  minDomains?: number;
}

function required(terms: readonly PodAffinityTerm[] = []): PodAffinityTerm[] {
  return terms.filter(({ weight }) => weight === undefined);
}

function keysOf(terms: readonly PodAffinityTerm[]): string[] {
  return [...new Set(terms.map(({ topologyKey }) => topologyKey))];
}

function cluesOf({ selector, namespaces, namespaceSelector }: PodAffinityTerm): Clue[] {
  return [...clues.selector(selector), ...(namespaceSelector ? [] : [clues.namespaces(namespaces)])];
}

/** Turns pods' rules about other pods into groups. Equal rules share one. */
export class Topology {
  readonly #input: PlanInput;
  readonly #offerIndex: OfferIndex;
  readonly #planned: ShapeLookup;
  readonly #everyShape: ShapeLookup;
  readonly #groups = new Map<string, TopologyGroup>();
  readonly #domainMaps = new Map<string, DomainMap>();
  readonly #counting = new Map<PodShape, TopologyGroup[]>();
  readonly #required = new Map<PodShape, Rule[]>();

  constructor(input: PlanInput, offerIndex: OfferIndex, planned: readonly PodShape[], running: Iterable<PodShape>) {
    this.#input = input;
    this.#offerIndex = offerIndex;
    this.#planned = new ShapeLookup(planned);
    this.#everyShape = new ShapeLookup([...new Set([...planned, ...running])]);
  }

  /** Complete once every rule has its group. */
  groupsCounting(shape: PodShape): TopologyGroup[] {
    return remembered(this.#counting, shape, () => []);
  }

  requiredRules(shape: PodShape): Rule[] {
    return remembered(this.#required, shape, () => {
      const spread = (shape.spread ?? []).filter(({ whenUnsatisfiable }) => whenUnsatisfiable === 'DoNotSchedule');
      const affinity = required(shape.affinity);
      const groups = [
        ...this.#portGroups(shape.hostPorts ?? []),
        ...this.#gpuGroups(shape),
        ...spread.map((constraint) => this.#spreadGroup(shape, constraint, spread)),
        // The scheduler counts only pods that match all of the required terms.
        ...keysOf(affinity).map((key) => this.#affinityGroup(key, affinity)),
        ...this.#antiAffinityGroups(required(shape.antiAffinity)),
        ...(shape.sharedClaims ?? []).flatMap((claim) => this.#claimGroups(claim)),
      ];
      for (const group of [...groups, ...this.diskGroups(shape)]) group.isRequired = true;
      return groups.map((group) => ({ group, required: true }));
    });
  }

  preferredRules(shape: PodShape, { spread, affinity, antiAffinity }: PodRules): Rule[] {
    const groups = [
      ...spread.map((constraint) => this.#spreadGroup(shape, constraint, [constraint])),
      ...affinity.map((term) => this.#affinityGroup(term.topologyKey, [term])),
      ...this.#antiAffinityGroups(antiAffinity),
    ];
    return groups.map((group) => ({ group, required: false }));
  }

  /** For each disk that the shape shares, the pods on a node that have it attached. */
  diskGroups({ sharedClaims = [] }: PodShape): TopologyGroup[] {
    return sharedClaims.filter(({ disk }) => disk).map((claim) => this.#claimGroup(claim, 'affinity', Label.hostname));
  }

  /** The required anti-affinity of a pod that is not being planned, where it repels one that is. */
  repellingGroups({ antiAffinity, role }: PodShape): TopologyGroup[] {
    const hasDomains = (key: string): boolean =>
      role === 'daemon' || key === Label.hostname || this.#domainMap(key).existing().size > 0;
    const repelling = required(antiAffinity).filter(
      (term) =>
        this.#planned.candidates(cluesOf(term)).some((other) => this.#termSelects(term, other)) &&
        hasDomains(term.topologyKey),
    );
    const groups = this.#antiAffinityGroups(repelling);
    for (const group of groups) group.isRequired = true;
    return groups;
  }

  /** The topology keys over which one pod repels another. */
  repellingKeys({ antiAffinity }: PodShape, other: PodShape): string[] {
    return antiAffinity ? keysOf(required(antiAffinity).filter((term) => this.#termSelects(term, other))) : [];
  }

  #termSelects({ selector, namespaces, namespaceSelector }: PodAffinityTerm, shape: PodShape): boolean {
    if (!matchesSelector(selector, shape.labels)) return false;
    if (namespaces.includes(shape.namespace)) return true;
    const known = Object.hasOwn(this.#input.namespaces, shape.namespace) ? this.#input.namespaces[shape.namespace] : {};
    return matchesSelector(namespaceSelector, { 'kubernetes.io/metadata.name': shape.namespace, ...known });
  }

  #termGroup(terms: PodAffinityTerm[], spec: Omit<GroupSpec, 'title'>): TopologyGroup {
    const identity = terms.map((term) => [term.selector, term.namespaces, term.namespaceSelector]);
    return this.#group(identity, { ...spec, title: `pod ${spec.kind} over ${spec.key}` });
  }

  #affinityGroup(key: string, terms: PodAffinityTerm[]): TopologyGroup {
    const selects = (shape: PodShape): boolean => terms.every((term) => this.#termSelects(term, shape));
    return this.#termGroup(terms, { kind: 'affinity', key, selects, clues: terms.flatMap(cluesOf) });
  }

  #antiAffinityGroups(terms: PodAffinityTerm[]): TopologyGroup[] {
    const kind = 'anti-affinity';
    if (terms.length <= SEPARATE_GROUPS) {
      return terms.map((term) => {
        const selects = (shape: PodShape): boolean => this.#termSelects(term, shape);
        return this.#termGroup([term], { kind, key: term.topologyKey, selects, clues: cluesOf(term) });
      });
    }
    const selectedBy = (term: PodAffinityTerm): PodShape[] =>
      this.#everyShape.candidates(cluesOf(term)).filter((shape) => this.#termSelects(term, shape));
    return keysOf(terms).map((key) => {
      const ofKey = terms.filter(({ topologyKey }) => topologyKey === key);
      const members = new Set(ofKey.flatMap(selectedBy));
      return this.#termGroup(ofKey, { kind, key, selects: (shape) => members.has(shape), clues: [] });
    });
  }

  #portGroups(all: HostPort[]): TopologyGroup[] {
    const lists = all.length <= SEPARATE_GROUPS ? all.map((port) => [port]) : [all];
    return lists.map((ports) =>
      this.#group(ports, {
        kind: 'anti-affinity',
        key: Label.hostname,
        title: ports.length > 1 ? 'one of its host ports' : `host port ${ports[0]?.port}/${ports[0]?.protocol}`,
        selects: ({ hostPorts }) => portsClash(ports, hostPorts),
        clues: [clues.ports(ports)],
      }),
    );
  }

  /** A size is predicted to offer its GPUs by claim and by the device plugin, and a node runs only one of the two. */
  #gpuGroups({ requests }: PodShape): TopologyGroup[] {
    if (!requests[CLAIMED_GPU] && !requests[PLUGIN_GPU]) return [];
    const other = requests[CLAIMED_GPU] ? PLUGIN_GPU : CLAIMED_GPU;
    const group = this.#group(other, {
      kind: 'anti-affinity',
      key: Label.hostname,
      title: 'the way that it gets its GPUs',
      selects: (shape) => Boolean(shape.requests[other]),
      clues: [],
    });
    return group.members.size > 0 ? [group] : [];
  }

  #claimGroups(claim: SharedClaim): TopologyGroup[] {
    switch (claim.within) {
      case 'pod':
        return [this.#claimGroup(claim, 'anti-affinity', CLUSTER)];
      case 'node':
        return [this.#claimGroup(claim, 'affinity', Label.hostname)];
      case 'zone':
        return [this.#claimGroup(claim, 'affinity', Label.zone)];
      case 'cluster':
        return [];
    }
  }

  #claimGroup(claim: SharedClaim, kind: TopologyGroup['kind'], key: string): TopologyGroup {
    return this.#group(claim.name, {
      kind,
      key,
      claim,
      title: `volume claim ${claim.name}`,
      selects: ({ sharedClaims = [] }) => sharedClaims.some(({ name }) => name === claim.name),
      clues: [clues.claims([claim])],
    });
  }

  #spreadGroup(owner: PodShape, constraint: SpreadConstraint, together: SpreadConstraint[]): TopologyGroup {
    const { topologyKey: key, selector, maxSkew, minDomains, nodeAffinityPolicy, nodeTaintsPolicy } = constraint;
    const scope: Scope = {
      keys: together.map(({ topologyKey }) => topologyKey).filter((other) => other !== Label.hostname),
      selecting: nodeAffinityPolicy === 'Honor' ? owner : undefined,
      tolerating: nodeTaintsPolicy === 'Honor' ? owner : undefined,
    };
    return this.#group([owner.namespace, selector, maxSkew, minDomains, identityOf(scope)], {
      kind: 'spread',
      key,
      title: `topology spread over ${key}`,
      // The scheduler counts no pod for an empty selector.
      selects: (shape) =>
        shape.namespace === owner.namespace && selector?.length !== 0 && matchesSelector(selector, shape.labels),
      clues: [...clues.selector(selector), clues.namespaces([owner.namespace])],
      scope,
      maxSkew,
      minDomains,
    });
  }

  #group(identity: unknown, spec: GroupSpec): TopologyGroup {
    const { kind, key, title, claim, maxSkew = 0, minDomains = 1 } = spec;
    return remembered(this.#groups, JSON.stringify([kind, key, identity]), () => {
      const group: TopologyGroup = {
        id: this.#groups.size,
        kind,
        key,
        title,
        claim,
        isPerNode: key === Label.hostname,
        isRequired: false,
        domainMap: this.#domainMap(key, spec.scope),
        members: new Set(this.#everyShape.candidates(spec.clues).filter(spec.selects)),
        counts: new Map(),
        total: 0,
        guarded: new Set(),
        maxSkew,
        minDomains,
        domains: new Set(),
        peak: 0,
        floor: 0,
        guardsNodes: true,
        lateDomains: undefined,
      };
      for (const shape of group.members) this.groupsCounting(shape).push(group);
      return group;
    });
  }

  #domainMap(key: string, scope: Scope = { keys: [] }): DomainMap {
    const name = JSON.stringify([key, identityOf(scope)]);
    return remembered(this.#domainMaps, name, () => new DomainMap(key, scope, this.#input.nodes, this.#offerIndex));
  }
}
