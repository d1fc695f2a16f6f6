import { isSameId, parseResourceId } from '../../shared/base/resource-id.ts';
import type { ReservedPlace } from '../../shared/domain/catalogue/reserved-capacity.ts';
import { fails, holds, type Verdict } from '../../shared/domain/model/conditions.ts';
import type { Services } from '../../shared/services/services.ts';

export const GROUP_READY = 'CapacityReservationGroupReady';

export interface ReservedCapacity {
  places?: ReservedPlace[];
  verdict: Verdict;
}

/** The sizes and zones that a capacity reservation group holds. Throws when Azure cannot say. */
export async function readReservedCapacity(
  { region, options }: Pick<Services, 'region' | 'options'>,
  id: string,
): Promise<ReservedCapacity> {
  if (!isSameId(parseResourceId(id)?.subscriptionId, options.azure.subscriptionId))
    return { verdict: fails(GROUP_READY, 'OtherSubscription', `${id} is not in the nodes' subscription`) };
  const places = await region.listCapacityReservations(id);
  if (!places) return { verdict: fails(GROUP_READY, 'GroupNotFound', `There is no group ${id}`) };
  if (places.length === 0)
    return { verdict: fails(GROUP_READY, 'GroupEmpty', `${id} reserves nothing in this region`) };
  return { places, verdict: holds(GROUP_READY) };
}
