import { expect, it } from 'vitest';
import { claimSchema } from '../../../shared/domain/claims/claim.ts';
import { EMPTY_LEDGER, expandCommit, ledgerSchema } from '../../../shared/domain/claims/ledger.ts';
import { migrateLedger, migrateMoves, migrateOrder } from '../../../shared/state/format-2.ts';
import { aClaim } from '../../support/claims.ts';

const sources = ['joiner-a-1', 'joiner-b-1'];
const [{ id: moveId }] = migrateMoves({ moves: [{ id: 'old', sources: sources.map((node) => ({ node })) }] }).moves;
const reservation = { moveId, sources, pods: { web: 3 } };

it('turns the room that an old node kept into a reservation, and does not take the node for a replacement', () => {
  const stored = aClaim({ cause: 'pending-pods', phase: 'open', pods: { web: 3 }, replaces: sources });
  expect(claimSchema.parse(migrateOrder(stored))).toEqual({ ...stored, replaces: undefined, reservation });
});

it('ties the replacements of a commit that was left open to their move', () => {
  const order = aClaim({ cause: 'replacement', pods: { web: 3 }, replaces: sources });
  const openCommit = { id: 'commit1', at: 0, firstSlot: 0, orders: [{ order, count: 2 }] };
  const ledger = ledgerSchema.parse(migrateLedger({ ...EMPTY_LEDGER, openCommit }));
  expect(expandCommit(ledger.openCommit)).toMatchObject(Array(2).fill({ replaces: sources, reservation }));
});
