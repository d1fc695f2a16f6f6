// Makes a plan hold: waiting pods are bound to the node that they were planned for, while its gate keeps the scheduler
// away. docs/binding.md lists the guards.

import type { Node } from '../../api/core/node.ts';
import { type Pod, podSchema } from '../../api/core/pod.ts';
import { Kinds } from '../../api/kinds.ts';
import { toResources } from '../../api/quantity.ts';
import { inParallel } from '../../base/parallel.ts';
import { MINUTE, SECOND } from '../../base/time.ts';
import { NodeRoom } from '../../domain/binding/node-room.ts';
import { isFollowed, requiredTerms } from '../../domain/binding/pod-rules.ts';
import { contendersFor, outranks, passesGate, queueOf, type Want, wantsOf } from '../../domain/binding/queue.ts';
import { vmNameOf } from '../../domain/claims/names.ts';
import type { ClusterView } from '../../domain/model/cluster-view.ts';
import { CLAIMED_GPU } from '../../domain/model/gpus.ts';
import type { PodShape } from '../../domain/model/pod-shape.ts';
import { addAmounts, amountsBeyond, type Resources, type ShapeCounts } from '../../domain/model/resources.ts';
import { standingOf } from '../../domain/view/pod-state.ts';
import { liveShapeOf, schedulingKey } from '../../domain/view/shape-of.ts';
import { listAll } from '../../ports/kubernetes.ts';
import type { Services } from '../../services/services.ts';
import { pointerTo, readLivePod } from '../evict.ts';
import { closedSince, taintsBesideGate } from '../gate.ts';
import { readNode } from '../remove-node.ts';
import { assumedPods } from './assumed-pods.ts';
import { missingDaemons } from './daemon-pods.ts';
import { trafficTo } from './draw-pods.ts';
import { type Seat, Seating } from './fill-seats.ts';
import type { BindingLease } from './lease.ts';
import { NodeBinder } from './node-binder.ts';

/** The forwarder speaks once a minute at least. An older view may lack a pod whose rule a binding would break. */
const MAX_VIEW_AGE = 2 * MINUTE;
/** The scheduler hears of pods and of nodes by separate watches, and must know of these pods before the gate lifts. */
const LEAST_SETTLING = 2 * SECOND;
const MOST_SETTLING = 10 * SECOND;

type Binding = Pick<Services, 'kubernetes' | 'clock' | 'random' | 'claims' | 'metrics' | 'recordEvent'>;

export interface Bindings {
  /** Workload pods that Joiner bound, by shape. */
  bound: ShapeCounts;
  /** How many it left to the scheduler, with room for each. */
  left: number;
  /** The lease ran out first. Another call carries on. */
  isCutShort: boolean;
  /** Pods that are planned for other nodes would take room here, or make room by preemption, if it opened now. */
  isContested: boolean;
  /** The gate must stay closed until then. */
  openAt: number;
}

const NO_BINDINGS: Bindings = { bound: {}, left: 0, isCutShort: false, isContested: false, openAt: 0 };

/** The node, once it is closed to the scheduler. A person's cordon closes it to Joiner too. */
async function closedNode({ kubernetes, clock }: Binding, name: string): Promise<Node | undefined> {
  const node = await readNode(kubernetes, name);
  const since = node && closedSince(node);
  if (!node || since === undefined || node.spec.unschedulable || node.metadata.deletionTimestamp) return undefined;
  if (clock.now() < since) await clock.sleep(Math.min(since - clock.now(), LEAST_SETTLING));
  return node;
}

/** Those that the scheduler has promised room count too. They are read first, since they may be bound meanwhile. */
async function podsHoldingRoom(services: Binding, node: Node, lease: BindingLease): Promise<Pod[]> {
  const { name } = node.metadata;
  const wasOpen = closedSince(node) !== 0;
  const assumed = wasOpen ? await assumedPods(services.kubernetes, name) : [];
  const fieldSelector = `spec.nodeName=,status.nominatedNodeName=${name}`;
  const nominated = await listAll(services.kubernetes, Kinds.pod, { fieldSelector, cached: true });
  // An exact list can cost the API server a scan of every pod. Its cache will do while the only pods that can have
  // come lately are those that pass the gate, whose room is kept anyway.
  const onNode = { fieldSelector: `spec.nodeName=${name}`, cached: lease.isFirst && !wasOpen };
  const bound = await listAll(services.kubernetes, Kinds.pod, onNode);
  const pods = [...assumed, ...nominated.map((object) => podSchema.parse(object)), ...bound.map(readLivePod)];
  const distinct = new Map(pods.map((pod) => [pod.metadata.uid, pod]));
  return [...distinct.values()].filter((pod) => standingOf(pod) !== undefined);
}

function notYetThere(wants: readonly Want[], present: readonly Pod[]): Want[] {
  const keys = present.filter((pod) => standingOf(pod) === 'running').map(schedulingKey);
  return wants.flatMap(({ shape, count }) => {
    const key = keys.length > 0 ? schedulingKey(shape) : '';
    let missing = count;
    for (; missing > 0 && keys.includes(key); missing--) keys.splice(keys.indexOf(key), 1);
    return missing > 0 ? { shape, count: missing } : [];
  });
}

