import type { TokenCredential } from '@azure/core-auth';
import type { PipelinePolicy } from '@azure/core-rest-pipeline';
import type { PushMetricExporter } from '@opentelemetry/sdk-metrics';
import { messageOf } from '../../base/errors.ts';
import { type AzureClientOptions, lazily, timeoutSignal, withoutRetries } from '../azure-http.ts';
import type { MetricDestination } from './metric-export.ts';

interface InsightsConnection {
  /** It names the endpoint, and `credential` signs in. */
  connectionString: string;
  credential: TokenCredential;
  clientOptions?: AzureClientOptions;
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

async function loadExporter(connection: InsightsConnection): Promise<PushMetricExporter> {
  const { connectionString, credential, clientOptions } = connection;
  // biome-ignore lint/style/noProcessEnv: the only switch for the usage statistics that the exporter sends to Microsoft.
  process.env.APPLICATION_INSIGHTS_NO_STATSBEAT = 'true';
  const { AzureMonitorMetricExporter } = await import('@azure/monitor-opentelemetry-exporter');
  const { httpClient, tlsOptions, retryOptions } = withoutRetries(clientOptions);
  const additionalPolicies = [{ policy: surfaceFailures, position: 'perCall' as const }];
  const transport = { httpClient, tlsOptions, retryOptions, additionalPolicies };
  return new AzureMonitorMetricExporter({ ...transport, connectionString, credential, disableOfflineStorage: true });
}

export function insightsDestination(connection: InsightsConnection): MetricDestination {
  const exporter = lazily(() => loadExporter(connection));
  return {
    name: 'Application Insights',
    temporality: 'delta',
    async send(recorded) {
      const loaded = await exporter();
      const result = await new Promise<{ code: number; error?: Error }>((done) => loaded.export(recorded, done));
      if (result.code !== 0) throw result.error ?? new Error('they were refused');
    },
  };
}
