// Loaded at the first invocation, to keep it out of the app's start.
import { hostname } from 'node:os';
import { metrics } from '@opentelemetry/api';
import { resourceFromAttributes } from '@opentelemetry/resources';
import { AggregationTemporality, MeterProvider, MetricReader, type ResourceMetrics } from '@opentelemetry/sdk-metrics';

/** Has no timer, since an instance may be frozen between invocations. */
class OnDemandReader extends MetricReader {
  protected override async onForceFlush(): Promise<void> {}
  protected override async onShutdown(): Promise<void> {}
}

/** Registers the process's provider. What it returns takes all that was recorded since its last call, if anything. */
export function startMetricSdk(cluster: string): () => Promise<ResourceMetrics | undefined> {
  const reader = new OnDemandReader({ aggregationTemporalitySelector: () => AggregationTemporality.DELTA });
  // Given outright, because Azure's resource detectors ask the instance metadata service.
  const resource = resourceFromAttributes({
    'service.name': 'joiner',
    'service.namespace': cluster,
    'service.instance.id': hostname(),
  });
  metrics.setGlobalMeterProvider(new MeterProvider({ resource, readers: [reader] }));
  return async () => {
    const { resourceMetrics } = await reader.collect();
    const recorded = resourceMetrics.scopeMetrics.flatMap((scope) => scope.metrics);
    return recorded.some(({ dataPoints }) => dataPoints.length > 0) ? resourceMetrics : undefined;
  };
}
