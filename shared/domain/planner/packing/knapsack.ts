import type { Item } from './items.ts';
import type { BinType, Pattern, Problem } from './problem.ts';
import type { Work } from './work.ts';

/** The most items that one filling chooses among, which keeps its cost level when there are thousands. */
const WINDOW = 128;
const MAX_SWAPS = 6;

/** What is still to be packed. */
export interface Stock {
  left: number[];
  /** The numbers of the items that may have some left, in the order in which they enter the window. */
  live: number[];
}

/** Fills one node with as much value as it can find: greedily, by what suits the room left, then by swaps. */
export class Knapsack {
  private readonly items: Item[];
  private readonly dimensions: number;
  private readonly room: Float64Array;
  // By slot, which is a place in the window.
  private readonly numbers = new Int32Array(WINDOW);
  private readonly values = new Float64Array(WINDOW);
  private readonly spare = new Float64Array(WINDOW);
  private readonly taken = new Float64Array(WINDOW);
  private readonly ruled = new Uint8Array(WINDOW);
  private readonly sizes: Float64Array;
  private slots = 0;
  private steps = 0;
  // By group.
  private readonly hostnameCounts: Float64Array;
  private readonly caps: Float64Array;
  /** How many items put a cap on it. */
  private readonly cappers: Int32Array;

  constructor({ items }: Problem) {
    this.items = items;
    this.dimensions = (items[0] as Item).size.length;
    this.room = new Float64Array(this.dimensions);
    this.sizes = new Float64Array(WINDOW * this.dimensions);
    const groups = items.reduce(
      (most, { adds, caps }) => Math.max(most, ...[...adds, ...caps].map(([group]) => group + 1)),
      0,
    );
    this.hostnameCounts = new Float64Array(groups);
    this.caps = new Float64Array(groups).fill(Number.POSITIVE_INFINITY);
    this.cappers = new Int32Array(groups);
    for (const [group] of items.flatMap(({ caps }) => caps)) this.cappers[group] = (this.cappers[group] as number) + 1;
  }

  /** `start`, in [0, 1), picks an item to put in first, and how many, which varies the result. */
  fill(binType: BinType, values: ArrayLike<number>, stock: Stock, work: Work, start?: number): Pattern | undefined {
    this.steps = 0;
    this.gather(binType, values, stock);
    if (start !== undefined && this.slots > 0) this.begin(start * this.slots);
    this.topUp();
    for (let swaps = 0; swaps < MAX_SWAPS && this.swap(); swaps++) this.topUp();
    const pattern: Pattern = { binType, items: [], counts: [] };
    for (let slot = 0; slot < this.slots; slot++) {
      const count = this.taken[slot] as number;
      if (count === 0) continue;
      pattern.items.push(this.numbers[slot] as number);
      pattern.counts.push(count);
      this.put(slot, -count);
    }
    work.spend(this.steps + 20);
    return pattern.items.length > 0 ? pattern : undefined;
  }

  private gather({ room, takes }: BinType, values: ArrayLike<number>, { left, live }: Stock): void {
    const { dimensions, sizes } = this;
    for (let d = 0; d < dimensions; d++) this.room[d] = room[d] as number;
    let slot = 0;
    let at = 0;
    for (; at < live.length && slot < WINDOW; at++) {
      const number = live[at] as number;
      if (left[number] === 0 || !takes[number] || (values[number] as number) <= 0) continue;
      const { size, adds, caps } = this.items[number] as Item;
      this.numbers[slot] = number;
      this.values[slot] = values[number] as number;
      this.spare[slot] = left[number] as number;
      this.ruled[slot] = adds.length + caps.length > 0 ? 1 : 0;
      for (let d = 0; d < dimensions; d++) sizes[slot * dimensions + d] = size[d] as number;
      slot++;
    }
    this.slots = slot;
    this.steps += at;
  }

  private begin(position: number): void {
    const slot = Math.floor(position);
    const most = Math.min(this.allowance(slot), Math.floor(this.copies(slot)));
    this.put(slot, Math.ceil((position - slot) * most));
  }

