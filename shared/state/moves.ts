import { type Move, type Moves, movesSchema, NO_MOVES } from '../domain/disruption/move.ts';
import { Collection, type StateAccess, type Versioned } from './collection.ts';
import { migrateMoves } from './format-2.ts';

const KEY = 'moves';

function items(access: StateAccess): Collection<Moves> {
  return new Collection(access, {
    container: 'state',
    kind: 'moves',
    formatVersion: 2,
    schema: movesSchema,
    migrate: migrateMoves,
  });
}

/** The moves in flight, the pools that are held back, and the last decision. */
export async function readMoves(access: StateAccess): Promise<Moves> {
  return (await items(access).get(KEY))?.value ?? NO_MOVES;
}

/** One invocation's hold on the item that has every move. Its etag is what enforces the budgets. */
export class MoveStore {
  readonly #items: Collection<Moves>;
  #stored: Versioned<Moves> | undefined;

  private constructor(collection: Collection<Moves>, stored: Versioned<Moves> | undefined) {
    this.#items = collection;
    this.#stored = stored;
  }

  static async open(access: StateAccess): Promise<MoveStore> {
    const collection = items(access);
    return new MoveStore(collection, await collection.get(KEY));
  }

  get state(): Moves {
    return this.#stored?.value ?? NO_MOVES;
  }

  /** ConflictError when another invocation has written since, and this one must then stop. */
  async write(change: Partial<Moves>): Promise<void> {
    const next = { ...this.state, ...change };
    this.#stored = await (this.#stored ? this.#items.replace(this.#stored, next) : this.#items.create(KEY, next));
  }

  /** Stores these moves in place of those with their ids. */
  put(changed: readonly Move[], also: Partial<Moves> = {}): Promise<void> {
    const moves = this.state.moves.map((move) => changed.find(({ id }) => id === move.id) ?? move);
    return this.write({ ...also, moves });
  }

  remove(move: Move, also: Partial<Moves> = {}): Promise<void> {
    return this.write({ ...also, moves: this.state.moves.filter(({ id }) => id !== move.id) });
  }
}
