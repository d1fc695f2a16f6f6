// One round of evictions, for all moves together, since they may take pods of the same workload.
import { remembered } from '../../shared/base/memo.ts';
import { inParallel } from '../../shared/base/parallel.ts';
import { evictPod, podsOn } from '../../shared/cluster/evict.ts';
import { releasePod } from '../../shared/cluster/release-pod.ts';
import { placementsAfter, type Transfer, transfersOf } from '../../shared/domain/disruption/destinations.ts';
import { type Batch, type LeavingPod, nextBatch, sourcePodsOf } from '../../shared/domain/disruption/evictions.ts';
import { type Move, sourceNames } from '../../shared/domain/disruption/move.ts';
import { stepAfterEvicting } from '../../shared/domain/disruption/next-step.ts';
import { budgetsOver, canSurge } from '../../shared/domain/disruption/pod-blocks.ts';
import { placementTraits } from '../../shared/domain/model/placement-traits.ts';
import { isReleased } from '../../shared/domain/view/pod-state.ts';
import { withId } from '../../shared/domain/view/shape-of.ts';
import { type DisruptionRun, PARALLEL_CALLS } from './run.ts';
import { ROUND_TIME, steer } from './steer.ts';
import { readWorkload, workloadKindOf } from './surge.ts';
import { takeStep } from './take-step.ts';

/** The controller manager makes about 20 pods a second, so this many wait five seconds at most. */
const PODS_PER_ROUND = 100;

async function batchOf({ services, fleet }: DisruptionRun, leaving: readonly LeavingPod[]): Promise<Batch> {
  const [first] = leaving;
  // Nothing replaces these one for one, so there is no successor to wait for.
  if (!first || first.shape.uncontrolled || first.shape.finishes) return { evict: [...leaving], release: [] };
  const { view } = fleet.facts;
  const { workload } = first.shape;
  const { pace, pods } = await readWorkload(services, first.pod);
  const unread = { wanted: first.move.replicas?.[workload] ?? pods.length, maxSurge: 0, maxUnavailable: 1 };
  const isDeleted = !pace && leaving.every(({ pod }) => isReleased(pod));
  // Only the view knows a pod's volumes.
  const shapes = Object.values(view.shapes).filter((shape) => shape.workload === workload && !shape.uncontrolled);
  const [shape = withId(first.shape)] = shapes.filter((each) => canSurge(each, view));
  const mayOverlap = canSurge(shape, view) && !shapes.some(({ disks, volumeTerms }) => disks || volumeTerms?.length);
  const whenPossible = placementTraits(shape).looksBeyondItsNode ? 'last-resort' : 'always';
  const [budget] = budgetsOver(withId(first.shape), view);
  const live = { ...(pace ?? unread), pods, budget, surge: mayOverlap ? whenPossible : 'never' } as const;
  return nextBatch(leaving, isDeleted ? { ...live, wanted: 0 } : live, services.clock.now());
}

/** Workloads are read only until the round is full. */
async function nextRound(run: DisruptionRun, leaving: readonly LeavingPod[]): Promise<Batch> {
  const byWorkload = new Map<string, LeavingPod[]>();
  for (const each of leaving) {
    // A Deployment and a StatefulSet may have one name.
    const kind = each.shape.uncontrolled || each.shape.finishes ? 'once' : workloadKindOf(each.pod);
    remembered(byWorkload, `${kind} ${each.shape.workload}`, (): LeavingPod[] => []).push(each);
  }
  const round: Batch = { evict: [], release: [] };
  let successors = 0;
  await inParallel([...byWorkload.values()], PARALLEL_CALLS, async (pods) => {
    if (successors >= PODS_PER_ROUND) return;
    const { evict, release } = await batchOf(run, pods);
    for (const each of release) if (successors++ < PODS_PER_ROUND) round.release.push(each);
    for (const each of evict) if (isReleased(each.pod) || successors++ < PODS_PER_ROUND) round.evict.push(each);
  });
  return round;
}

/** Takes whatever step the pods on the move's sources call for. Returns the pods that are still to be moved. */
async function review(run: DisruptionRun, move: Move): Promise<LeavingPod[]> {
  const { services, fleet } = run;
  const pods = await inParallel(sourceNames(move), PARALLEL_CALLS, (node) => podsOn(services, node));
  const left = sourcePodsOf(move, pods.flat(), services.clock.now());
  const step = stepAfterEvicting(move, left, fleet);
  if (!step) return left.movable;
  await takeStep(run, move, step);
  return [];
}

export async function evictPods(run: DisruptionRun, moves: readonly Move[]): Promise<void> {
  const { services, store, fleet } = run;
  const leaving: LeavingPod[] = [];
  for (const move of moves) leaving.push(...(await review(run, move)));
  const { evict, release } = await nextRound(run, leaving);
  if (evict.length + release.length === 0) return;

  // The lease is on every move that is evicting, so that no other invocation spends what the same workloads can spare.
  const leased = [...new Set(leaving.map(({ move }) => move))];
  await store.put(leased.map((move) => ({ ...move, leaseUntil: services.clock.now() + ROUND_TIME })));
  const transfers = transfersOf([...release, ...evict.filter(({ pod }) => !isReleased(pod))], fleet);
  const done = new Set<LeavingPod>();
  const begun = (): Transfer[] => transfers.filter((transfer) => done.has(transfer.leaving));
  await steer(run, transfers, async () => {
    await inParallel(release, PARALLEL_CALLS, async (each) => {
      if (await releasePod(services, each.pod, each.move.message)) done.add(each);
    });
    await inParallel(evict, PARALLEL_CALLS, async (each) => {
      if ((await evictPod(services, each.pod, each.move.message)) === 'evicted') done.add(each);
    });
    return begun();
  });
  const after = leased.map((move) => ({
    ...move,
    leaseUntil: undefined,
    placements: placementsAfter(move, begun()),
    progressAt: [...done].some((each) => each.move === move) ? services.clock.now() : move.progressAt,
  }));
  await store.put(after);
  const isEmptied = ({ id }: Move): boolean =>
    leaving.every((each) => each.move.id !== id || (done.has(each) && evict.includes(each)));
  for (const move of after.filter(isEmptied)) await review(run, move);
}
