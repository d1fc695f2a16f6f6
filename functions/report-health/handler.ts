import { messageOf } from '../../shared/base/errors.ts';
import { SECOND } from '../../shared/base/time.ts';
import type { Handler, Services } from '../../shared/services/services.ts';
import { HEALTH_ROUTE, type HealthReport, keySettings } from '../../shared/telemetry/health.ts';
import { readBootLog } from './boot-log.ts';
import { quoteTrial } from './quote.ts';
import { runChecks } from './run-checks.ts';

/** The host would answer an error with an empty 500. */
function answer(read: () => Promise<object>): Promise<{ status: number; body: object }> {
  return read().then(
    (body) => ({ status: 200, body }),
    (error: unknown) => ({ status: 503, body: { error: messageOf(error) } }),
  );
}

/** Answers `joiner doctor`, and measures how old the newest cut is. */
export function createHandler(services: Services): Handler {
  const { options, clock, metrics } = services;
  const { cuts } = services;

  // Before the first cut nothing is recorded, and the alert fires on the absence.
  async function measureCutAge(): Promise<void> {
    const head = await cuts.head();
    if (head) metrics.cutAge.record(Math.max(0, clock.now() - head.takenAt) / SECOND);
  }

  return {
    timer: options.mode === 'adoption-only' ? undefined : { everyMinutes: 1, run: measureCutAge },
    route: {
      path: HEALTH_ROUTE,
      async respond(query) {
        const claim = query.get('bootLog');
        if (claim) return answer(async () => ({ lines: await readBootLog(services, claim) }));
        if (query.has('quote')) return answer(async () => ({ quotes: await quoteTrial(services) }));
        if (!query.has('checks')) return { status: 200, body: { status: 'alive' } };
        const body: HealthReport = { settings: keySettings(options), checks: await runChecks(services) };
        return { status: body.checks.some(({ status }) => status === 'failed') ? 503 : 200, body };
      },
    },
  };
}
