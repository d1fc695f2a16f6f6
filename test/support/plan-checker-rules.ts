// kube-scheduler's filters, written plainly and apart from the planner, so that the two cannot share a mistake.
import type { Taint } from '../../shared/api/core/meta.ts';
import type { Labels, PodAffinityTerm, PodShape, Requirement } from '../../shared/domain/model/pod-shape.ts';

export const ZONE = 'topology.kubernetes.io/zone';
export const HOSTNAME = 'kubernetes.io/hostname';

export interface CheckedNode {
  name: string;
  labels: Labels;
  taints: Taint[];
  allocatable: Record<string, number>;
  diskLimit: number;
  /** One entry for each pod. */
  running: PodShape[];
  planned: PodShape[];
}

const OLD_KEYS = new Map([
  ['failure-domain.beta.kubernetes.io/zone', ZONE],
  ['failure-domain.beta.kubernetes.io/region', 'topology.kubernetes.io/region'],
  ['beta.kubernetes.io/arch', 'kubernetes.io/arch'],
  ['beta.kubernetes.io/os', 'kubernetes.io/os'],
  ['beta.kubernetes.io/instance-type', 'node.kubernetes.io/instance-type'],
]);

export function read(labels: Labels, key: string) {
  const name = Object.hasOwn(labels, key) ? key : OLD_KEYS.get(key);
  return name !== undefined && Object.hasOwn(labels, name) ? labels[name] : undefined;
}

export function holds({ key, operator, values = [] }: Requirement, labels: Labels) {
  const value = read(labels, key);
  const zoneless = key.endsWith('/zone') && (value === '' || value === '0');
  const listed = zoneless ? values.includes('') || values.includes('0') : values.includes(value as string);
  const [number, bound] = [/^-?\d+$/.test(value ?? '') ? Number(value) : Number.NaN, Number(values[0])];
  return {
    In: listed,
    NotIn: !listed,
    Exists: value !== undefined,
    DoesNotExist: value === undefined,
    Gt: number > bound,
    Lt: number < bound,
    Gte: number >= bound,
    Lte: number <= bound,
  }[operator];
}

const all = (rules: Requirement[] | undefined, labels: Labels) => rules?.every((rule) => holds(rule, labels)) ?? false;
const anyTerm = (terms: Requirement[][], labels: Labels) => terms.some((term) => term.length > 0 && all(term, labels));

function selects(pod: PodShape, { labels }: Pick<CheckedNode, 'labels'>) {
  const selector = Object.entries(pod.nodeSelector ?? {});
  return (
    selector.every(([key, value]) => holds({ key, operator: 'In', values: [value] }, labels)) &&
    (!pod.nodeTerms || anyTerm(pod.nodeTerms, labels))
  );
}

function standsTaints(pod: PodShape, { taints }: Pick<CheckedNode, 'taints'>) {
  const tolerated = (taint: Taint) =>
    pod.tolerations?.some(
      ({ key = taint.key, effect = taint.effect, operator, value = '' }) =>
        key === taint.key && effect === taint.effect && (operator === 'Exists' || value === (taint.value ?? '')),
    );
  return taints.every((taint) => taint.effect === 'PreferNoSchedule' || tolerated(taint));
}

export function mayRunOn(pod: PodShape, node: Pick<CheckedNode, 'labels' | 'taints'>) {
  return (
    selects(pod, node) &&
    standsTaints(pod, node) &&
    (!pod.gpus || pod.gpus.sizes.includes(node.labels['node.kubernetes.io/instance-type'])) &&
    (pod.volumeTerms ?? []).every((terms) => anyTerm(terms, node.labels))
  );
}

/** What is wrong with a node's planned pods, whatever the order in which they arrive. */
export function faultsOfNode(node: CheckedNode) {
  const faults = new Set<string>();
  const pods = [...node.planned, ...node.running];
  const total = (amount: (pod: PodShape) => number) => pods.reduce((sum, pod) => sum + amount(pod), 0);
  const sharedDisks = new Set(
    pods.flatMap(({ sharedClaims = [] }) => sharedClaims.filter(({ disk }) => disk).map(({ name }) => name)),
  );
  const wildcard = (ip: string) => ['', '0.0.0.0', '::'].includes(ip);
  node.planned.forEach((pod, at) => {
    if (pod.blocked) faults.add(`${pod.id} is blocked`);
    if (!mayRunOn(pod, node)) faults.add(`${pod.id} may not run on it`);
    for (const [name, amount] of Object.entries(pod.requests)) {
      if (amount > 0 && total(({ requests }) => requests[name] ?? 0) > (node.allocatable[name] ?? 0))
        faults.add(`too little ${name}`);
    }
    const hasDisk = pod.disks || pod.sharedClaims?.some(({ disk }) => disk);
    if (hasDisk && total(({ disks = 0 }) => disks) + sharedDisks.size > node.diskLimit) faults.add('too many disks');
    for (const { ip, port, protocol } of pod.hostPorts ?? []) {
      const others = pods.filter((_, index) => index !== at).flatMap(({ hostPorts = [] }) => hostPorts);
      const same = others.filter((other) => other.port === port && other.protocol === protocol);
      if (same.some((other) => other.ip === ip || wildcard(ip) || wildcard(other.ip)))
        faults.add(`port ${port} clashes`);
    }
  });
  return [...faults].map((fault) => `${node.name}: ${fault}`);
}

