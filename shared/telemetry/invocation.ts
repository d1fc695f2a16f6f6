import { AsyncLocalStorage } from 'node:async_hooks';
import type { Logger } from 'pino';
import { createEventRecorder } from '../adapters/kubernetes/event-recorder.ts';
import type { Clock } from '../base/clock.ts';
import type { Random } from '../base/random.ts';
import { toMessage } from '../events/envelope.ts';
import type { Options } from '../options/types.ts';
import type { Services, Transports } from '../ports/services.ts';
import { createMetrics } from './metrics.ts';

/** All that the pipeline needs from outside. */
export interface Runtime {
  options: Options;
  clock: Clock;
  random: Random;
  transports: Transports;
  /** From `createLog`, so that each line carries its invocation. */
  log: Logger;
}

export interface Invocation {
  function: string;
  messageId?: string;
  traceparent?: string;
}

const running = new AsyncLocalStorage<Invocation>();

export function withInvocation<T>(invocation: Invocation, work: () => Promise<T>): Promise<T> {
  return running.run(invocation, work);
}

export function currentInvocation(): Invocation | undefined {
  return running.getStore();
}

export function createServices({ options, clock, random, transports, log }: Runtime): Services {
  const { publisher, ...ports } = transports;
  return {
    ...ports,
    options,
    clock,
    random,
    log,
    metrics: createMetrics(),
    async publish(...events) {
      if (events.length === 0) return;
      const traceparent = running.getStore()?.traceparent;
      const sender = { cluster: options.cluster.name, now: clock.now(), random, traceparent };
      await publisher.send(events.map((event) => toMessage(event, sender)));
    },
    // An observer leaves no mark on the cluster.
    recordEvent:
      options.mode === 'observe'
        ? () => Promise.resolve()
        : createEventRecorder({ kubernetes: ports.kubernetes, clock, random, log }),
  };
}
