import { type Counter, type Gauge, type Histogram, type Meter, metrics as openTelemetry } from '@opentelemetry/api';

export interface Metrics {
  pendingPods: Gauge;
  oldestPendingPod: Gauge;
  unschedulablePods: Gauge;
  timeToNode: Histogram;
  launchFailures: Counter;
  hourlyCost: Gauge;
  nominations: Counter;
  disruptions: Counter;
  lastingFailures: Counter;
}

export function createMetrics(meter: Meter = openTelemetry.getMeter('joiner')): Metrics {
  return {
    pendingPods: meter.createGauge('joiner.pods.pending', { description: 'Pods that wait for a node' }),
    oldestPendingPod: meter.createGauge('joiner.pods.pending.oldest', { unit: 's', description: 'The longest wait' }),
    unschedulablePods: meter.createGauge('joiner.pods.unschedulable', {
      description: 'Pods that no node can be bought for',
    }),
    timeToNode: meter.createHistogram('joiner.node.time_to_open', {
      unit: 's',
      description: 'From plan to open node, by pool',
    }),
    launchFailures: meter.createCounter('joiner.launch.failures', { description: 'Failed launches, by cause' }),
    hourlyCost: meter.createGauge('joiner.cost.hourly', { unit: '{USD}/h', description: "List price of Joiner's VMs" }),
    nominations: meter.createCounter('joiner.nominations', {
      description: 'Nominated pods, by whether the nomination held',
    }),
    disruptions: meter.createCounter('joiner.nodes.terminated', {
      description: 'Claims that began to terminate, by reason',
    }),
    lastingFailures: meter.createCounter('joiner.failures.lasting', {
      description: 'Messages dead-lettered, by function and cause',
    }),
  };
}
