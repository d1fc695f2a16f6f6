// A refusal marks one family, and a region has dozens. After a few, the rest are presumed to be short there too.
import { ZONELESS } from '../../api/labels.ts';
import { remembered } from '../../base/memo.ts';
import type { InstanceType, Offering } from './instance-type.ts';

export const SOLD_OUT_FAMILIES = 4;

export type Place = Pick<Offering, 'zone' | 'capacityType'>;

interface Refusal {
  family?: string;
  instanceType: string;
}

/** GPUs are often short where nothing else is, so their refusals count only against other GPUs. */
function isGpuSize(name: string): boolean {
  return name.startsWith('Standard_N');
}

export function withSoldOut(types: InstanceType[], refusalsIn: (place: Place) => Refusal[]): InstanceType[] {
  const zones = new Set<string>();
  for (const { offerings } of types) for (const { zone } of offerings) if (zone !== ZONELESS) zones.add(zone);
  const known = new Map<string, boolean>();
  const isSoldOut = ({ zone, capacityType }: Place, isGpu: boolean): boolean =>
    remembered(known, `${zone} ${capacityType} ${isGpu}`, () => {
      const refusals = refusalsIn({ zone, capacityType }).filter((each) => isGpu || !isGpuSize(each.instanceType));
      if (new Set(refusals.map(({ family }) => family)).size >= SOLD_OUT_FAMILIES) return true;
      // A zoneless VM stands in one of the zones.
      return (
        zone === ZONELESS && zones.size > 0 && [...zones].every((zone) => isSoldOut({ zone, capacityType }, isGpu))
      );
    });
  return types.map((type) => {
    const isShort = (offering: Offering): boolean => isSoldOut(offering, isGpuSize(type.name));
    if (!type.offerings.some(isShort)) return type;
    return { ...type, offerings: type.offerings.map((each) => (isShort(each) ? { ...each, soldOut: true } : each)) };
  });
}
