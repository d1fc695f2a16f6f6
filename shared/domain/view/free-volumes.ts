// A claim whose volume nothing will make must take one that is free. Each can be taken once, so claims are matched to
// them together, before any pod is planned.
import type { ClaimSpec } from '../../api/core/storage.ts';
import { Label } from '../../api/labels.ts';
import { parseQuantity } from '../../api/quantity.ts';
import { at } from '../../base/at.ts';
import { compareText, remembered } from '../../base/memo.ts';
import type { Labels, PodShape, Selector } from '../model/pod-shape.ts';
import { asRequirements, canonicalKey, isZoneKey, matchesSelector, nodeValueMeets } from '../model/rules.ts';
import { toSelector } from './selectors.ts';

export interface FreeVolume {
  storageClassName: string;
  accessModes: string[];
  volumeMode?: string;
  bytes: number;
  labels: Labels;
  keptFor?: string;
  /** Equal for volumes that the same nodes can reach. */
  place: string;
  terms: Selector[];
  disk: boolean;
}

export interface WantedVolume {
  /** `namespace/name`. */
  claim?: string;
  spec: ClaimSpec;
  className: string;
}

/** The claims of one pod. */
export interface VolumeSeeker {
  rules: Pick<PodShape, 'nodeSelector' | 'nodeTerms'>;
  wanted: (WantedVolume & { claim: string })[];
}

export function suitableVolumes(
  { claim, spec, className }: WantedVolume,
  volumes: readonly FreeVolume[],
): FreeVolume[] {
  const bytes = parseQuantity(spec.resources?.requests?.storage ?? 0) ?? 0;
  const selector = toSelector(spec.selector) ?? [];
  const suitable = volumes.filter(
    (volume) =>
      volume.storageClassName === className &&
      volume.bytes >= bytes &&
      (volume.volumeMode === 'Block') === (spec.volumeMode === 'Block') &&
      (volume.keptFor === undefined ? matchesSelector(selector, volume.labels) : volume.keptFor === claim) &&
      (spec.accessModes ?? []).every((mode) => volume.accessModes.includes(mode)),
  );
  const kept = suitable.filter(({ keptFor }) => keptFor !== undefined);
  return kept.length > 0 ? kept : suitable;
}

/** False when the pod's own rules refuse every value that the volume allows of some label. */
function mayReach({ nodeSelector, nodeTerms }: VolumeSeeker['rules'], { terms }: FreeVolume): boolean {
  if (terms.length === 0 || (!nodeSelector && !nodeTerms)) return true;
  const keyOf = (key: string): string => (isZoneKey(key) ? Label.zone : canonicalKey(key));
  const agree = (own: Selector, term: Selector): boolean =>
    term.every(
      ({ key, operator, values = [] }) =>
        operator !== 'In' ||
        values.some((value) => own.every((rule) => keyOf(rule.key) !== keyOf(key) || nodeValueMeets(rule, value))),
    );
  return (nodeTerms?.length ? nodeTerms : [[]]).some((own) =>
    terms.some((term) => agree([...asRequirements(nodeSelector), ...own], term)),
  );
}

/** No node is bought for such a volume, and the scheduler knows better which of them has room beside it. */
function isOnOneNode({ terms }: FreeVolume): boolean {
  return terms.length > 0 && terms.every((term) => term.some(({ key }) => key === Label.hostname));
}

/** The volumes that suit claims of one kind. */
interface Stock {
  size: number;
  /** By place, those that may not have been taken yet, the smallest last. */
  left: Map<string, FreeVolume[]>;
  /** One from each place where any such claim may go, whatever the others do. */
  plentiful: FreeVolume[];
}

function stockOf(suitable: readonly FreeVolume[], rivals: number): Stock {
  const left = new Map<string, FreeVolume[]>();
  for (const volume of suitable.toSorted((a, b) => b.bytes - a.bytes || compareText(a.place, b.place)))
    remembered(left, volume.place, (): FreeVolume[] => []).push(volume);
  const plentiful = [...left.values()].flatMap(([first, ...others]) =>
    first && (others.length + 1 >= rivals || isOnOneNode(first)) ? first : [],
  );
  return { size: suitable.length, left, plentiful };
}

/** By claim, volumes that stand for the places where it can count on one. None when all that suit it are taken. */
export function matchFreeVolumes(
  seekers: readonly VolumeSeeker[],
  volumes: readonly FreeVolume[],
): Map<string, readonly FreeVolume[]> {
  const rivals = new Map<string, Set<string>>();
  for (const { claim, className } of seekers.flatMap(({ wanted }) => wanted))
    remembered(rivals, className, () => new Set<string>()).add(claim);
  const reserved = new Set(volumes.map(({ keptFor }) => keptFor));
  const stocks = new Map<string, Stock>();
  const stockFor = (
    { nodeSelector, nodeTerms }: VolumeSeeker['rules'],
    wanted: VolumeSeeker['wanted'][number],
  ): Stock => {
    const { claim, spec, className } = wanted;
    return remembered(stocks, JSON.stringify([nodeSelector, nodeTerms, spec, reserved.has(claim) && claim]), () => {
      const suitable = suitableVolumes(wanted, volumes);
      const inReach = suitable.filter((volume) => mayReach({ nodeSelector, nodeTerms }, volume));
      return stockOf(inReach, rivals.get(className)?.size ?? 0);
    });
  };
  const inTurn = seekers
    .map(({ rules, wanted }) => wanted.map((each) => ({ claim: each.claim, stock: stockFor(rules, each) })))
    .map((claims) => ({ claims, choices: claims.reduce((least, { stock }) => Math.min(least, stock.size), Infinity) }))
    .sort((a, b) => a.choices - b.choices);

  const matches = new Map<string, readonly FreeVolume[]>();
  const taken = new Set<FreeVolume>();
  const takenIn = new Map<string, number>();
  for (const { claims } of inTurn) {
    let beside: string | undefined;
    for (const { claim, stock } of claims) {
      if (matches.has(claim)) continue;
      // A pod's volumes keep together. Different pods go to different places, as a spread would have them.
      const rankOf = (place: string, left: number): number => {
        if (place === beside) return -1;
        return left < claims.length ? taken.size + 1 : (takenIn.get(place) ?? 0);
      };
      const volume = bestOf(stock, taken, rankOf);
      if (volume) {
        taken.add(volume);
        takenIn.set(volume.place, (takenIn.get(volume.place) ?? 0) + 1);
        beside = volume.place;
      }
      matches.set(claim, volume ? withPlaceOf(volume, stock.plentiful) : []);
    }
  }
  return matches;
}

function bestOf(
  { left }: Stock,
  taken: ReadonlySet<FreeVolume>,
  rankOf: (place: string, left: number) => number,
): FreeVolume | undefined {
  let best: { volume: FreeVolume; rank: number } | undefined;
  for (const [place, volumes] of left) {
    while (volumes.length > 0 && taken.has(at(volumes, volumes.length - 1))) volumes.pop();
    const [volume, rank] = [volumes.at(-1), rankOf(place, volumes.length)];
    if (volume && (!best || rank < best.rank)) best = { volume, rank };
  }
  return best?.volume;
}

function withPlaceOf(volume: FreeVolume, others: readonly FreeVolume[]): readonly FreeVolume[] {
  return others.some(({ place }) => place === volume.place) ? others : [volume, ...others];
}
