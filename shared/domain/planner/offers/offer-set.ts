import { remembered } from '../../../base/memo.ts';
import { fits, fitsBoth, type Vector } from '../vector.ts';
import { type NodeOffer, undominated } from './offer.ts';

/** Makes the sets over one list of offers. Equal sets are one object, so what is worked out for a set is kept. */
export class OfferSets {
  /** In the order of their bits. */
  readonly offers: readonly NodeOffer[];
  readonly all: OfferSet;
  readonly none: OfferSet;
  private readonly byHash = new Map<number, OfferSet[]>();
  count = 0;

  constructor(offers: readonly NodeOffer[]) {
    this.offers = offers;
    this.all = this.of(offers);
    this.none = this.of([]);
  }

  of(members: readonly NodeOffer[]): OfferSet {
    const words = new Int32Array(Math.ceil(this.offers.length / 32));
    for (const { bit } of members) words[bit >>> 5] = (words[bit >>> 5] as number) | (1 << bit);
    return this.intern(0, words);
  }

  /** The set whose words from `offset` on are these, and all others zero. */
  intern(offset: number, padded: Int32Array): OfferSet {
    let [first, end] = [0, padded.length];
    while (end > 0 && padded[end - 1] === 0) end--;
    while (first < end && padded[first] === 0) first++;
    const words = end - first === padded.length ? padded : padded.slice(first, end);
    const start = end === 0 ? 0 : offset + first;
    let hash = start;
    for (let i = 0; i < words.length; i++) hash = (Math.imul(hash, 31) + (words[i] as number)) | 0;
    const alike = remembered(this.byHash, hash, () => []);
    const known = alike.find(
      (set) =>
        set.start === start && set.words.length === words.length && set.words.every((word, i) => word === words[i]),
    );
    if (known) return known;
    const set = new OfferSet(this, start, words, this.count++);
    alike.push(set);
    return set;
  }
}

/** Every node rule comes down to a set of offers, and combining rules to intersecting sets. */
export class OfferSet {
  /** For keys only. It depends on earlier plans, so nothing may be ordered by it. */
  readonly id: number;
  readonly start: number;
  readonly words: Int32Array;
  readonly isEmpty: boolean;
  private readonly sets: OfferSets;
  private readonly intersections = new Map<OfferSet, OfferSet>();
  private readonly differences = new Map<OfferSet, OfferSet>();
  private readonly unions = new Map<OfferSet, OfferSet>();
  private listed?: NodeOffer[];
  private worthBuying?: NodeOffer[];
  private largestRooms?: Vector[];

  constructor(sets: OfferSets, start: number, words: Int32Array, id: number) {
    this.sets = sets;
    this.start = start;
    this.words = words;
    this.id = id;
    this.isEmpty = words.length === 0;
  }

  has({ bit }: NodeOffer): boolean {
    return (this.wordAt(bit >>> 5) & (1 << bit)) !== 0;
  }

  meets(other: OfferSet): boolean {
    return !this.and(other).isEmpty;
  }

  and(other: OfferSet): OfferSet {
    if (other === this) return this;
    const start = Math.max(this.start, other.start);
    const end = Math.min(this.end, other.end);
    if (start >= end) return this.sets.none;
    return this.intersections.get(other) ?? this.combine(other, start, end, (a, b) => a & b, this.intersections);
  }

  without(other: OfferSet): OfferSet {
    return this.differences.get(other) ?? this.combine(other, this.start, this.end, (a, b) => a & ~b, this.differences);
  }

  or(other: OfferSet): OfferSet {
    if (this.isEmpty || other.isEmpty) return this.isEmpty ? other : this;
    const [start, end] = [Math.min(this.start, other.start), Math.max(this.end, other.end)];
    return this.unions.get(other) ?? this.combine(other, start, end, (a, b) => a | b, this.unions);
  }

  where(test: (offer: NodeOffer) => boolean): OfferSet {
    return this.sets.of(this.members.filter(test));
  }

  /** Cheapest first. */
  get members(): readonly NodeOffer[] {
    if (this.listed) return this.listed;
    this.listed = [];
    for (let i = 0; i < this.words.length; i++) {
      for (let word = this.words[i] as number; word !== 0; word &= word - 1) {
        this.listed.push(this.sets.offers[(this.start + i) * 32 + 31 - Math.clz32(word & -word)] as NodeOffer);
      }
    }
    return this.listed.sort((first, second) => first.index - second.index);
  }

  /** The members that no other beats on both cost and room, cheapest first. */
  get efficient(): readonly NodeOffer[] {
    this.worthBuying ??= undominated(this.members);
    return this.worthBuying;
  }

  /** Whether any member has room for the load. */
  holds(load: Vector): boolean {
    for (const room of this.largestRooms ?? this.findLargestRooms()) if (fits(load, room)) return true;
    return false;
  }

  holdsBoth(load: Vector, extra: Vector): boolean {
    for (const room of this.largestRooms ?? this.findLargestRooms()) if (fitsBoth(load, extra, room)) return true;
    return false;
  }

  private findLargestRooms(): Vector[] {
    this.largestRooms = this.efficient
      .filter((offer, at, list) => !list.some((other, i) => i > at && fits(offer.room, other.room)))
      .map((offer) => offer.room);
    return this.largestRooms;
  }

  private get end(): number {
    return this.start + this.words.length;
  }

  private wordAt(position: number): number {
    const at = position - this.start;
    return at >= 0 && at < this.words.length ? (this.words[at] as number) : 0;
  }

  private combine(
    other: OfferSet,
    start: number,
    end: number,
    operate: (own: number, others: number) => number,
    results: Map<OfferSet, OfferSet>,
  ): OfferSet {
    const words = new Int32Array(end - start);
    for (let at = start; at < end; at++) words[at - start] = operate(this.wordAt(at), other.wordAt(at));
    const set = this.sets.intern(start, words);
    results.set(other, set);
    return set;
  }
}
