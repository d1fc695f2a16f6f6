import type { Logger } from 'pino';
import type { Authorizer } from '../adapters/kubernetes/authorizer.ts';
import type { Random } from '../base/random.ts';
import type { JoinerEvent, OutgoingEvent } from '../events/events.ts';
import type { Discovery, Options } from '../options/types.ts';
import type { Inspection, Machines, Region } from '../ports/arm.ts';
import type { Publisher } from '../ports/bus.ts';
import type { Kubernetes, KubernetesEvent } from '../ports/kubernetes.ts';
import type { Prices } from '../ports/prices.ts';
import type { Secrets } from '../ports/secrets.ts';
import type { ItemStore } from '../ports/store.ts';
import type { Talos } from '../ports/talos.ts';
import type { Claims } from '../state/claims.ts';
import type { StateAccess } from '../state/collection.ts';
import type { ControlsCopy } from '../state/controls.ts';
import type { Cuts } from '../state/cuts.ts';
import type { Purchasing } from '../state/purchasing.ts';
import type { Supply } from '../state/supply.ts';
import type { Metrics } from '../telemetry/metrics.ts';

/** Every way out of the process. Azure's entry point passes real ones; `joiner local` and the tests pass theirs. */
export interface Transports {
  publisher: Publisher;
  store: ItemStore;
  machines: Machines;
  region: Region;
  discovery: Discovery;
  inspection: Inspection;
  prices: Prices;
  kubernetes: Kubernetes;
  /** Absent for a cluster without access control, such as the one in memory. */
  authorizer?: Authorizer;
  secrets: Secrets;
  talos: Talos;
}

/** What a function is built from, once for each process. Code takes a `Pick` of what it uses. */
export interface Services extends Omit<Transports, 'publisher'>, StateAccess {
  options: Options;
  random: Random;
  /** Lines carry the running invocation's function, message and trace. */
  log: Logger;
  metrics: Metrics;
  controlsCopy: ControlsCopy;
  claims: Claims;
  cuts: Cuts;
  supply: Supply;
  purchasing: Purchasing;
  /** Carries the running invocation's trace on. */
  publish(...events: OutgoingEvent[]): Promise<void>;
  /** Best effort, and repeats are dropped for two minutes: it never throws. */
  recordEvent(event: KubernetesEvent): Promise<void>;
}

interface Delivery {
  messageId: string;
  /** The dead letter that this message replays. */
  replayOf?: string;
  /** How many times a passing failure has rescheduled it. */
  retries: number;
  traceparent: string;
}

/**
 * A function's work. A TransientError reschedules the event with backoff. Any other error is stored as the cause
 * and dead-letters the message, without the handler running again.
 */
export interface Handler {
  onEvent?(event: JoinerEvent, delivery: Delivery): Promise<void>;
  timer?: { everyMinutes: number; run(): Promise<void> };
  /** A GET under /api/, always behind a function key. */
  route?: { path: string; respond(query: URLSearchParams): Promise<{ status: number; body: object }> };
}
