import { DAY } from '../base/time.ts';
import { type Claim, claimSchema } from '../domain/claims/claim.ts';
import { Collection, type StateAccess } from './collection.ts';
import { migrateOrder } from './format-2.ts';
import type { LongList } from './long-list.ts';

// Outlives a message replayed a week on, so that a claim that has gone is never expanded again.
const TOMBSTONE_LIFETIME = 8 * DAY;

type Group = 'active' | 'settled' | 'gone';

function groupOf(claim: Claim): Group {
  if (claim.phase === 'gone') return 'gone';
  return claim.phase === 'open' && claim.settled ? 'settled' : 'active';
}

export class Claims {
  readonly #access: StateAccess;
  readonly #items: Collection<Claim>;
  readonly #active: LongList<Claim>;
  readonly #live: LongList<Claim>;

  constructor(access: StateAccess) {
    this.#access = access;
    this.#items = new Collection(access, {
      container: 'claims',
      kind: 'claim',
      formatVersion: 2,
      migrate: migrateOrder,
      schema: claimSchema,
      group: groupOf,
      keptOpen: 500,
      expiresAt: (claim) => (claim.goneAt === undefined ? undefined : claim.goneAt + TOMBSTONE_LIFETIME),
    });
    this.#active = this.#items.longList(['active']);
    // A claim moves from active to settled and back to active. Reading in that order, none slips between the lists.
    this.#live = this.#items.longList(['active', 'settled', 'active']);
  }

  async get(name: string): Promise<Claim | undefined> {
    return (await this.#items.get(name))?.value;
  }

  /** Claims that are starting, newly open or terminating. */
  listActive(): Promise<Claim[]> {
    return this.#active.read();
  }

  /** Every claim that has not gone. */
  listLive(): Promise<Claim[]> {
    return this.#live.read();
  }

  /** ConflictError when the name is taken. */
  async create(claim: Claim): Promise<void> {
    await this.#items.create(claim.name, claim);
  }

  /** Writes a claim that was rebuilt from its VM, unless the stored one has reached that VM's attempt meanwhile. */
  async restore(claim: Claim): Promise<void> {
    await this.#items.update(claim.name, (current) =>
      (current?.attempt?.number ?? 0) < (claim.attempt?.number ?? 0) ? claim : undefined,
    );
  }

  /** Applies a transition to the stored claim. Undefined when it did not apply, or there is no such claim. */
  async change(name: string, transition: (claim: Claim) => Claim | undefined): Promise<Claim | undefined> {
    let changed: Claim | undefined;
    await this.#items.update(name, (current) => {
      const next = current && transition(current);
      // It serves as the claim's version too, so it rises even within a millisecond, or on a clock that is behind.
      changed = next && { ...next, updatedAt: Math.max(this.#access.clock.now(), next.updatedAt + 1) };
      return changed;
    });
    return changed;
  }
}
