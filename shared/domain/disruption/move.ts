import { z } from 'zod';
import { HOUR, MINUTE } from '../../base/time.ts';
import { orderSchema, type Reservation } from '../claims/claim.ts';

const placementsSchema = z.record(z.string(), z.record(z.string(), z.number()));
const sourcesSchema = z.array(z.object({ node: z.string(), claim: z.string(), pool: z.string(), price: z.number() }));

const moveSchema = z.object({
  id: z.string(),
  reason: z.enum(['Empty', 'Underutilized', 'Drifted', 'Expired']),
  /** What it does and why, for people. */
  message: z.string(),
  /**
   * `buying`: stored, and perhaps nothing else. `waiting`: its sources are tainted and its replacements start.
   * `evicting`: checked again, and its pods are being steered. `draining`: `delete-vm` has its sources.
   * `undoing`: its sources are being opened again. `next-step.ts` leads from each to the next.
   */
  phase: z.enum(['buying', 'waiting', 'evicting', 'draining', 'undoing']),
  startedAt: z.number(),
  /** When it entered its phase, or last evicted a pod. */
  progressAt: z.number(),
  /** The nodes that go. `price` is USD per hour, with extras. */
  sources: sourcesSchema,
  /** The ids of the shapes that it moves. */
  shapes: z.array(z.string()),
  /** What is still to be bought. */
  orders: z.array(orderSchema),
  /** The names of the claims that were bought. */
  replacements: z.array(z.string()),
  /** By node name, the pods that are still to go there. A replacement is added once its node is open. */
  placements: placementsSchema,
  /** The nodes that go in later stages, and the room that is kept for their pods once this one has begun to evict. */
  later: z.object({ sources: sourcesSchema, placements: placementsSchema }).optional(),
  /** From the second stage on. */
  stage: z.int().optional(),
  /** USD per hour. */
  saving: z.number(),
  /** When the `terminationGracePeriod` of its drifted or expired sources ends. */
  deadline: z.number().optional(),
  /** Its pool has no room for a replacement until the source has gone. */
  atLimit: z.literal(true).optional(),
  /** How many pods each workload had before the first eviction, for those whose controller cannot be asked. */
  replicas: z.record(z.string(), z.number()).optional(),
  /** The workloads whose pods may not be released, or whose successors have no place beside them, and so go without a surge. */
  withoutSurge: z.array(z.string()).optional(),
  /** Since when the check before acting has failed. */
  doubtedAt: z.number().optional(),
  /** Until then one invocation may be evicting for it, and no other may. */
  leaseUntil: z.number().optional(),
});
export type Move = z.infer<typeof moveSchema>;
export type Reason = Move['reason'];
export type Proposal = Pick<
  Move,
  'reason' | 'message' | 'sources' | 'shapes' | 'orders' | 'placements' | 'saving' | 'later' | 'deadline' | 'atLimit'
>;

const setbackSchema = z.object({
  pool: z.string(),
  reason: moveSchema.shape.reason,
  count: z.int().positive(),
  until: z.number(),
  cause: z.string(),
});
export type Setback = z.infer<typeof setbackSchema>;

const searchSchema = z.object({
  /** Of all that the search depended on. */
  fingerprint: z.string(),
  at: z.number(),
  /** The trial that comes next, and how many are left before every one has failed on this fingerprint. */
  cursor: z.int(),
  left: z.int(),
  /** When a move that it found will be worth its evictions. */
  worthAt: z.number().optional(),
});
export type Search = z.infer<typeof searchSchema>;

/** A drifted or expired node that takes no new pods while it waits for those that it has. */
const closureSchema = z.object({ node: z.string(), pool: z.string(), at: z.number() });
export type Closure = z.infer<typeof closureSchema>;

export const movesSchema = z.object({
  moves: z.array(moveSchema),
  setbacks: z.array(setbackSchema),
  closed: z.array(closureSchema),
  /** The shapes whose successors did not become ready, how many times in a row, and until when their pods stay. */
  unwell: z.array(z.object({ shape: z.string(), count: z.int().positive(), until: z.number() })).optional(),
  search: searchSchema.optional(),
  /** No move is made in stages until then. */
  stagingWait: z.object({ count: z.int().positive(), until: z.number() }).optional(),
  /** For `joiner status`. Nothing acts on it. */
  lastDecision: z.object({ at: z.number(), message: z.string(), withheld: z.string().optional() }).optional(),
});
export type Moves = z.infer<typeof movesSchema>;

export const NO_MOVES: Moves = { moves: [], setbacks: [], closed: [] };

const FIRST_SETBACK = 2 * MINUTE;
const LONGEST_SETBACK = 6 * HOUR;

export function isConsolidation(reason: Reason): boolean {
  return reason === 'Empty' || reason === 'Underutilized';
}

export function newMove(proposal: Proposal, id: string, now: number): Move {
  return { ...proposal, id, phase: 'buying', startedAt: now, progressAt: now, replacements: [] };
}

export function sourceNames({ sources }: Pick<Move, 'sources'>): string[] {
  return sources.map(({ node }) => node);
}

/** The nodes that later stages take pods from or bring pods to. */
export function laterNodes({ later }: Move): string[] {
  return later ? [...sourceNames(later), ...Object.keys(later.placements)] : [];
}

function concerns(setback: Setback, { sources, reason }: Move): boolean {
  return setback.reason === reason && sources.some(({ pool }) => pool === setback.pool);
}

export function withoutSetback(setbacks: readonly Setback[], move: Move): Setback[] {
  return setbacks.filter((setback) => !concerns(setback, move));
}

/** A move that wasted a VM or an eviction holds its pools back, for twice as long each time in a row. */
export function withSetback(
  setbacks: readonly Setback[],
  move: Move,
  cause: string,
  now: number,
  first = FIRST_SETBACK,
): Setback[] {
  const added = [...new Set(move.sources.map(({ pool }) => pool))].map((pool) => {
    const before = setbacks.find((setback) => setback.pool === pool && concerns(setback, move))?.count ?? 0;
    const until = now + Math.min(LONGEST_SETBACK, first * 2 ** before);
    return { pool, reason: move.reason, count: before + 1, until, cause };
  });
  return [...withoutSetback(setbacks, move).filter(({ until }) => now < until + LONGEST_SETBACK), ...added];
}

export function reservationFor(move: Move, pods: Reservation['pods']): Reservation {
  return { moveId: move.id, sources: [...sourceNames(move), ...(move.later ? sourceNames(move.later) : [])], pods };
}
