import { MINUTE, NEVER } from '../../shared/base/time.ts';
import type { Services } from '../../shared/services/services.ts';
import { listMarks, removeMarksExpiredBy } from '../../shared/state/unavailable.ts';

const CLOCK_SKEW = MINUTE;

/** Publishes the end of expired marks, and schedules a check for the next one if that is `within` so long. */
export async function watchMarks(
  services: Pick<Services, 'store' | 'clock' | 'publish'>,
  { within = NEVER, isCheck = false }: { within?: number; isCheck?: boolean } = {},
): Promise<void> {
  const marks = await listMarks(services);
  const now = services.clock.now();
  const ends = marks.map((mark) => mark.until).filter((until) => until > now);
  if (ends.length < marks.length) {
    // Published before they are removed, so that a crash in between repeats the news and cannot lose it.
    await services.publish({ type: 'offerings.changed', data: {} });
    await removeMarksExpiredBy(services, now);
  }
  const at = Math.min(...ends);
  if (at - now > within) return;
  // A check that the broker's clock sent early must not have its successor dropped as a repeat of itself.
  const cameEarly = isCheck && at - now < CLOCK_SKEW;
  await services.publish({ type: 'offerings.check', data: {}, at, key: cameEarly ? undefined : String(at) });
}
