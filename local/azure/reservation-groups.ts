import type { ReservedPlace } from '../../shared/domain/catalogue/reserved-capacity.ts';
import { describeSku } from '../../shared/domain/catalogue/skus.ts';
import { ArmFault, type Cloud, notFound } from './protocol.ts';
import type { VmRequest } from './vm-request.ts';

/** Capacity reservation groups. Their quantities are left out, since Azure lets a group be overallocated. */
export class ReservationGroups {
  readonly #cloud: Cloud;
  readonly #skus: readonly unknown[];
  readonly #groups = new Map<string, readonly ReservedPlace[]>();

  constructor(cloud: Cloud, skus: readonly unknown[]) {
    this.#cloud = cloud;
    this.#skus = skus;
  }

  set(id: string, places: readonly ReservedPlace[]): void {
    this.#groups.set(id.toLowerCase(), places);
  }

  /** A group that is only assumed holds every size in each of its zones. */
  places(id: string): readonly ReservedPlace[] {
    if (this.#cloud.assumeResources && !this.#groups.has(id.toLowerCase())) {
      const sizes = this.#skus.flatMap((sku) => describeSku(sku, this.#cloud.location) ?? []);
      this.set(
        id,
        sizes.flatMap(({ name, zones }) => zones.map((zone) => ({ size: name, zone }))),
      );
    }
    const places = this.#groups.get(id.toLowerCase());
    if (!places) throw notFound(id);
    return places;
  }

  check({ zones, properties }: VmRequest): void {
    const id = properties.capacityReservation?.capacityReservationGroup.id;
    if (id === undefined) return;
    const refuse = (message: string): ArmFault => new ArmFault(409, 'OperationNotAllowed', message);
    if (properties.priority === 'Spot' || properties.additionalCapabilities?.ultraSSDEnabled)
      throw refuse('A Spot VM, or one with Ultra Disks, cannot use a capacity reservation.');
    const wanted = properties.hardwareProfile.vmSize.toLowerCase();
    if (!this.places(id).some(({ size, zone }) => size.toLowerCase() === wanted && zone === zones[0]))
      throw refuse(`The capacity reservation group ${id} has no reservation of this size and zone.`);
  }
}
