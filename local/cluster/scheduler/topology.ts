import type { Labels, PodAffinityTerm, PodShape, SpreadConstraint } from '../../../shared/domain/model/pod-shape.ts';
import { barringTaint, labelOf, matchesSelector, selectsNode } from '../../../shared/domain/model/rules.ts';
import { addCount, entryOf } from '../objects.ts';
import type { NodeState, Resident } from './node-state.ts';

/** The values that one topology key takes on the nodes that count. */
class Domains {
  readonly ofNode = new Map<NodeState, string>();
  readonly sizes = new Map<string, number>();

  constructor(
    private readonly key: string,
    private readonly counts: (node: NodeState) => boolean,
  ) {}

  update(node: NodeState): void {
    const before = this.ofNode.get(node);
    if (before !== undefined) addCount(this.sizes, before, -1);
    this.ofNode.delete(node);
    const domain = node.exists && this.counts(node) ? labelOf(node.labels, this.key) : undefined;
    if (domain === undefined) return;
    this.ofNode.set(node, domain);
    addCount(this.sizes, domain, 1);
  }
}

/** How many matching pods each domain holds. */
class Counter {
  readonly perDomain = new Map<string, number>();
  /** How many domains hold each count, so that the minimum needs no walk over thousands of hostnames. */
  private readonly histogram = new Map<number, number>();

  constructor(
    readonly domains: Domains,
    readonly matches: (shape: PodShape) => boolean,
    private readonly countsTerminating: boolean,
  ) {}

  add(node: NodeState, { isTerminating }: Resident, change: number): void {
    const domain = this.domains.ofNode.get(node);
    if (domain === undefined || (isTerminating && !this.countsTerminating)) return;
    const count = addCount(this.perDomain, domain, change);
    if (count !== change) addCount(this.histogram, count - change, -1);
    if (count !== 0) addCount(this.histogram, count, 1);
  }

  /** Undefined when the node is in no domain. */
  at(node: NodeState): number | undefined {
    const domain = this.domains.ofNode.get(node);
    return domain === undefined ? undefined : (this.perDomain.get(domain) ?? 0);
  }

  /** Nominated pods count on their own node only, as in kube-scheduler. */
  nominatedAt(node: NodeState, shape: PodShape, isNominee: boolean): number {
    return node.nominated.size === 0 ? 0 : node.held(shape, isNominee, (other) => Number(this.matches(other)));
  }

  minimum(minDomains = 1): number {
    const { size } = this.domains.sizes;
    return size < minDomains || this.perDomain.size < size ? 0 : Math.min(...this.histogram.keys());
  }
}

type Filter = (node: NodeState, isNominee: boolean) => boolean;
/** Higher is better. */
export type Score = (node: NodeState) => number;

export interface TopologyRules {
  filters: Filter[];
  spread: Score[];
  affinity: Score[];
}

/** Spread, affinity and anti-affinity, from counts that are kept as pods come and go. */
export class Topology {
  private readonly domains = new Map<string, Domains>();
  private readonly counters = new Map<string, Counter>();
  private readonly shapes = new Map<PodShape, { counters: Counter[]; nodes: Map<NodeState, number> }>();
  /** The required anti-affinity terms of all pods, which also repel a newcomer. */
  private readonly repellers = new Map<string, { term: PodAffinityTerm; counter: Counter }>();
  private readonly rules = new Map<PodShape, TopologyRules>();

  constructor(
    private readonly nodes: ReadonlyMap<string, NodeState>,
    private readonly namespaceLabels: (name: string) => Labels,
  ) {}

  count(node: NodeState, resident: Resident, change: number): void {
    const { counters, nodes } = this.register(resident.shape);
    addCount(nodes, node, change);
    for (const counter of counters) counter.add(node, resident, change);
  }

  /** `change` alters the node's labels, taints or existence. */
  changeNode(node: NodeState, change: () => void): void {
    for (const resident of node.residents.values()) this.count(node, resident, -1);
    change();
    for (const domains of this.domains.values()) domains.update(node);
    for (const resident of node.residents.values()) this.count(node, resident, 1);
  }

  rulesOf(shape: PodShape): TopologyRules {
    this.register(shape);
    return entryOf(this.rules, shape, () => {
      const rules: TopologyRules = { filters: [], spread: [], affinity: [] };
      for (const constraint of shape.spread ?? []) this.addSpread(rules, shape, constraint);
      this.addAffinity(rules, shape);
      for (const { term, counter } of this.repellers.values()) {
        if (this.selects(term, shape)) rules.filters.push(repelling(counter, shape));
      }
      return rules;
    });
  }

