import { KIB, shorten, withinBytes } from '../../shared/base/size.ts';
import { MINUTE } from '../../shared/base/time.ts';
import { describeChoice } from '../../shared/domain/claims/claim.ts';
import { whyClosed } from '../../shared/domain/demand/growable-pools.ts';
import { type ClusterView, waitingPodCount } from '../../shared/domain/model/cluster-view.ts';
import type { ShapeCounts } from '../../shared/domain/model/resources.ts';
import type { LastPlan } from '../../shared/state/last-plan.ts';
import type { Round } from './plan-round.ts';

type Waiting = LastPlan['waiting'][number];

/** Keeps the item small. Pods that cannot be placed come first, since those are the ones that people ask about. */
const MAX_ROWS = 1000;
/** What an event holds. */
const LONGEST_REASON = 1024;
const MAX_WAITING_BYTES = 1024 * KIB;
const NAMES_SHOWN = 3;

function listed(names: readonly string[]): string {
  const more = names.length - NAMES_SHOWN;
  return names.slice(0, NAMES_SHOWN).join(', ') + (more > 0 ? ` and ${more} more` : '');
}

/** Turns pods by place into one row for each shape, which names its places. */
function byShape(
  places: Iterable<readonly [string, ShapeCounts]>,
  outcome: Waiting['outcome'],
  describe: (places: string) => string,
): Omit<Waiting, 'workload'>[] {
  const shapes = new Map<string, { count: number; names: Set<string> }>();
  for (const [place, pods] of places) {
    for (const [shape, count] of Object.entries(pods)) {
      const seen = shapes.get(shape) ?? { count: 0, names: new Set<string>() };
      shapes.set(shape, { count: seen.count + count, names: seen.names.add(place) });
    }
  }
  return [...shapes].map(([shape, { count, names }]) => ({
    shape,
    count,
    outcome,
    reason: describe(listed([...names])),
  }));
}

/** A scheduler that is at work gets to a pod sooner. */
function untriedRows({ untried = {}, shapes, takenAt }: ClusterView): Omit<Waiting, 'workload'>[] {
  return Object.entries(untried)
    .filter(([, { since }]) => takenAt - since >= MINUTE)
    .map(([shape, { count }]) => ({
      shape,
      count,
      outcome: 'unschedulable',
      reason: `It waits for scheduler ${shapes[shape]?.scheduler}. No node is bought until that has refused it.`,
    }));
}

function purchasesOf({ plan, whole }: Round): LastPlan['purchases'] {
  const groups = new Map<string, LastPlan['purchases'][number]>();
  for (const { pool, choice } of [...plan.nodes, ...whole.buffers.plan.nodes]) {
    const offering = describeChoice(choice);
    const count = (groups.get(`${pool} ${offering}`)?.count ?? 0) + 1;
    groups.set(`${pool} ${offering}`, { pool, offering, count, pricePerHour: choice.price + choice.extras });
  }
  return [...groups.values()].slice(0, MAX_ROWS);
}

export function summariseRound(round: Round, now: number): LastPlan {
  const { situation, plan, purchase, withheld } = round;
  const { view, demand, growable, ledger, parked } = situation;
  const starting = new Set(ledger.active.map((claim) => claim.name));
  const placements = Object.entries(plan.placements);
  const onClaims = [
    ...[...demand.covered].filter(([name]) => !parked.has(name)),
    ...placements.filter(([name]) => starting.has(name)),
    ...purchase.claims.map((claim) => [claim.name, claim.pods] as const),
  ];
  const notBought = withheld
    ? plan.nodes.map((node) => [withheld, node.pods] as const)
    : purchase.refused.map(({ order, limit }) => [`it would pass ${limit}`, order.pods] as const);
  const notes = shorten([...growable.leftOut, ...whyClosed(growable)].join(' '), LONGEST_REASON);
  // Messages with one code differ only in the VM that they name, so one stands for all.
  const causes = new Map([...parked.values()].map(({ code, message }) => [code, message]));
  const rows = [
    ...[...plan.unplaced, ...round.whole.buffers.plan.unplaced].map(({ shape, count, reason }) => ({
      shape,
      count,
      outcome: 'unschedulable' as const,
      reason: notes ? `${reason}. ${notes}` : reason,
    })),
    ...untriedRows(view),
    ...byShape(notBought, 'unschedulable', (why) => `A node would hold it, but ${why}.`),
    ...byShape(
      [...parked].map(([name, { code }]) => [causes.get(code) ?? code, demand.covered.get(name) ?? {}] as const),
      'unschedulable',
      (cause) => `Its node's launch failed, and waits for \`joiner dlq replay\`: ${cause}`,
    ),
    ...byShape(onClaims, 'node-on-its-way', (claims) => `Planned for ${claims}.`),
    ...byShape(
      placements.filter(([name]) => !starting.has(name)),
      'fits-existing-node',
      (nodes) => `Fits on ${nodes}, so no node is bought for it.`,
    ),
  ];
  return {
    at: now,
    withheld,
    pendingPods: waitingPodCount(view),
    purchases: purchasesOf(round),
    waiting: withinBytes(
      rows.slice(0, MAX_ROWS).map((row) => ({
        ...row,
        workload: view.shapes[row.shape]?.workload ?? row.shape,
        reason: shorten(row.reason, LONGEST_REASON),
      })),
      MAX_WAITING_BYTES,
    ),
  };
}
