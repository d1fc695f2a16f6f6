import type { Services } from '../../shared/services/services.ts';
import { type OfferingsHead, offeringsHeads, REGION_KEY } from '../../shared/state/catalogue.ts';
import type { StateAccess } from '../../shared/state/collection.ts';
import { announceRevision } from '../../shared/state/revisions.ts';

const FIRST_HEAD: OfferingsHead = { revision: 0, announcedRevision: 0 };

export async function readHead(access: StateAccess): Promise<OfferingsHead> {
  return (await offeringsHeads(access).get(REGION_KEY))?.value ?? FIRST_HEAD;
}

/** `change` returns undefined to write nothing. */
export async function updateHead(
  access: StateAccess,
  change: (head: OfferingsHead) => OfferingsHead | undefined,
): Promise<void> {
  await offeringsHeads(access).update(REGION_KEY, (head) => change(head ?? FIRST_HEAD));
}

export async function announceChange(services: Pick<Services, 'store' | 'clock' | 'publish'>): Promise<void> {
  const heads = offeringsHeads(services);
  await announceRevision(heads, await heads.get(REGION_KEY), () =>
    services.publish({ type: 'offerings.changed', data: {} }),
  );
}
