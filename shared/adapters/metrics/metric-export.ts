import type { ResourceMetrics } from '@opentelemetry/sdk-metrics';
import type { Logger } from 'pino';
import type { Clock } from '../../base/clock.ts';
import { messageOf } from '../../base/errors.ts';
import { MINUTE, SECOND } from '../../base/time.ts';
import type { Temporality } from '../../options/types.ts';
import { lazily } from '../azure-http.ts';
import type { Collect } from './metric-sdk.ts';

/** The longest that an invocation waits for its metrics to leave. */
const FLUSH_WAIT = 3 * SECOND;
/** After a slow export, none is waited for during this time, so that an outage of monitoring slows no plan. */
const IMPATIENCE = MINUTE;

export interface MetricDestination {
  name: string;
  temporality: Temporality;
  send(recorded: ResourceMetrics): Promise<void>;
}

export interface MetricExportSettings {
  destinations: readonly MetricDestination[];
  cluster: string;
  clock: Clock;
  log: Logger;
}

/** Neither call throws: work matters more than its metrics. */
export interface MetricExport {
  /** What is recorded before this resolves is lost. */
  start(): Promise<void>;
  flush(): Promise<void>;
}

/** One run at a time, since Prometheus refuses samples out of order. Those who ask meanwhile share the next run. */
function inTurn(run: () => Promise<void>): () => Promise<void> {
  let last = Promise.resolve();
  let isQueued = false;
  return () => {
    if (isQueued) return last;
    isQueued = true;
    last = last.then(() => {
      isQueued = false;
      return run();
    });
    return last;
  };
}

function flusherOf(
  { name, send }: MetricDestination,
  collect: Collect,
  { clock, log }: MetricExportSettings,
): () => Promise<void> {
  let impatientUntil = 0;
  const sendRecorded = inTurn(async () => {
    try {
      const recorded = await collect();
      if (recorded) await send(recorded);
    } catch (error) {
      log.warn({ event: 'metrics-lost' }, `Could not send metrics to ${name}: ${messageOf(error)}`);
    }
  });
  return async () => {
    const sent = new AbortController();
    void sendRecorded().finally(() => sent.abort());
    if (clock.now() < impatientUntil) return;
    await clock.sleep(FLUSH_WAIT, sent.signal);
    if (!sent.signal.aborted) impatientUntil = clock.now() + IMPATIENCE;
  };
}

/** Sends metrics to each destination, whatever becomes of the others. It loads nothing before its first use. */
export function createMetricExport(settings: MetricExportSettings): MetricExport {
  const { destinations, cluster, log } = settings;
  const temporalities = destinations.map(({ temporality }) => temporality);
  const collectors = lazily(() =>
    import('./metric-sdk.ts')
      .then(({ startMetricSdk }) => startMetricSdk(cluster, temporalities))
      .catch((error: unknown): Collect[] => {
        log.warn({ event: 'metrics-lost' }, `Could not start measuring: ${messageOf(error)}`);
        return [];
      }),
  );
  const flushers = destinations.map((destination, index) =>
    flusherOf(destination, async () => (await collectors())[index]?.(), settings),
  );
  return {
    start: async () => void (await collectors()),
    flush: async () => void (await Promise.all(flushers.map((flush) => flush()))),
  };
}
