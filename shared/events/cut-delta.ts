import { isDeepStrictEqual } from 'node:util';
import { qualifiedName } from '../api/core/fields.ts';
import type { EveryField } from '../base/fields.ts';
import type { ClusterView, NodeView } from '../domain/model/cluster-view.ts';
import type { PodShape } from '../domain/model/pod-shape.ts';
import { withoutAbsent } from '../domain/view/selectors.ts';
import { type Changes, CUT_FORMAT_VERSION, type CutPayload, wholeFieldsSchema } from './cut-payload.ts';

export const EMPTY_VIEW: Required<ClusterView> = {
  takenAt: 0,
  shapes: {},
  pending: {},
  untried: {},
  gangs: [],
  buffers: [],
  nodes: [],
  daemonSets: [],
  pools: [],
  overlays: [],
  commitments: [],
  nodeClaims: [],
  mirroredClaims: [],
  disruptionBudgets: [],
  services: [],
  namespaces: {},
  rollouts: [],
  withoutSurge: [],
  skipped: [],
};

const WHOLE_FIELDS = wholeFieldsSchema.keyof().options;

type KeyOf<T> = (item: T) => string;
const byName = ({ name }: { name: string }): string => name;
const byId = ({ id }: { id: string }): string => id;

function index<T>(items: readonly T[], keyOf: KeyOf<T>): Map<string, T> {
  return new Map(items.map((item) => [keyOf(item), item]));
}

function diff<T>(
  base: readonly T[],
  next: readonly T[],
  keyOf: KeyOf<T>,
  same = isDeepStrictEqual,
): Changes<T> | undefined {
  const unseen = index(base, keyOf);
  const set = next.filter((item) => {
    const old = unseen.get(keyOf(item));
    unseen.delete(keyOf(item));
    return old === undefined || (old !== item && !same(old, item));
  });
  return set.length + unseen.size > 0 ? { set, removed: [...unseen.keys()] } : undefined;
}

function patch<T>(base: T[], changes: Changes<T> | undefined, keyOf: KeyOf<T>): T[] {
  if (!changes) return base;
  const items = index(base, keyOf);
  for (const key of changes.removed) items.delete(key);
  for (const item of changes.set) items.set(keyOf(item), item);
  return [...items.keys()].sort().map((key) => items.get(key) as T);
}

type Usage = NonNullable<CutPayload['usage']>[number];

function usageOf(node: NodeView): EveryField<Usage> {
  const { name, pods, unreadyPods, terminatingPods, lastPodEventAt, idleSince, protectedBy } = node;
  return { name, pods, unreadyPods, terminatingPods, lastPodEventAt, idleSince, protectedBy };
}

function factsOf({
  pods,
  unreadyPods,
  terminatingPods,
  lastPodEventAt,
  idleSince,
  protectedBy,
  ...facts
}: NodeView): Omit<NodeView, 'pods' | 'lastPodEventAt'> {
  return facts;
}

function diffNodes(base: NodeView[], next: NodeView[]): Pick<CutPayload, 'nodes' | 'usage'> {
  const usage: Usage[] = [];
  const nodes = diff(base, next, byName, (old, node) => {
    const [before, after] = [old as NodeView, node as NodeView];
    if (!isDeepStrictEqual(factsOf(before), factsOf(after))) return false;
    if (!isDeepStrictEqual(usageOf(before), usageOf(after))) usage.push(usageOf(after));
    return true;
  });
  return { nodes, usage: usage.length > 0 ? usage : undefined };
}

export function diffViews(base: ClusterView, view: ClusterView): CutPayload {
  const whole = (of: ClusterView, field: keyof ClusterView): unknown => of[field] ?? EMPTY_VIEW[field];
  const changed = WHOLE_FIELDS.filter((field) => !isDeepStrictEqual(whole(base, field), whole(view, field)));
  return withoutAbsent({
    formatVersion: CUT_FORMAT_VERSION,
    takenAt: view.takenAt,
    // An id is a hash of the whole shape, but one that is past its allowance keeps its id.
    shapes: diff(
      Object.values(base.shapes),
      Object.values(view.shapes),
      byId,
      (old, shape) => (old as PodShape).blocked === (shape as PodShape).blocked,
    ),
    ...diffNodes(base.nodes, view.nodes),
    mirroredClaims: diff(base.mirroredClaims ?? [], view.mirroredClaims ?? [], byName),
    disruptionBudgets: diff(base.disruptionBudgets, view.disruptionBudgets, qualifiedName),
    ...Object.fromEntries(changed.map((field) => [field, whole(view, field)])),
  });
}

export function holdsChanges({ formatVersion, takenAt, ...changes }: CutPayload): boolean {
  return Object.keys(changes).length > 0;
}

/** Whatever the payload does not mention is the base's own object. */
export function applyPayload(base: ClusterView, payload: CutPayload): ClusterView {
  const { formatVersion, shapes, nodes, usage, mirroredClaims, disruptionBudgets, ...whole } = payload;
  const usages = index(usage ?? [], byName);
  const withUsage = (node: NodeView): NodeView => {
    const current = usages.get(node.name);
    return current ? { ...factsOf(node), ...current } : node;
  };
  return {
    ...base,
    ...whole,
    shapes: shapes ? Object.fromEntries(index(patch(Object.values(base.shapes), shapes, byId), byId)) : base.shapes,
    nodes: patch(usage ? base.nodes.map(withUsage) : base.nodes, nodes, byName),
    mirroredClaims: patch(base.mirroredClaims ?? [], mirroredClaims, byName),
    disruptionBudgets: patch(base.disruptionBudgets, disruptionBudgets, qualifiedName),
  };
}
