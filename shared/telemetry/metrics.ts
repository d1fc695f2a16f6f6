import {
  type Counter,
  type Gauge,
  type Histogram,
  type Meter,
  type MeterProvider,
  metrics as openTelemetry,
} from '@opentelemetry/api';

export interface Metrics {
  pendingPods: Gauge;
  oldestPendingPod: Gauge;
  unschedulablePods: Gauge;
  timeToNode: Histogram;
  launchFailures: Counter;
  hourlyCost: Gauge;
  poolUsage: Gauge;
  poolLimit: Gauge;
  placements: Counter;
  evictions: Counter;
  disruptions: Counter;
  lastingFailures: Counter;
  cutAge: Gauge;
}

function instrumentsOf(meter: Meter): Metrics {
  return {
    pendingPods: meter.createGauge('joiner.pods.pending', { description: 'Pods that wait for a node' }),
    oldestPendingPod: meter.createGauge('joiner.pods.pending.oldest', { unit: 's', description: 'The longest wait' }),
    unschedulablePods: meter.createGauge('joiner.pods.unschedulable', {
      description: 'Pods that no node can be bought for',
    }),
    timeToNode: meter.createHistogram('joiner.node.time_to_open', {
      unit: 's',
      description: 'From plan to open node, by pool',
      advice: { explicitBucketBoundaries: [30, 45, 60, 90, 120, 180, 300, 600, 900] },
    }),
    launchFailures: meter.createCounter('joiner.launch.failures', { description: 'Failed launches, by cause' }),
    hourlyCost: meter.createGauge('joiner.cost.hourly', {
      unit: '{USD}',
      description: 'List price of an hour of the nodes',
    }),
    poolUsage: meter.createGauge('joiner.pools.usage', {
      description: 'What a pool holds, in cores, bytes or devices',
    }),
    poolLimit: meter.createGauge('joiner.pools.limit', { description: 'What a pool may hold' }),
    evictions: meter.createCounter('joiner.pods.evicted', { description: 'Pods evicted, or deleted at a deadline' }),
    placements: meter.createCounter('joiner.pods.placed', {
      description: 'Planned pods, by whether Joiner bound them or left them to the scheduler',
    }),
    disruptions: meter.createCounter('joiner.nodes.terminated', {
      description: 'Claims that began to terminate, by pool and reason',
    }),
    lastingFailures: meter.createCounter('joiner.failures.lasting', {
      description: 'Messages dead-lettered, by function and cause',
    }),
    cutAge: meter.createGauge('joiner.cut.age', { unit: 's', description: "The age of the forwarder's last report" }),
  };
}

const byProvider = new WeakMap<MeterProvider, Metrics>();

function currentInstruments(): Metrics {
  const provider = openTelemetry.getMeterProvider();
  const instruments = byProvider.get(provider) ?? instrumentsOf(provider.getMeter('joiner'));
  byProvider.set(provider, instruments);
  return instruments;
}

/** Each instrument is looked up at its use: one that is made before the SDK has loaded stays a no-op for good. */
export function createMetrics(): Metrics {
  return new Proxy(currentInstruments(), { get: (_, name: keyof Metrics) => currentInstruments()[name] });
}
