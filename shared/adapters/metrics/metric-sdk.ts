// Loaded at the first invocation, to keep it out of the app's start.
import { randomBytes } from 'node:crypto';
import { hostname } from 'node:os';
import { metrics } from '@opentelemetry/api';
import { resourceFromAttributes } from '@opentelemetry/resources';
import {
  AggregationTemporality,
  InstrumentType,
  MeterProvider,
  MetricReader,
  type ResourceMetrics,
} from '@opentelemetry/sdk-metrics';
import type { Temporality } from '../../options/types.ts';

/** Has no timer, since an instance may be frozen between invocations. */
class OnDemandReader extends MetricReader {
  protected override async onForceFlush(): Promise<void> {}
  protected override async onShutdown(): Promise<void> {}
}

/** Takes what has been recorded, if anything. */
export type Collect = () => Promise<ResourceMetrics | undefined>;

function readerOf(temporality: Temporality): MetricReader {
  return new OnDemandReader({
    // A gauge leaves only once, or an instance that no longer plans would repeat its last reading.
    aggregationTemporalitySelector: (type) =>
      temporality === 'delta' || type === InstrumentType.GAUGE
        ? AggregationTemporality.DELTA
        : AggregationTemporality.CUMULATIVE,
  });
}

/** Registers the process's provider, with a reader for each of `temporalities`. */
export function startMetricSdk(cluster: string, temporalities: readonly Temporality[]): Collect[] {
  const readers = temporalities.map(readerOf);
  // Given outright, because Azure's resource detectors ask the instance metadata service.
  const resource = resourceFromAttributes({
    'service.name': 'joiner',
    'service.namespace': cluster,
    // Two processes' running totals must not be taken for one series.
    'service.instance.id': `${hostname()}-${randomBytes(4).toString('hex')}`,
  });
  metrics.setGlobalMeterProvider(new MeterProvider({ resource, readers }));
  return readers.map((reader) => async () => {
    const { resourceMetrics } = await reader.collect();
    const recorded = resourceMetrics.scopeMetrics.flatMap((scope) => scope.metrics);
    return recorded.some(({ dataPoints }) => dataPoints.length > 0) ? resourceMetrics : undefined;
  });
}