/** A good plan is bound with hardly any. Past this many, the search fails the plan instead of running for hours. */
const MAX_DEAD_ENDS = 5000;

type Bound = { pod: PodShape; node: CheckedNode }[];

function passesSpread(pod: PodShape, node: CheckedNode, nodes: CheckedNode[], bound: Bound) {
  const constraints = (pod.spread ?? []).filter(({ whenUnsatisfiable }) => whenUnsatisfiable === 'DoNotSchedule');
  const hasKeys = ({ labels }: CheckedNode) =>
    constraints.every(({ topologyKey }) => read(labels, topologyKey) !== undefined);
  if (!hasKeys(node)) return false;
  return constraints.every(
    ({ topologyKey, selector, maxSkew, minDomains = 1, nodeAffinityPolicy, nodeTaintsPolicy }) => {
      const seen = nodes.filter(
        (other) =>
          hasKeys(other) &&
          (nodeAffinityPolicy === 'Ignore' || selects(pod, other)) &&
          (nodeTaintsPolicy === 'Ignore' || standsTaints(pod, other)),
      );
      const counts = new Map(seen.map(({ labels }) => [read(labels, topologyKey), 0]));
      for (const other of bound) {
        if (!seen.includes(other.node) || other.pod.namespace !== pod.namespace || !all(selector, other.pod.labels))
          continue;
        const domain = read(other.node.labels, topologyKey);
        counts.set(domain, (counts.get(domain) ?? 0) + 1);
      }
      const least = counts.size < minDomains ? 0 : Math.min(...counts.values());
      return (counts.get(read(node.labels, topologyKey)) ?? 0) + Number(all(selector, pod.labels)) - least <= maxSkew;
    },
  );
}

function passesAffinity(pod: PodShape, node: CheckedNode, bound: Bound, namespaces: Record<string, Labels>) {
  const required = (terms: PodAffinityTerm[] = []) => terms.filter(({ weight }) => weight === undefined);
  const matches = (term: PodAffinityTerm, { namespace, labels }: PodShape) =>
    all(term.selector, labels) &&
    (term.namespaces.includes(namespace) || all(term.namespaceSelector, namespaces[namespace] ?? {}));
  const near = ({ topologyKey }: PodAffinityTerm, other: CheckedNode) =>
    read(node.labels, topologyKey) !== undefined && read(node.labels, topologyKey) === read(other.labels, topologyKey);
  for (const other of bound) {
    if (required(pod.antiAffinity).some((term) => matches(term, other.pod) && near(term, other.node))) return false;
    if (required(other.pod.antiAffinity).some((term) => matches(term, pod) && near(term, other.node))) return false;
  }
  const terms = required(pod.affinity);
  const hasKey =
    ({ labels }: CheckedNode) =>
    (term: PodAffinityTerm) =>
      read(labels, term.topologyKey) !== undefined;
  if (!terms.every(hasKey(node))) return false;
  const friends = bound.filter(
    (other) => terms.every((term) => matches(term, other.pod)) && terms.some(hasKey(other.node)),
  );
  if (friends.length === 0) return terms.every((term) => matches(term, pod));
  return terms.every((term) => friends.some((friend) => near(term, friend.node)));
}

function passesClaims(pod: PodShape, node: CheckedNode, bound: Bound) {
  return (pod.sharedClaims ?? []).every(({ name, within }) => {
    const users = bound.filter((other) => other.pod.sharedClaims?.some((claim) => claim.name === name));
    if (users.length === 0 || within === 'cluster') return true;
    if (within === 'zone') return users.some((other) => other.node.labels[ZONE] === node.labels[ZONE]);
    return within === 'node' && users.some((other) => other.node === node);
  });
}

/** An order in which, with every node there, the scheduler would bind all the planned pods to their nodes. */
export function bindingOrder(nodes: CheckedNode[], namespaces: Record<string, Labels>): Bound | undefined {
  const bound: Bound = nodes.flatMap((node) => node.running.map((pod) => ({ pod, node })));
  const everyPod = nodes.flatMap(({ running, planned }) => [...running, ...planned]);
  if (!everyPod.some((pod) => pod.spread ?? pod.affinity ?? pod.antiAffinity ?? pod.sharedClaims)) {
    return nodes.flatMap((node) => node.planned.map((pod) => ({ pod, node })));
  }
  const running = bound.length;
  const waiting = nodes.flatMap((node) =>
    [...new Set(node.planned)].map((pod) => ({
      pod,
      node,
      left: node.planned.filter((other) => other === pod).length,
    })),
  );
  const deadEnds = new Set<string>();
  const search = (): boolean => {
    const state = waiting.map(({ left }) => left).join();
    if (waiting.every(({ left }) => left === 0)) return true;
    if (deadEnds.has(state) || deadEnds.size > MAX_DEAD_ENDS) return false;
    for (const next of waiting) {
      const { pod, node } = next;
      if (next.left === 0 || !passesSpread(pod, node, nodes, bound) || !passesAffinity(pod, node, bound, namespaces))
        continue;
      if (!passesClaims(pod, node, bound)) continue;
      next.left--;
      bound.push(next);
      if (search()) return true;
      bound.pop();
      next.left++;
    }
    deadEnds.add(state);
    return false;
  };
  return search() ? bound.slice(running) : undefined;
}
