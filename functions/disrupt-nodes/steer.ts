// A controller's new pod is scheduled within milliseconds, and the scheduler spreads where a plan packs. So the
// destinations are gated while a batch of pods is evicted, the new pods are bound, and the gates are lifted.
import type { Pod } from '../../shared/api/core/pod.ts';
import { remembered } from '../../shared/base/memo.ts';
import { inParallel } from '../../shared/base/parallel.ts';
import { SECOND } from '../../shared/base/time.ts';
import { bindPods } from '../../shared/cluster/binding/bind-pods.ts';
import { withBindingLease } from '../../shared/cluster/binding/lease.ts';
import { evictPod, podsOn } from '../../shared/cluster/evict.ts';
import { closeGate, liftGate } from '../../shared/cluster/gate.ts';
import { patchNode } from '../../shared/cluster/patch-node.ts';
import { readNode } from '../../shared/cluster/remove-node.ts';
import { vmNameOf } from '../../shared/domain/claims/names.ts';
import { budgetsOver } from '../../shared/domain/disruption/blocks.ts';
import { nextDrainStep } from '../../shared/domain/disruption/drain-step.ts';
import type { Fleet, ManagedNode } from '../../shared/domain/disruption/fleet.ts';
import { laterNodes, type Move, sourceNames } from '../../shared/domain/disruption/move.ts';
import type { PodShape } from '../../shared/domain/model/pod-shape.ts';
import { addAmounts, amountsBeyond, totalCount } from '../../shared/domain/model/resources.ts';
import { standingOf } from '../../shared/domain/view/pod-state.ts';
import { schedulingKey } from '../../shared/domain/view/shape-of.ts';
import type { Services } from '../../shared/services/services.ts';
import { PARALLEL_CALLS } from './run.ts';

/** The controller manager makes about 20 pods a second, so this many wait five seconds at most. */
const PODS_PER_ROUND = 100;
const LOOK_EVERY = SECOND;
const MOST_LOOKS = 8;
/** After this, `sync-node` lifts a gate, and another invocation may steer. */
export const ROUND_TIME = 30 * SECOND;

export interface Transfer {
  pod: Pod;
  shape: PodShape;
  key: string;
  to: string;
}

function byKey(pods: readonly Pod[]): Map<string, Pod[]> {
  const groups = new Map<string, Pod[]>();
  for (const pod of pods) remembered(groups, schedulingKey(pod), () => []).push(pod);
  return groups;
}

/** The pods to evict next, each with its destination, and how many ordinary pods the sources still hold. */
export async function nextTransfers(
  services: Pick<Services, 'kubernetes'>,
  move: Move,
  fleet: Fleet,
): Promise<{ transfers: Transfer[]; left: number }> {
  const { view, now } = fleet.facts;
  const lists = await inParallel(sourceNames(move), PARALLEL_CALLS, (node) => podsOn(services, node));
  const keys = new Map(
    Object.values(move.placements)
      .flatMap(Object.keys)
      .flatMap((id) => {
        const shape = view.shapes[id];
        return shape ? [[id, schedulingKey(shape)] as const] : [];
      }),
  );
  const steps = lists.map((pods) => nextDrainStep(pods, undefined, now)).filter(({ wave }) => wave === 0);
  const evictable = steps.flatMap(({ evict }) => evict);
  const pods = byKey(evictable);
  const spent = new Map<object, number>();
  const transfers: Transfer[] = [];
  // Another's node cannot be gated, so the pods that are meant for it must be the first to reach it.
  const destinations = Object.entries(move.placements).sort(
    ([a], [b]) => Number(fleet.members.has(a)) - Number(fleet.members.has(b)),
  );
  for (const [to, planned] of destinations) {
    for (const [id, count] of Object.entries(planned)) {
      const [shape, key] = [view.shapes[id], keys.get(id)];
      if (!shape || !key) continue;
      const [budget] = budgetsOver(shape, view);
      const allowed = budget ? budget.disruptionsAllowed - (spent.get(budget) ?? 0) : count;
      const taken = pods.get(key)?.splice(0, Math.min(count, allowed, PODS_PER_ROUND - transfers.length)) ?? [];
      if (budget) spent.set(budget, (spent.get(budget) ?? 0) + taken.length);
      transfers.push(...taken.map((pod) => ({ pod, shape, key, to })));
    }
  }
  return { transfers, left: evictable.length };
}

