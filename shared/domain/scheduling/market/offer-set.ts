import { remembered } from '../memo.ts';
import { fits, type Vector } from '../vector.ts';
import { type Offer, undominated } from './offer.ts';

/** Makes the sets over one list of offers. Equal sets are one object, so what is worked out for a set is kept. */
export class OfferSets {
  readonly offers: readonly Offer[];
  readonly all: OfferSet;
  readonly none: OfferSet;
  private readonly byHash = new Map<number, OfferSet[]>();
  count = 0;

  constructor(offers: readonly Offer[]) {
    this.offers = offers;
    this.all = this.of(offers);
    this.none = this.of([]);
  }

  of(members: readonly Offer[]): OfferSet {
    const words = new Int32Array(Math.ceil(this.offers.length / 32));
    for (const { index } of members) words[index >>> 5] = (words[index >>> 5] as number) | (1 << index);
    return this.intern(words);
  }

  intern(words: Int32Array): OfferSet {
    let hash = 0;
    for (let i = 0; i < words.length; i++) hash = (Math.imul(hash, 31) + (words[i] as number)) | 0;
    const alike = remembered(this.byHash, hash, () => []);
    const known = alike.find((set) => set.words.every((word, i) => word === words[i]));
    if (known) return known;
    const set = new OfferSet(this, words, this.count++);
    alike.push(set);
    return set;
  }
}

/** Every node rule comes down to a set of offers, and combining rules to intersecting sets. */
export class OfferSet {
  /** For keys only. It depends on earlier plans, so nothing may be ordered by it. */
  readonly id: number;
  readonly words: Int32Array;
  readonly isEmpty: boolean;
  private readonly sets: OfferSets;
  private readonly intersections = new Map<OfferSet, OfferSet>();
  private readonly differences = new Map<OfferSet, OfferSet>();
  private listed?: Offer[];
  private worthBuying?: Offer[];
  private largestRooms?: Vector[];

  constructor(sets: OfferSets, words: Int32Array, id: number) {
    this.sets = sets;
    this.words = words;
    this.id = id;
    this.isEmpty = words.every((word) => word === 0);
  }

  has({ index }: Offer): boolean {
    return ((this.words[index >>> 5] as number) & (1 << index)) !== 0;
  }

  meets(other: OfferSet): boolean {
    return this.words.some((word, i) => (word & (other.words[i] as number)) !== 0);
  }

  and(other: OfferSet): OfferSet {
    if (other === this) return this;
    return this.intersections.get(other) ?? this.combine(other, 0, this.intersections);
  }

  without(other: OfferSet): OfferSet {
    return this.differences.get(other) ?? this.combine(other, -1, this.differences);
  }

  or(other: OfferSet): OfferSet {
    const { all } = this.sets;
    return all.without(all.without(this).without(other));
  }

  where(test: (offer: Offer) => boolean): OfferSet {
    return this.sets.of(this.members.filter(test));
  }

  /** Cheapest first. */
  get members(): readonly Offer[] {
    if (this.listed) return this.listed;
    this.listed = [];
    for (let i = 0; i < this.words.length; i++) {
      for (let word = this.words[i] as number; word !== 0; word &= word - 1) {
        this.listed.push(this.sets.offers[i * 32 + 31 - Math.clz32(word & -word)] as Offer);
      }
    }
    return this.listed;
  }

  /** The members that no other beats on both cost and room, cheapest first. */
  get efficient(): readonly Offer[] {
    this.worthBuying ??= undominated(this.members);
    return this.worthBuying;
  }

  /** Whether any member has room for the load. */
  holds(load: Vector): boolean {
    this.largestRooms ??= this.efficient
      .filter((offer, at, list) => !list.some((other, i) => i > at && fits(offer.room, other.room)))
      .map((offer) => offer.room);
    for (const room of this.largestRooms) if (fits(load, room)) return true;
    return false;
  }

  private combine(other: OfferSet, flip: number, results: Map<OfferSet, OfferSet>): OfferSet {
    const set = this.sets.intern(this.words.map((word, i) => word & ((other.words[i] as number) ^ flip)));
    results.set(other, set);
    return set;
  }
}
