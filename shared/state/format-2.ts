// Format 1 tied a claim to its move by the names of the move's sources, and format 2 does by the move's id. Each item
// is migrated alone, so both sides derive the same new id from those names.
import { z } from 'zod';
import { stableHash } from '../base/hash.ts';

const orderSchema = z.looseObject({
  cause: z.string(),
  pods: z.unknown(),
  replaces: z.array(z.string()).optional(),
});

const ledgerSchema = z.looseObject({
  openCommit: z.looseObject({ orders: z.array(z.looseObject({ order: orderSchema })) }).optional(),
});

const movesSchema = z.looseObject({
  moves: z.array(z.looseObject({ sources: z.array(z.looseObject({ node: z.string() })) })),
});

function moveIdOf(sources: readonly string[]): string {
  return stableHash(sources, 7);
}

// An item that does not read is passed on as it is, for its own schema to refuse.

/** For a claim too. `replaces` also stood on old nodes that only kept room. */
export function migrateOrder(value: unknown): unknown {
  const order = orderSchema.safeParse(value).data;
  if (!order?.replaces) return value;
  const { replaces: sources, cause, pods } = order;
  const reservation = { moveId: moveIdOf(sources), sources, pods };
  return { ...order, reservation, replaces: cause === 'replacement' ? sources : undefined };
}

export function migrateLedger(value: unknown): unknown {
  const ledger = ledgerSchema.safeParse(value).data;
  if (!ledger?.openCommit) return value;
  const orders = ledger.openCommit.orders.map((run) => ({ ...run, order: migrateOrder(run.order) }));
  return { ...ledger, openCommit: { ...ledger.openCommit, orders } };
}

export function migrateMoves(value: unknown): unknown {
  const state = movesSchema.safeParse(value).data;
  const moves = state?.moves.map((move) => ({ ...move, id: moveIdOf(move.sources.map(({ node }) => node)) }));
  return state ? { ...state, moves, closed: [] } : value;
}
