// A class that names a capacity reservation group launches only what that group holds.

import { z } from 'zod';
import { ZONELESS } from '../../api/labels.ts';
import type { Offering } from './instance-type.ts';

/** `zone` is ARM's, such as `1`, and absent in a group without zones. */
export const reservedPlaceSchema = z.object({ size: z.string(), zone: z.string().optional() });
export type ReservedPlace = z.infer<typeof reservedPlaceSchema>;

/** `places` is undefined when the group cannot be read, as in a plan from files. */
export function inReservedGroup(
  offerings: readonly Offering[],
  size: string,
  location: string,
  places: readonly ReservedPlace[] | undefined,
): Offering[] {
  const zones = places
    ?.filter((place) => place.size.toLowerCase() === size.toLowerCase())
    .map(({ zone }) => (zone === undefined ? ZONELESS : `${location}-${zone}`));
  // The planner buys a zoneless node unasked only of a size that has no zones.
  const possible = zones?.includes(ZONELESS) ? offerings.filter(({ zone }) => zone === ZONELESS) : offerings;
  return possible.map((offering) =>
    offering.capacityType !== 'spot' && (zones?.includes(offering.zone) ?? true)
      ? offering
      : { ...offering, unavailable: "it is not in the class's capacity reservation group" },
  );
}