  private register(shape: PodShape): { counters: Counter[]; nodes: Map<NodeState, number> } {
    const known = this.shapes.get(shape);
    if (known) return known;
    const entry = { counters: [...this.counters.values()].filter(({ matches }) => matches(shape)), nodes: new Map() };
    this.shapes.set(shape, entry);
    for (const term of shape.antiAffinity ?? []) {
      const key = JSON.stringify(term);
      if (term.weight !== undefined || this.repellers.has(key)) continue;
      const holds = (other: PodShape): boolean =>
        other.antiAffinity?.some((own) => JSON.stringify(own) === key) ?? false;
      const counter = this.counter(`holders ${key}`, this.domainsOf(term.topologyKey), holds);
      this.repellers.set(key, { term, counter });
      for (const other of this.rules.keys()) if (this.selects(term, other)) this.rules.delete(other);
    }
    return entry;
  }

  private addSpread(rules: TopologyRules, shape: PodShape, constraint: SpreadConstraint): void {
    const { topologyKey, selector, maxSkew, minDomains } = constraint;
    const bySelector = constraint.nodeAffinityPolicy === 'Honor';
    const byTaints = constraint.nodeTaintsPolicy === 'Honor';
    const scope = JSON.stringify([
      bySelector && [shape.nodeSelector, shape.nodeTerms],
      byTaints && [shape.tolerations],
    ]);
    const counts = ({ labels, taints }: NodeState): boolean =>
      (!bySelector || selectsNode(shape, labels)) && !(byTaints && barringTaint(shape, taints));
    const matches = (other: PodShape): boolean =>
      other.namespace === shape.namespace && matchesSelector(selector, other.labels);
    const key = JSON.stringify(['spread', topologyKey, scope, shape.namespace, selector]);
    const counter = this.counter(key, this.domainsOf(topologyKey, scope, counts), matches, false);
    if (constraint.whenUnsatisfiable === 'ScheduleAnyway') {
      rules.spread.push((node) => -(counter.at(node) ?? 0));
      return;
    }
    const own = Number(matches(shape));
    rules.filters.push((node, isNominee) => {
      const count = counter.at(node);
      if (count === undefined) return false;
      return count + counter.nominatedAt(node, shape, isNominee) + own - counter.minimum(minDomains) <= maxSkew;
    });
  }

  private addAffinity(rules: TopologyRules, shape: PodShape): void {
    for (const term of shape.affinity ?? []) {
      const { weight } = term;
      const counter = this.termCounter(term);
      // The first pod of a group that attracts itself may open any domain.
      const isSelfMatch = counter.matches(shape);
      const needed = (): number => (isSelfMatch && counter.perDomain.size === 0 ? 0 : 1);
      if (weight === undefined) rules.filters.push((node) => (counter.at(node) ?? -1) >= needed());
      else rules.affinity.push((node) => weight * (counter.at(node) ?? 0));
    }
    for (const term of shape.antiAffinity ?? []) {
      const { weight } = term;
      const counter = this.termCounter(term);
      if (weight === undefined) rules.filters.push(repelling(counter, shape));
      else rules.affinity.push((node) => -weight * (counter.at(node) ?? 0));
    }
  }

  private selects(
    { namespaces, namespaceSelector, selector }: PodAffinityTerm,
    { namespace, labels }: PodShape,
  ): boolean {
    if (!matchesSelector(selector, labels)) return false;
    return namespaces.includes(namespace) || matchesSelector(namespaceSelector, this.namespaceLabels(namespace));
  }

  private termCounter(term: PodAffinityTerm): Counter {
    return this.counter(JSON.stringify(term), this.domainsOf(term.topologyKey), (other) => this.selects(term, other));
  }

  private domainsOf(key: string, scope = '', counts = (_node: NodeState): boolean => true): Domains {
    return entryOf(this.domains, `${key} ${scope}`, () => {
      const domains = new Domains(key, counts);
      for (const node of this.nodes.values()) domains.update(node);
      return domains;
    });
  }

  private counter(key: string, domains: Domains, matches: Counter['matches'], countsTerminating = true): Counter {
    return entryOf(this.counters, key, () => {
      const counter = new Counter(domains, matches, countsTerminating);
      for (const [shape, { counters, nodes }] of this.shapes) {
        if (!matches(shape)) continue;
        counters.push(counter);
        for (const node of nodes.keys()) {
          for (const resident of node.residents.values()) if (resident.shape === shape) counter.add(node, resident, 1);
        }
      }
      return counter;
    });
  }
}

function repelling(counter: Counter, shape: PodShape): Filter {
  return (node, isNominee) => {
    const count = counter.at(node);
    return count === undefined || count + counter.nominatedAt(node, shape, isNominee) === 0;
  };
}
