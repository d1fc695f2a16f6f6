import type { Logger } from 'pino';
import { createEventRecorder } from '../adapters/kubernetes/event-recorder.ts';
import { Kinds } from '../api/kinds.ts';
import type { Clock } from '../base/clock.ts';
import type { Random } from '../base/random.ts';
import { toMessage } from '../events/envelope.ts';
import type { Options } from '../options/types.ts';
import { Claims } from '../state/claims.ts';
import type { StateAccess } from '../state/collection.ts';
import { Cuts } from '../state/cuts.ts';
import { Purchasing } from '../state/purchasing.ts';
import { Supply } from '../state/supply.ts';
import { currentInvocation } from '../telemetry/invocation.ts';
import { createMetrics } from '../telemetry/metrics.ts';
import { LeaseControls } from './controls-copy.ts';
import { readOnly, withLaunchBrake } from './guarded-ports.ts';
import type { Services, Transports } from './services.ts';

/** All that the pipeline needs from outside. */
export interface Runtime {
  options: Options;
  clock: Clock;
  random: Random;
  transports: Transports;
  /** From `createLog`, so that each line carries its invocation. */
  log: Logger;
}

export function createServices({ options, clock, random, transports, log }: Runtime): Services {
  const { publisher, ...ports } = transports;
  const access: StateAccess = {
    store: ports.store,
    clock,
    async onDamaged(message) {
      log.error({ event: 'item-damaged' }, `Set aside: ${message}`);
      const about = { kind: Kinds.namespace, name: options.cluster.namespace };
      await services.recordEvent({ about, type: 'Warning', reason: 'SetAside', message });
      // If it held the classes, nothing can be bought until they are resolved again.
      await services.publish({ type: 'config.changed', data: {} });
    },
  };
  const controlsCopy = new LeaseControls({ kubernetes: ports.kubernetes, clock, options, log });
  const isObserving = options.mode === 'observe';
  const services: Omit<Services, 'purchasing'> = {
    ...ports,
    ...access,
    machines: isObserving ? readOnly(ports.machines) : withLaunchBrake(ports.machines, { ...access, controlsCopy }),
    kubernetes: isObserving ? readOnly(ports.kubernetes) : ports.kubernetes,
    controlsCopy,
    options,
    random,
    log,
    metrics: createMetrics(),
    claims: new Claims(access),
    cuts: new Cuts(access, options.planning.defaultSpread),
    supply: new Supply({ ...access, options, discovery: ports.discovery }),
    async publish(...events) {
      if (events.length === 0) return;
      const traceparent = currentInvocation()?.traceparent;
      const sender = { cluster: options.cluster.name, now: clock.now(), random, traceparent };
      await publisher.send(events.map((event) => toMessage(event, sender)));
    },
    // An observer leaves no mark on the cluster.
    recordEvent: isObserving
      ? () => Promise.resolve()
      : createEventRecorder({ kubernetes: ports.kubernetes, clock, random, log }),
  };
  return { ...services, purchasing: new Purchasing(services) };
}
