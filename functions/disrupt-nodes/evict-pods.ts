// One round of evictions, for all moves together, since they may take pods of the same workload.
import { inParallel } from '../../shared/base/parallel.ts';
import { SECOND } from '../../shared/base/time.ts';
import { evictPod, podsOn } from '../../shared/cluster/evict.ts';
import { byWorkload, readLiveWorkload } from '../../shared/cluster/live-workload.ts';
import { releasePod } from '../../shared/cluster/release-pod.ts';
import {
  leavesItsDomain,
  placementsAfter,
  seated,
  type Transfer,
  transfersOf,
} from '../../shared/domain/disruption/destinations.ts';
import {
  type Batch,
  hasSuccessor,
  type LeavingPod,
  nextBatch,
  sourcePodsOf,
} from '../../shared/domain/disruption/evictions.ts';
import { type Move, sourceNames } from '../../shared/domain/disruption/move.ts';
import { stepAfterEvicting } from '../../shared/domain/disruption/next-step.ts';
import { isReleased } from '../../shared/domain/view/pod-state.ts';
import { startSuccessors } from '../../shared/lifecycle/start-successors.ts';
import { type DisruptionRun, PARALLEL_CALLS } from './run.ts';
import { ROUND_TIME, steer } from './steer.ts';
import { takeStep } from './take-step.ts';

/** The controller manager makes about 20 pods a second, so this many wait five seconds at most. */
const PODS_PER_ROUND = 100;
const CALLS_PER_WORKLOAD = 4;
/** After a slow start to a round, each workload is read again just before its pods go. */
const FRESH_READ = 2 * SECOND;

async function batchOf({ services, fleet }: DisruptionRun, leaving: [LeavingPod, ...LeavingPod[]]): Promise<Batch> {
  const [first] = leaving;
  if (!hasSuccessor(first.shape)) return { evict: leaving, release: [] };
  const replicas = first.move.replicas?.[first.shape.workload];
  const live = await readLiveWorkload(services, first, fleet.facts.view, replicas);
  const isRefused = leaving.some(({ move, shape }) => move.withoutSurge?.includes(shape.workload));
  if (!isRefused) return nextBatch(leaving, live, services.clock.now());
  const isTied = live.isTied || leavesItsDomain(first, fleet);
  return nextBatch(leaving, { ...live, surge: 'never', isTied }, services.clock.now());
}

/** Workloads are read only until the round is full. */
async function nextRound(run: DisruptionRun, leaving: readonly LeavingPod[]): Promise<Batch> {
  const round: Batch = { evict: [], release: [] };
  let successors = 0;
  await inParallel(byWorkload(leaving), PARALLEL_CALLS, async (pods) => {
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
  // A successor that has no room would only wait, or take another's.
  const movable = move.atLimit ? seated(left.movable, fleet) : left.movable;
  const step = stepAfterEvicting(move, { ...left, movable }, fleet);
  if (!step) {
    await startSuccessors(services, [], left.protectedPods, move);
    return movable;
  }
  await takeStep(run, move, step);
  return [];
}

export async function evictPods(run: DisruptionRun, moves: readonly Move[]): Promise<void> {
  const { services, store, fleet } = run;
  const leaving: LeavingPod[] = [];
  for (const move of moves) leaving.push(...(await review(run, move)));
  const readAt = services.clock.now();
  const { evict, release } = await nextRound(run, leaving);
  if (evict.length + release.length === 0) return;

  // The lease is on every move that is evicting, so that no other invocation spends what the same workloads can spare.
  const leased = [...new Set(leaving.map(({ move }) => move))];
  await store.put(leased.map((move) => ({ ...move, leaseUntil: services.clock.now() + ROUND_TIME })));
  const transfers = transfersOf([...release, ...evict.filter(({ pod }) => !isReleased(pod))], fleet);
  const done = new Set<LeavingPod>();
  const refused = new Set<string>();
  const begun = (): Transfer[] => transfers.filter((transfer) => done.has(transfer.leaving));
  await steer(run, transfers, async () => {
    await inParallel(byWorkload([...release, ...evict]), PARALLEL_CALLS, async (pods) => {
      // Its workload may have been scaled down meanwhile, and have no pod to spare any more.
      const allowed = services.clock.now() - readAt > FRESH_READ ? await batchOf(run, pods) : { release, evict };
      await inParallel(pods, CALLS_PER_WORKLOAD, async (each) => {
        if (release.includes(each) && allowed.release.includes(each)) {
          const outcome = await releasePod(services, each.pod, each.move.message);
          if (outcome === 'released') done.add(each);
          if (outcome === 'refused') refused.add(each.shape.workload);
        } else if (evict.includes(each) && allowed.evict.includes(each)) {
          if ((await evictPod(services, each.pod, each.move.message)) === 'evicted') done.add(each);
        }
      });
    });
    return begun();
  });
  const after = leased.map((move) => ({
    ...move,
    leaseUntil: undefined,
    withoutSurge: refused.size > 0 ? [...new Set([...(move.withoutSurge ?? []), ...refused])] : move.withoutSurge,
    placements: placementsAfter(move, begun()),
    progressAt: [...done].some((each) => each.move === move) ? services.clock.now() : move.progressAt,
  }));
  await store.put(after);
  const isEmptied = ({ id }: Move): boolean =>
    leaving.every((each) => each.move.id !== id || (done.has(each) && evict.includes(each)));
  for (const move of after.filter(isEmptied)) await review(run, move);
}
