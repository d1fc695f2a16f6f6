import type { TokenCredential } from '@azure/core-auth';
import type { PipelinePolicy } from '@azure/core-rest-pipeline';
import type { PushMetricExporter } from '@opentelemetry/sdk-metrics';
import type { Logger } from 'pino';
import type { Clock } from '../../base/clock.ts';
import { messageOf } from '../../base/errors.ts';
import { MINUTE, SECOND } from '../../base/time.ts';
import { type AzureClientOptions, lazily, timeoutSignal, withoutRetries } from '../azure-http.ts';

/** The longest that an invocation waits for its metrics to leave. */
const FLUSH_WAIT = 3 * SECOND;
/** After a slow export, none is waited for during this time, so that an outage of monitoring slows no plan. */
const IMPATIENCE = MINUTE;

export interface MetricExportSettings {
  /** Application Insights' own. It names the endpoint, and `credential` signs in. */
  connectionString: string;
  credential: TokenCredential;
  cluster: string;
  clock: Clock;
  log: Logger;
  clientOptions?: AzureClientOptions;
}

/** Neither call throws: work matters more than its metrics. */
export interface MetricExport {
  /** What is recorded before this resolves is lost. */
  start(): Promise<void>;
  flush(): Promise<void>;
}

/** The exporter reports success for what it would keep on disk and retry, such as a missing role, even with no disk. */
const surfaceFailures: PipelinePolicy = {
  name: 'surfaceFailures',
  async sendRequest(request, next) {
    request.abortSignal = timeoutSignal();
    const response = await next(request).catch((error: unknown) => {
      throw new Error(messageOf(error));
    });
    if (response.status >= 400) throw new Error(`it answered ${response.status}`);
    return response;
  },
};

async function loadExporter(settings: MetricExportSettings): Promise<PushMetricExporter> {
  const { connectionString, credential, clientOptions } = settings;
  // biome-ignore lint/style/noProcessEnv: the only switch for the usage statistics that the exporter sends to Microsoft.
  process.env.APPLICATION_INSIGHTS_NO_STATSBEAT = 'true';
  const { AzureMonitorMetricExporter } = await import('@azure/monitor-opentelemetry-exporter');
  const { httpClient, tlsOptions, retryOptions } = withoutRetries(clientOptions);
  const additionalPolicies = [{ policy: surfaceFailures, position: 'perCall' as const }];
  const transport = { httpClient, tlsOptions, retryOptions, additionalPolicies };
  return new AzureMonitorMetricExporter({ ...transport, connectionString, credential, disableOfflineStorage: true });
}

/** Sends metrics to Application Insights. It loads nothing before its first use. */
export function createMetricExport(settings: MetricExportSettings): MetricExport {
  const { clock, log, cluster } = settings;
  const collector = lazily(async () => (await import('./metric-sdk.ts')).startMetricSdk(cluster));
  const exporter = lazily(() => loadExporter(settings));
  let impatientUntil = 0;

  function warn(error: unknown): void {
    log.warn({ event: 'metrics-lost' }, `Could not send metrics to Application Insights: ${messageOf(error)}`);
  }

  async function send(): Promise<void> {
    const recorded = await (await collector())();
    if (!recorded) return;
    const loaded = await exporter();
    const { code, error } = await new Promise<{ code: number; error?: Error }>((done) => loaded.export(recorded, done));
    if (code !== 0) throw error ?? new Error('they were refused');
  }

  return {
    start: () => collector().then(() => undefined, warn),
    async flush() {
      const sent = new AbortController();
      void send()
        .catch(warn)
        .finally(() => sent.abort());
      if (clock.now() < impatientUntil) return;
      await clock.sleep(FLUSH_WAIT, sent.signal);
      if (!sent.signal.aborted) impatientUntil = clock.now() + IMPATIENCE;
    },
  };
}
