// A plan sees the end of a move, when the old pods have gone. The scheduler places successors while those still count,
// so a spread or an affinity across zones may confine them to fewer nodes than the end would allow.
import { Label } from '../../api/labels.ts';
import { requiredSpread, requiredTerms, termSelects } from '../binding/pod-rules.ts';
import { successorsOf } from '../demand/existing-nodes.ts';
import type { ClusterView } from '../model/cluster-view.ts';
import type { PodShape, Requirement, Selector, SpreadConstraint } from '../model/pod-shape.ts';
import { addAmounts, type ShapeCounts } from '../model/resources.ts';
import { matchesSelector, nodeLabelOf, nodeMeetsAll, selectsNode } from '../model/rules.ts';
import type { ExistingNode, Plan } from '../planner/types.ts';
import { canSurge, selfAffinityKeys, tieOf } from './overlap.ts';
import { budgetsOver, podCountOf } from './pod-blocks.ts';

type Place = Pick<ExistingNode, 'name' | 'labels' | 'pods'>;

/** The nodes with their old pods, and by name the pods that leave them. */
export interface Overlap {
  nodes: readonly Place[];
  leaving: ReadonlyMap<string, ShapeCounts>;
  view: ClusterView;
}

export interface Confinement {
  /** Of the successors. */
  shape: PodShape;
  rule: 'topology spread' | 'pod affinity';
  /** This many of them must go to nodes that meet `to`. */
  pods: number;
  to: Selector;
  /** The others may go anywhere. */
  free: number;
}

/** With a rule across zones, only a pod that its workload cannot spare gets its successor first. */
function surgesFirst(shape: PodShape, view: ClusterView): boolean {
  const isAtItsBudget = budgetsOver(shape, view).some(({ disruptionsAllowed }) => disruptionsAllowed <= 0);
  return canSurge(shape, view) && (podCountOf(shape.workload, view).ready <= 1 || isAtItsBudget);
}

function countOf(pods: ShapeCounts | undefined, { shapes }: ClusterView, counts: (shape: PodShape) => boolean): number {
  return Object.entries(pods ?? {}).reduce(
    (sum, [id, count]) => sum + (shapes[id] && counts(shapes[id]) ? count : 0),
    0,
  );
}

/** When all the pods that it must join are leaving, it stays in their domains. Only a lone pod that stops first is free. */
function affinityTerms(shape: PodShape, { nodes, leaving, view }: Overlap): Requirement[] {
  const keys = selfAffinityKeys(shape, view);
  if (keys.length === 0 || tieOf(shape, view)) return [];
  const terms = requiredTerms(shape.affinity);
  const attracts = (other: PodShape): boolean => terms.every((term) => termSelects(term, other, view.namespaces));
  const hosts = nodes.filter(({ pods }) => countOf(pods, view, attracts) > 0);
  const count = hosts.reduce((sum, { pods }) => sum + countOf(pods, view, attracts), 0);
  if (hosts.some(({ name }) => !leaving.has(name)) || count < (surgesFirst(shape, view) ? 1 : 2)) return [];
  return keys.map((key) => ({
    key,
    operator: 'In',
    values: [...new Set(hosts.flatMap(({ labels }) => nodeLabelOf(labels, key) ?? []))],
  }));
}

/** The domains that old pods keep a successor out of, and how many, up to `most`, must go before one is let in. */
function crowdedBy(
  { topologyKey: key, selector, maxSkew, minDomains = 1, nodeAffinityPolicy, nodeTaintsPolicy }: SpreadConstraint,
  shape: PodShape,
  most: number,
  { nodes, leaving, view }: Overlap,
): { term: Requirement; excess: number }[] {
  const counts = (other: PodShape): boolean =>
    other.namespace === shape.namespace && matchesSelector(selector, other.labels);
  // A released pod has lost its hash, and its node has a taint.
  const missesOldPod = nodeTaintsPolicy === 'Honor' || selector?.some((each) => each.key === Label.podTemplateHash);
  if (key === Label.hostname || !selector?.length || !counts(shape) || missesOldPod) return [];
  const [totals, vacated] = [new Map<string, number>(), new Set<string>()];
  for (const { name, labels, pods } of nodes) {
    const domain = nodeLabelOf(labels, key);
    if (domain === undefined || (nodeAffinityPolicy === 'Honor' && !selectsNode(shape, labels))) continue;
    totals.set(domain, (totals.get(domain) ?? 0) + countOf(pods, view, counts));
    if (countOf(leaving.get(name), view, counts) > 0) vacated.add(domain);
  }
  const totalIn = (domain: string): number => totals.get(domain) ?? 0;
  const isCrowded = (domain: string): boolean =>
    totalIn(domain) + 1 - (totals.size < minDomains ? 0 : Math.min(...totals.values())) > maxSkew;
  const crowded = [...vacated].filter(isCrowded);
  // Each pod that moves out also fills the emptiest domain.
  let excess = 0;
  for (let from = crowded[0]; from !== undefined && excess < most; from = crowded.find(isCrowded), excess++) {
    const [emptiest = from] = [...totals.keys()].sort((first, second) => totalIn(first) - totalIn(second));
    totals.set(from, totalIn(from) - 1).set(emptiest, totalIn(emptiest) + 1);
  }
  return excess > 0 ? [{ term: { key, operator: 'NotIn', values: crowded }, excess }] : [];
}

/** At most one for each shape. */
export function confinementsOf(overlap: Overlap): Confinement[] {
  const { leaving, view } = overlap;
  const old = [...leaving.values()].reduce<ShapeCounts>((sum, pods) => addAmounts(sum, pods), {});
  return Object.entries(successorsOf(old, view.shapes)).flatMap(([id, count]): Confinement[] => {
    const shape = view.shapes[id];
    if (!shape || shape.placeholder) return [];
    const joined = affinityTerms(shape, overlap);
    if (joined.length > 0) return [{ shape, rule: 'pod affinity', pods: count, to: joined, free: 0 }];
    const spread = requiredSpread(shape);
    if (spread.length === 0 || !surgesFirst(shape, view)) return [];
    const crowded = spread.flatMap((constraint) => crowdedBy(constraint, shape, count, overlap));
    const [pods, to] = [Math.max(0, ...crowded.map(({ excess }) => excess)), crowded.map(({ term }) => term)];
    return pods > 0 ? [{ shape, rule: 'topology spread', pods, to, free: count - pods }] : [];
  });
}

/** Those that the placements break, so that a successor would wait for as long as the old pods run. */
export function brokenBy(placements: Plan['placements'], overlap: Overlap): Confinement[] {
  return confinementsOf(overlap).filter(({ shape, to, free }) => {
    const outside = overlap.nodes.filter(({ labels }) => !nodeMeetsAll(to, labels));
    return outside.reduce((sum, { name }) => sum + (placements[name]?.[shape.id] ?? 0), 0) > free;
  });
}

export function describeConfinement({ rule, to }: Confinement): string {
  const places = to.map(({ key, operator, values = [] }) => `${operator === 'In' ? 'in' : 'outside'} ${key} ${values}`);
  return `while an old pod runs, its ${rule} allows a new one only ${places.join(' and ')}, where none can be placed`;
}
