import { hasTaint } from '../../shared/api/core/node.ts';
// What a move holds outside its own item: a taint on each source, and room on each destination's claim.
import { TaintKey } from '../../shared/api/labels.ts';
import { inParallel } from '../../shared/base/parallel.ts';
import { patchNode } from '../../shared/cluster/patch-node.ts';
import { readNode } from '../../shared/cluster/remove-node.ts';
import { type Claim, isEnding, isStarting } from '../../shared/domain/claims/claim.ts';
import type { Termination } from '../../shared/domain/claims/termination.ts';
import { DISRUPTED_TAINT } from '../../shared/domain/disruption/drain-step.ts';
import { type Fleet, isLeaving } from '../../shared/domain/disruption/fleet.ts';
import { type Move, sourceNames } from '../../shared/domain/disruption/move.ts';
import { terminateClaim } from '../../shared/lifecycle/terminate.ts';
import type { Services } from '../../shared/services/services.ts';
import { PARALLEL_CALLS } from './run.ts';

export async function taintNodes({ kubernetes }: Services, names: readonly string[]): Promise<void> {
  await inParallel(names, PARALLEL_CALLS, async (name) => {
    const node = await readNode(kubernetes, name);
    if (node) await patchNode(kubernetes, node, ({ spec }) => ({ taints: [...spec.taints, DISRUPTED_TAINT] }));
  });
}

/** A node whose claim is terminating keeps its taint. */
export async function untaintNodes(
  services: Services,
  nodes: readonly { node: string; claim: string }[],
): Promise<void> {
  await inParallel(nodes, PARALLEL_CALLS, async (source) => {
    const claim = await services.claims.get(source.claim);
    const node = claim && !isEnding(claim) && (await readNode(services.kubernetes, source.node));
    if (!node) return;
    await patchNode(services.kubernetes, node, ({ spec }) => ({
      taints: spec.taints.filter(({ key }) => key !== TaintKey.disrupted),
    }));
  });
}

/**
 * `plan-nodes` counts a tainted node's pods as demand, less what claims are planned to take. So a node that is to take
 * some of them says so on its claim, as a replacement does, and nothing is bought for them or put in their room.
 */
export async function reserveRoom(services: Services, move: Move, fleet: Fleet): Promise<void> {
  const { claims } = services;
  await inParallel(Object.entries(move.placements), PARALLEL_CALLS, async ([name, planned]) => {
    const member = fleet.members.get(name);
    if (!member) return;
    const pods = Object.fromEntries(Object.entries(planned).map(([id, count]) => [id, count + (member.pods[id] ?? 0)]));
    await claims.change(member.claim.name, (claim) =>
      claim.phase === 'open' ? { ...claim, pods, replaces: sourceNames(move), settled: undefined } : undefined,
    );
  });
}

export function belongsTo(claim: Claim, move: Move): boolean {
  return claim.replaces?.join() === sourceNames(move).join();
}

/**
 * Lets go of whatever no move holds any more: after a move has ended, and after an invocation that had lost its
 * session acted late. `moves` must have been read after `active` and the cut.
 */
export async function releaseStrays(
  services: Services,
  active: readonly Claim[],
  moves: readonly Move[],
  fleet: Fleet,
): Promise<void> {
  const strays = active.filter(
    (claim) => claim.replaces && !isEnding(claim) && !moves.some((move) => belongsTo(claim, move)),
  );
  await inParallel(strays, PARALLEL_CALLS, async (stray) => {
    const why: Termination = { reason: 'NoLongerNeeded', message: 'the move that it was bought for was undone' };
    if (isStarting(stray) && (await terminateClaim(services, stray.name, why, isStarting))) return;
    await services.claims.change(stray.name, (claim) =>
      claim.replaces?.join() === stray.replaces?.join() ? { ...claim, replaces: undefined, pods: {} } : undefined,
    );
  });
  const moving = new Set([...moves, ...fleet.facts.state.moves].flatMap(sourceNames));
  const tainted = [...fleet.members.values()].filter(
    (member) => hasTaint(member.node, TaintKey.disrupted) && !isLeaving(member) && !moving.has(member.node.name),
  );
  await untaintNodes(
    services,
    tainted.map(({ node, claim }) => ({ node: node.name, claim: claim.name })),
  );
}
