import { MINUTE } from '../../shared/base/time.ts';
import type { Handler, Services } from '../../shared/services/services.ts';
import { announceChange } from './head.ts';
import { refreshCatalogue } from './refresh-catalogue.ts';
import { refreshQuota } from './refresh-quota.ts';
import { watchMarks } from './watch-marks.ts';

const EVERY_MINUTES = 10;

/** Keeps sizes, prices and quota current, and asks for a new plan whenever more can be bought. */
export function createHandler(services: Services): Handler {
  async function refreshAll(): Promise<void> {
    // Quota goes first, so that the plan which the first catalogue starts already knows it.
    await refreshQuota(services);
    await refreshCatalogue(services);
  }

  return {
    async onEvent({ type }): Promise<void> {
      if (type === 'catalogue.wanted') await refreshAll();
      else {
        // A quota mark's end is worth a plan only with fresh figures.
        await refreshQuota(services);
        await watchMarks(services, { isCheck: type === 'offerings.check' });
      }
      await announceChange(services);
    },
    timer: {
      everyMinutes: EVERY_MINUTES,
      async run(): Promise<void> {
        await refreshAll();
        await announceChange(services);
        // Stands in for a scheduled check that was lost.
        await watchMarks(services, { within: EVERY_MINUTES * MINUTE });
      },
    },
  };
}