  /** How many of a slot's item the room would hold, as a fraction, or zero if not even one. */
  private copies(slot: number): number {
    const { dimensions, sizes, room } = this;
    let copies = 1e9;
    for (let d = 0, at = slot * dimensions; d < dimensions; d++, at++) {
      const size = sizes[at] as number;
      const left = room[d] as number;
      if (size > left) return 0;
      if (size * copies > left) copies = left / size;
    }
    return copies;
  }

  /** How many more of a slot's item the stock and the node's rules allow. */
  private allowance(slot: number): number {
    let most = this.spare[slot] as number;
    if (this.ruled[slot] === 0 || most === 0) return most;
    const { adds, caps } = this.items[this.numbers[slot] as number] as Item;
    for (const cap of caps) if ((this.hostnameCounts[cap[0]] as number) > cap[1]) return 0;
    for (const add of adds) {
      let limit = this.caps[add[0]] as number;
      for (const cap of caps) if (cap[0] === add[0] && cap[1] < limit) limit = cap[1];
      most = Math.min(most, Math.floor((limit - (this.hostnameCounts[add[0]] as number)) / add[1]));
    }
    return most;
  }

  private put(slot: number, count: number): void {
    const { dimensions, sizes, room } = this;
    for (let d = 0; d < dimensions; d++)
      room[d] = (room[d] as number) - (sizes[slot * dimensions + d] as number) * count;
    this.spare[slot] = (this.spare[slot] as number) - count;
    this.taken[slot] = (this.taken[slot] as number) + count;
    if (this.ruled[slot] === 1) this.applyRules(slot, count);
  }

  private applyRules(slot: number, count: number): void {
    const { adds, caps } = this.items[this.numbers[slot] as number] as Item;
    for (const add of adds) this.hostnameCounts[add[0]] = (this.hostnameCounts[add[0]] as number) + add[1] * count;
    if (count > 0) this.imposeCaps(slot);
    if (this.taken[slot] !== 0) return;
    const isSoleRule = caps.every((cap) => this.cappers[cap[0]] === 1);
    for (const cap of caps) this.caps[cap[0]] = Number.POSITIVE_INFINITY;
    if (isSoleRule) return;
    for (let other = 0; other < this.slots; other++) if (this.ruled[other] && this.taken[other]) this.imposeCaps(other);
  }

  private imposeCaps(slot: number): void {
    for (const cap of (this.items[this.numbers[slot] as number] as Item).caps) {
      this.caps[cap[0]] = Math.min(this.caps[cap[0]] as number, cap[1]);
    }
  }

  /** Adds the item that would be worth most if it filled all of the room left, a part at a time, until none fits. */
  private topUp(): void {
    for (;;) {
      let best = -1;
      let bestWorth = 0;
      for (let slot = 0; slot < this.slots; slot++) {
        if (this.spare[slot] === 0) continue;
        const worth = this.copies(slot) * (this.values[slot] as number);
        if (worth > bestWorth && this.allowance(slot) > 0) {
          best = slot;
          bestWorth = worth;
        }
      }
      this.steps += this.slots;
      if (best < 0) return;
      this.put(best, Math.min(this.allowance(best), Math.max(1, Math.floor(this.copies(best) / 2))));
    }
  }

  /** Makes the best exchange of one or two units for as many of another item as then fit. */
  private swap(): boolean {
    const best = { gain: 1e-9, out: -1, removed: 0, into: -1, added: 0 };
    for (let out = 0; out < this.slots; out++) {
      const most = Math.min(2, this.taken[out] as number);
      for (let removed = 1; removed <= most; removed++) {
        this.put(out, -1);
        const lost = (this.values[out] as number) * removed;
        for (let into = 0; into < this.slots; into++) {
          if (into === out || this.spare[into] === 0) continue;
          const copies = Math.floor(this.copies(into));
          if (copies * (this.values[into] as number) - lost <= best.gain) continue;
          const added = Math.min(copies, this.allowance(into));
          const gain = added * (this.values[into] as number) - lost;
          if (gain > best.gain) Object.assign(best, { gain, out, removed, into, added });
        }
        this.steps += this.slots;
      }
      if (most > 0) this.put(out, most);
    }
    if (best.out < 0) return false;
    this.put(best.out, -best.removed);
    this.put(best.into, best.added);
    return true;
  }
}
