import { AzureLabel } from '../../api/azure-labels.ts';
import { Label } from '../../api/labels.ts';
import type { NodeOverlay } from '../../api/node-overlay.ts';
import { toResources } from '../../api/quantity.ts';
import type { Labels } from '../model/pod-shape.ts';
import type { Resources } from '../model/resources.ts';
import { canonicalKey, nodeMeetsAll } from '../model/rules.ts';
import type { InstanceType, Offering } from './instance-type.ts';
import { UNPRICED } from './prices.ts';

/** The labels that a size and an offering decide. Any other can only come from a pool. */
const OFFERING_KEYS = new Set<string>([
  ...[Label.instanceType, Label.arch, Label.os, Label.region, Label.zone, Label.diskZone, Label.capacityType],
  ...Object.values(AzureLabel).filter((key) => key !== AzureLabel.nodeClass && key !== AzureLabel.mode),
]);

function dependsOnPool(overlay: NodeOverlay): boolean {
  return overlay.spec.requirements.some(({ key }) => !OFFERING_KEYS.has(canonicalKey(key)));
}

export function heaviestFirst(a: NodeOverlay, b: NodeOverlay): number {
  return (b.spec.weight ?? 0) - (a.spec.weight ?? 0) || (a.metadata.name < b.metadata.name ? -1 : 1);
}

function adjust(price: number, adjustment: string): number {
  const amount = Number.parseFloat(adjustment);
  const adjusted = adjustment.endsWith('%') ? price * (1 + amount / 100) : price + amount;
  return Math.max(0, Number(adjusted.toFixed(9)));
}

/** Starts from Azure's price, so that a pool's overlays replace the class's and never add to them. */
function reprice(offering: Offering, matching: readonly NodeOverlay[]): Offering {
  const { price, priceAdjustment } = matching.find(({ spec }) => spec.price ?? spec.priceAdjustment)?.spec ?? {};
  const listPrice = offering.listPrice ?? offering.price;
  if (price !== undefined) return { ...offering, listPrice, price: Number(price), unpriced: undefined };
  if (priceAdjustment === undefined) return offering;
  if (listPrice === UNPRICED) return { ...offering, price: UNPRICED, unpriced: true };
  return { ...offering, listPrice, price: adjust(listPrice, priceAdjustment) };
}

function hugePagesIn(capacity: Resources): number {
  return Object.entries(capacity).reduce((sum, [name, bytes]) => sum + (name.startsWith('hugepages-') ? bytes : 0), 0);
}

function overlay(type: InstanceType, overlays: readonly NodeOverlay[], poolLabels: Labels): InstanceType {
  const matchedSomewhere = new Set<NodeOverlay>();
  const offerings = type.offerings.map((offering) => {
    const labels = { ...poolLabels, ...type.labels, ...offering.labels };
    const matching = overlays.filter(({ spec }) => nodeMeetsAll(spec.requirements, labels));
    for (const match of matching) matchedSomewhere.add(match);
    return reprice(offering, matching);
  });
  if (matchedSomewhere.size === 0) return type;
  const lightestFirst = overlays.filter((candidate) => matchedSomewhere.has(candidate)).reverse();
  const extra = Object.fromEntries(lightestFirst.flatMap(({ spec }) => Object.entries(toResources(spec.capacity))));
  const capacity = { ...type.capacity, ...extra };
  // The kubelet takes huge pages off the memory that is allocatable.
  const memory = (type.allocatable.memory ?? 0) - (hugePagesIn(capacity) - hugePagesIn(type.capacity));
  return { ...type, offerings, capacity, allocatable: { ...type.allocatable, ...extra, memory: Math.max(0, memory) } };
}

/** Applies the overlays that hold for every pool, and leaves the rest on each size for `withPoolOverlays`. */
export function withOverlays(types: InstanceType[], overlays: readonly NodeOverlay[]): InstanceType[] {
  if (overlays.length === 0) return types;
  const ordered = overlays.toSorted(heaviestFirst);
  const general = ordered.filter((candidate) => !dependsOnPool(candidate));
  const overlaid = types.map((type) => overlay(type, general, {}));
  return general.length === ordered.length ? overlaid : overlaid.map((type) => ({ ...type, poolOverlays: ordered }));
}

export function withPoolOverlays(types: readonly InstanceType[], poolLabels: Labels): readonly InstanceType[] {
  if (!types.some((type) => type.poolOverlays)) return types;
  return types.map((type) => overlay(type, type.poolOverlays ?? [], poolLabels));
}
