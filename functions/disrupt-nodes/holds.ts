// What disruption holds outside its own item: taints on nodes, and a reservation on each destination's claim.
import type { Taint } from '../../shared/api/core/meta.ts';
import { hasTaint } from '../../shared/api/core/node.ts';
import { TaintKey } from '../../shared/api/labels.ts';
import { inParallel } from '../../shared/base/parallel.ts';
import { patchNode } from '../../shared/cluster/patch-node.ts';
import { readNode } from '../../shared/cluster/remove-node.ts';
import { isEnding, isStarting } from '../../shared/domain/claims/claim.ts';
import { releaseRoom, reserveRoom } from '../../shared/domain/claims/transitions.ts';
import { closuresOf } from '../../shared/domain/disruption/closing.ts';
import { DISRUPTED_TAINT } from '../../shared/domain/disruption/drain-step.ts';
import { isLeaving, type ManagedNode } from '../../shared/domain/disruption/fleet.ts';
import { isConsolidation, type Move, reservationFor, sourceNames } from '../../shared/domain/disruption/move.ts';
import { hasReleasedPod } from '../../shared/domain/disruption/pod-blocks.ts';
import { dueClause } from '../../shared/domain/disruption/what-keeps.ts';
import { addAmounts } from '../../shared/domain/model/resources.ts';
import { terminateClaim } from '../../shared/lifecycle/terminate.ts';
import type { Services } from '../../shared/services/services.ts';
import { type DisruptionRun, PARALLEL_CALLS } from './run.ts';
import { handBackPods } from './surge.ts';

export const UNUSED_REPLACEMENT = {
  reason: 'NoLongerNeeded',
  message: 'the move that it was bought for was undone',
} as const;
const OUTDATED_TAINT: Taint = { key: TaintKey.outdated, effect: 'PreferNoSchedule' };
const MOST_MARKED_AT_ONCE = 200;

function namesOf(members: readonly ManagedNode[]): string[] {
  return members.map(({ node }) => node.name);
}

async function changeTaints(
  { kubernetes }: Services,
  name: string,
  change: (taints: Taint[]) => Taint[],
): Promise<void> {
  const node = await readNode(kubernetes, name);
  if (node) await patchNode(kubernetes, node, ({ spec }) => ({ taints: change(spec.taints) }));
}

function without(key: string): (taints: Taint[]) => Taint[] {
  return (taints) => taints.filter((taint) => taint.key !== key);
}

export async function taintNodes(services: Services, names: readonly string[], taint = DISRUPTED_TAINT): Promise<void> {
  await inParallel(names, PARALLEL_CALLS, (name) => changeTaints(services, name, (taints) => [...taints, taint]));
}

/** A node whose claim is terminating keeps its taint. */
export async function reopenNodes(services: Services, members: readonly ManagedNode[]): Promise<void> {
  await inParallel(members, PARALLEL_CALLS, async ({ node, claim: { name } }) => {
    const claim = await services.claims.get(name);
    if (claim && !isEnding(claim)) await changeTaints(services, node.name, without(TaintKey.disrupted));
  });
}

/** Each node that is to take some of the move's pods says so on its claim, so that no plan puts others in their room. */
export async function reserveDestinations({ services, fleet }: DisruptionRun, move: Move): Promise<void> {
  await inParallel(Object.entries(move.placements), PARALLEL_CALLS, async ([name, ofThisStage]) => {
    const member = fleet.members.get(name);
    if (!member) return;
    const planned = addAmounts(ofThisStage, move.later?.placements[name] ?? {});
    const present = Object.fromEntries(Object.keys(planned).map((id) => [id, member.pods[id] ?? 0]));
    const reservation = reservationFor(move, addAmounts(present, planned));
    await services.claims.change(member.claim.name, (claim) => reserveRoom(claim, reservation));
  });
}

/**
 * Lets go of whatever no move holds any more: after a move has ended, and after an invocation that had lost its
 * session acted late. The moves must have been read after the claims and the cut.
 */
export async function releaseStrays({ services, ledger, store, fleet }: DisruptionRun): Promise<void> {
  const { moves, closed } = store.state;
  await inParallel(ledger.active, PARALLEL_CALLS, async (claim) => {
    const moveId = claim.reservation?.moveId;
    if (moveId === undefined || isEnding(claim) || moves.some(({ id }) => id === moveId)) return;
    if (isStarting(claim) && (await terminateClaim(services, claim.name, UNUSED_REPLACEMENT, isStarting))) return;
    await services.claims.change(claim.name, (current) => releaseRoom(current, moveId));
  });
  const moving = new Set([...moves, ...fleet.facts.state.moves].flatMap(sourceNames));
  const waiting = new Set(closed.map(({ node }) => node));
  const staying = [...fleet.members.values()].filter((member) => !isLeaving(member) && !moving.has(member.node.name));
  await handBackPods(services, namesOf(staying.filter(({ node }) => hasReleasedPod(node, fleet.facts.view))));
  await reopenNodes(
    services,
    staying.filter(({ node }) => hasTaint(node, TaintKey.disrupted) && !waiting.has(node.name)),
  );
}

/** Closes the outdated nodes whose turn it is but whose pods hold them back. A pause opens them again. */
export async function closeHeldNodes({ services, store, fleet, withheld }: DisruptionRun): Promise<void> {
  const closed = withheld ? [] : closuresOf(fleet);
  const members = closed.flatMap(({ node }) => fleet.members.get(node) ?? []);
  const added = members.filter(({ closedAt }) => closedAt === undefined);
  if (added.length > 0 || closed.length !== store.state.closed.length) await store.write({ closed });
  for (const member of added) {
    const { name } = member.node;
    const fields = { event: 'node-closed', node: name, reason: member.outdated?.reason };
    services.log.info(fields, `Closed ${name} to new pods, until its own can go: ${dueClause(member)}`);
  }
  await taintNodes(services, namesOf(members.filter(({ node }) => !hasTaint(node, TaintKey.disrupted))));
}

/** While nodes are being replaced, the scheduler is asked to avoid those that go next, or their pods would move twice. */
export async function markOutdatedNodes({ services, store, fleet, withheld }: DisruptionRun): Promise<void> {
  const renewing = store.state.moves.filter(({ reason }) => !isConsolidation(reason));
  const pools = new Set(renewing.flatMap(({ sources }) => sources.map(({ pool }) => pool)));
  const isMarked = ({ node }: ManagedNode): boolean => hasTaint(node, TaintKey.outdated);
  const members = [...fleet.members.values()].filter((member) => !isLeaving(member));
  const isNext = ({ outdated }: ManagedNode): boolean => outdated !== undefined && !withheld;
  const due = members.filter((member) => isNext(member) && pools.has(member.poolName) && !isMarked(member));
  await taintNodes(services, namesOf(due.slice(0, MOST_MARKED_AT_ONCE)), OUTDATED_TAINT);
  const current = members.filter((member) => !isNext(member) && isMarked(member)).slice(0, MOST_MARKED_AT_ONCE);
  await inParallel(namesOf(current), PARALLEL_CALLS, (name) =>
    changeTaints(services, name, without(TaintKey.outdated)),
  );
}