/** Our open nodes that keep room for this move's pods or another's, and those whose room a later stage takes away. */
function destinationsOf(moves: readonly Move[], fleet: Fleet): ManagedNode[] {
  const names = moves.flatMap(({ phase, placements, replacements }) => [
    ...Object.keys(placements).filter((name) => phase !== 'draining' && totalCount(placements[name] ?? {}) > 0),
    ...fleet.facts.claims.filter(({ name }) => phase === 'waiting' && replacements.includes(name)).map(vmNameOf),
  ]);
  return [...new Set([...names, ...moves.flatMap(laterNodes)])].flatMap((name) => fleet.members.get(name ?? '') ?? []);
}

async function closeGates(
  services: Pick<Services, 'claims' | 'clock' | 'kubernetes'>,
  members: readonly ManagedNode[],
): Promise<void> {
  const gatedUntil = services.clock.now() + ROUND_TIME;
  await inParallel(members, PARALLEL_CALLS, async (member) => {
    const claim = await services.claims.change(member.claim.name, (current) =>
      current.phase === 'open' ? { ...current, gatedUntil } : undefined,
    );
    const node = claim && (await readNode(services.kubernetes, member.node.name));
    if (node) await patchNode(services.kubernetes, node, (current) => closeGate(current, services.clock.now()));
  });
}

/** The Nodes are read first, so that the gates lift together. */
async function liftGates({ kubernetes }: Pick<Services, 'kubernetes'>, members: readonly ManagedNode[]): Promise<void> {
  const nodes = await inParallel(members, PARALLEL_CALLS, ({ node }) => readNode(kubernetes, node.name));
  await inParallel(
    nodes.flatMap((node) => node ?? []),
    PARALLEL_CALLS,
    (node) => patchNode(kubernetes, node, liftGate),
  );
}

/** Waits until the scheduler has refused the new pods. */
async function awaitSuccessors(
  services: Pick<Services, 'clock' | 'kubernetes'>,
  evicted: readonly Transfer[],
): Promise<Map<string, Pod[]>> {
  const namespaces = [...new Set(evicted.map(({ shape }) => shape.namespace))];
  const keys = new Set(evicted.map(({ key }) => key));
  let before = -1;
  for (let look = 1; ; look++) {
    await services.clock.sleep(LOOK_EVERY);
    const unbound = await inParallel(namespaces, PARALLEL_CALLS, (namespace) => podsOn(services, '', namespace));
    const refused = byKey(
      unbound.flat().filter((pod) => standingOf(pod) === 'refused' && !pod.status?.nominatedNodeName),
    );
    const count = [...keys].reduce((sum, key) => sum + (refused.get(key)?.length ?? 0), 0);
    // Some never show: they found room on another node, or their controller waits for the old pod to end.
    if (count >= evicted.length || count === before || look === MOST_LOOKS) return refused;
    before = count;
  }
}

async function bindSuccessors(services: Services, evicted: readonly Transfer[], fleet: Fleet): Promise<void> {
  await awaitSuccessors(services, evicted);
  const wanted = new Map<string, Record<string, number>>();
  for (const { to, shape } of evicted) wanted.set(to, addAmounts(wanted.get(to) ?? {}, { [shape.id]: 1 }));
  const results = await inParallel([...wanted], PARALLEL_CALLS, async ([to, more]) => {
    const claim = fleet.members.get(to)?.claim.name;
    if (claim === undefined) return undefined;
    return withBindingLease(services, claim, (lease) => bindPods(services, lease, { more }, fleet.facts.view));
  });
  const openAt = Math.max(...results.map((result) => result?.openAt ?? 0));
  if (openAt > services.clock.now()) await services.clock.sleep(openAt - services.clock.now());
}

/** Evicts one batch, and returns what is then left of the move's placements. */
export async function steer(
  services: Services,
  { move, moves, transfers }: { move: Move; moves: readonly Move[]; transfers: readonly Transfer[] },
  fleet: Fleet,
): Promise<Move['placements']> {
  const destinations = destinationsOf(moves, fleet);
  const hasChoice = new Set([...destinations.map(({ node }) => node.name), ...transfers.map(({ to }) => to)]).size > 1;
  const gated = hasChoice && services.options.planning.nominatePods ? destinations : [];
  try {
    await closeGates(services, gated);
    const outcomes = await inParallel(transfers, PARALLEL_CALLS, ({ pod }) => evictPod(services, pod, move.message));
    const evicted = transfers.filter((_, at) => outcomes[at] === 'evicted');
    if (gated.length > 0 && evicted.length > 0) await bindSuccessors(services, evicted, fleet);
    const placements = { ...move.placements };
    for (const { to, shape } of evicted) placements[to] = amountsBeyond(placements[to] ?? {}, { [shape.id]: 1 });
    return placements;
  } finally {
    await liftGates(services, gated);
  }
}
