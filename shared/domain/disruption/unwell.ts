// A workload whose new pods do not become ready would waste a VM on every try. It is remembered by its pods' shape, so
// a rollout, which may be the cure, clears it.
import { HOUR, MINUTE, toTimestamp } from '../../base/time.ts';
import { successorsOf } from '../demand/existing-nodes.ts';
import { type Block, block } from './block.ts';
import type { Fleet, ManagedNode } from './fleet.ts';
import { isConsolidation, type Move, type Moves, type Reason } from './move.ts';

type Unwell = NonNullable<Moves['unwell']>;

/** With no pod able to go for this long, its successors are not coming up. */
const FIRST_PATIENCE = 15 * MINUTE;
const LONGEST_PATIENCE = HOUR;
const FIRST_WAIT = 30 * MINUTE;
const LONGEST_WAIT = 7 * 24 * HOUR;
const MOST_REMEMBERED = 500;

/** Its pods may only be slow to start, so a later try waits longer for them. */
export function patienceOf(move: Move, { unwell = [] }: Moves): number {
  const tries = Math.max(0, ...unwell.filter(({ shape }) => move.shapes.includes(shape)).map(({ count }) => count));
  return Math.min(LONGEST_PATIENCE, FIRST_PATIENCE * 2 ** tries);
}

export function withoutUnwell({ unwell }: Moves, shapes: readonly string[]): Unwell | undefined {
  return unwell?.filter(({ shape }) => !shapes.includes(shape));
}

/** Each time in a row, the wait is four times as long. */
export function withUnwell(state: Moves, shapes: readonly string[], now: number): Unwell {
  const added = shapes.map((shape) => {
    const before = state.unwell?.find((each) => each.shape === shape)?.count ?? 0;
    return { shape, count: before + 1, until: now + Math.min(LONGEST_WAIT, FIRST_WAIT * 4 ** before) };
  });
  const others = withoutUnwell(state, shapes)?.filter(({ until }) => now < until + LONGEST_WAIT) ?? [];
  return [...others, ...added].slice(-MOST_REMEMBERED);
}

export function unwellBlock({ pods, claim }: ManagedNode, reason: Reason, { facts }: Fleet): Block | undefined {
  const { view, state, now } = facts;
  // A renewal with a deadline is not given up, and so wastes nothing.
  const hasDeadline = !isConsolidation(reason) && claim.template.terminationGracePeriod !== undefined;
  if (!state.unwell?.length || hasDeadline) return undefined;
  const successors = successorsOf(pods, view.shapes);
  const found = state.unwell.find(({ shape, until }) => now < until && Object.hasOwn(successors, shape));
  if (!found) return undefined;
  const next = `It is tried again after its next rollout, or at ${toTimestamp(found.until)}`;
  const cause = 'new pods did not become ready, or old ones could not be evicted';
  return block('WorkloadDegraded', `a move of ${view.shapes[found.shape]?.workload} was undone, as ${cause}. ${next}`);
}