/** The pods that the view shows waiting, and that other nodes which have joined are about to take. */
async function takenElsewhere({ claims, clock }: Binding, own: string, view: ClusterView): Promise<ShapeCounts> {
  const nodes = new Map(view.nodes.map((node) => [node.name, node]));
  const joined = (await claims.listActive()).filter(
    ({ name, phase, registeredAt = 0 }) =>
      name !== own && (phase === 'registered' || phase === 'open') && clock.now() - registeredAt < MINUTE,
  );
  const shares = joined.map((claim) => amountsBeyond(claim.pods, nodes.get(vmNameOf(claim) ?? '')?.pods ?? {}));
  return shares.reduce((sum, share) => addAmounts(sum, share), {});
}

/** The event that the scheduler would have written. */
async function announce({ kubernetes, recordEvent }: Binding, pods: readonly Pod[], node: string): Promise<void> {
  await inParallel(pods.map(pointerTo), Infinity, (pod) => {
    const message = `Successfully assigned ${pod.namespace}/${pod.name} to ${node}`;
    const about = { kind: Kinds.pod, ...pod };
    return trafficTo(kubernetes).events(() => recordEvent({ about, type: 'Normal', reason: 'Scheduled', message }));
  });
}

/** Asked of the room as the scheduler will find it. */
function isContested(
  room: NodeRoom,
  unfilled: readonly Seat[],
  contenders: readonly Want[],
  view: ClusterView,
): boolean {
  for (const { shape } of unfilled) room.remove(shape);
  const keepsRoom = unfilled.some(({ outcome }) => outcome === 'left');
  const wouldSpoilPlan = (shape: PodShape): boolean =>
    keepsRoom || requiredTerms(shape.affinity).length > 0 || isFollowed(shape, view);
  return contenders.some(({ shape }) => room.takes(shape) && wouldSpoilPlan(shape));
}

/**
 * Binds waiting pods to the leased claim's node, as far as that is safe, after the node's daemons. `total` counts the
 * pods that the node holds already, and `more` does not. Nothing is bound unless the node's gate is closed.
 */
export async function bindPods(
  services: Binding,
  lease: BindingLease,
  wanted: { total: ShapeCounts } | { more: ShapeCounts },
  view: ClusterView,
): Promise<Bindings> {
  const { clock, metrics } = services;
  const name = vmNameOf(lease.claim) ?? '';
  const node = clock.now() - view.takenAt < MAX_VIEW_AGE ? await closedNode(services, name) : undefined;
  if (!node) return NO_BINDINGS;
  const startedAt = clock.now();
  const present = await podsHoldingRoom(services, node, lease);
  const { labels = {} } = node.metadata;
  // Only the scheduler places a pod that claims GPUs. The node keeps the rest of its room for it.
  const gpus =
    view.nodes.find((seen) => seen.name === name)?.allocatable[CLAIMED_GPU] ?? lease.claim.requests[CLAIMED_GPU];
  const allocatable: Resources = { ...toResources(node.status.allocatable), ...(gpus && { [CLAIMED_GPU]: gpus }) };
  const live = { labels, taints: taintsBesideGate(node), allocatable };
  const room = new NodeRoom(live, view.namespaces);
  for (const pod of present) room.add(liveShapeOf(pod));

  const planned = 'more' in wanted ? wantsOf(wanted.more, view) : notYetThere(wantsOf(wanted.total, view), present);
  const contenders = planned.length > 0 ? contendersFor(room, live, view) : [];
  const hasBetters = contenders.some(({ shape }) => !passesGate(shape) && outranks(shape, planned));
  const elsewhere = hasBetters ? await takenElsewhere(services, lease.claim.name, view) : {};
  const queue = queueOf(planned, contenders, elsewhere, live.allocatable.pods ?? 0);

  const binder = new NodeBinder(services, { lease, node, room, present, view });
  const seating = new Seating(services, { binder, node, room, view });
  let seats: Seat[];
  let endedAt: number;
  try {
    seats = await seating.fill(missingDaemons(view.daemonSets, node, present), queue);
    endedAt = clock.now();
  } finally {
    await announce(services, binder.bound, name);
  }

  const workload = seats.filter(({ shape }) => shape.role === 'workload');
  const filled = workload.filter(({ outcome }) => outcome === 'bound');
  const unfilled = workload.filter(({ outcome }) => outcome !== 'bound');
  const left = unfilled.filter(({ outcome }) => outcome === 'left').length;
  metrics.placements.add(filled.length, { by: 'joiner' });
  metrics.placements.add(left, { by: 'scheduler' });
  const settling = Math.min(MOST_SETTLING, Math.max(LEAST_SETTLING, endedAt - startedAt));
  return {
    bound: filled.reduce<ShapeCounts>((sum, { shape }) => addAmounts(sum, { [shape.id]: 1 }), {}),
    left,
    isCutShort: seats.some(({ outcome }) => outcome === 'late'),
    isContested: hasBetters || isContested(room, unfilled, contenders, view),
    openAt: binder.bound.length > 0 ? endedAt + settling : 0,
  };
}
