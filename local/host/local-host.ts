// Node cannot see the named exports of this minified CommonJS package.
import functions, {
  type HttpFunctionOptions,
  type HttpHandler,
  type HttpRequestInit,
  type HttpResponse,
  type InvocationContext,
  type ServiceBusTopicFunctionOptions,
  type TimerFunctionOptions,
} from '@azure/functions';
import type { Clock } from '../../shared/base/clock.ts';
import { Agenda } from '../agenda.ts';
import type { Broker } from '../service-bus/broker.ts';
import type { Queue, Received } from '../service-bus/queue.ts';
import { hostSettings } from './host-settings.ts';
import { QueueListener } from './queue-listener.ts';
import { parseSchedule, runTimer, type TimerTrigger } from './timer-trigger.ts';
import { parseIfJson, triggerMetadata } from './trigger-data.ts';

export interface LocalHostOptions {
  broker: Broker;
  clock: Clock;
  /** Hears of each invocation that throws or times out. */
  onError?(functionName: string, error: unknown): void;
}

type Outcome<T> = { ok: true; result: T } | { ok: false };

/** Stands in for the Functions host and for the library's `app`, on an in-memory broker and in the clock's time. */
export class LocalHost {
  /** Invocations by function name. */
  readonly executions = new Map<string, number>();
  readonly failures = new Map<string, number>();
  readonly #options: LocalHostOptions;
  readonly #timeouts: Agenda;
  readonly #listeners: QueueListener[] = [];
  readonly #timers: TimerTrigger[] = [];
  readonly #routes = new Map<string, HttpFunctionOptions>();
  #started: AbortController | undefined;
  #running = 0;
  #invocations = 0;

  constructor(options: LocalHostOptions) {
    this.#options = options;
    this.#timeouts = new Agenda(options.clock);
  }

  get busy(): boolean {
    return this.#running > 0;
  }

  serviceBusTopic<T = unknown>(name: string, options: ServiceBusTopicFunctionOptions<T>): void {
    const queue = this.#queueFor(name, options);
    this.#register(name);
    const handle = async ({ message }: Received): Promise<boolean> => {
      const body = parseIfJson(message.body.toString()) as T;
      return (await this.#invoke(name, (context) => options.handler(body, context), triggerMetadata(message))).ok;
    };
    this.#listeners.push(new QueueListener(queue, this.#options.clock, handle));
  }

  timer(name: string, options: TimerFunctionOptions): void {
    const schedule = parseSchedule(options.schedule);
    this.#register(name);
    this.#timers.push({
      schedule,
      runOnStartup: options.runOnStartup,
      invoke: (timer) => this.#invoke(name, (context) => options.handler(timer, context)),
    });
  }

  http(name: string, options: HttpFunctionOptions): void {
    this.#register(name);
    this.#routes.set(name, options);
  }

  start(): void {
    if (this.#started) return;
    this.#started = new AbortController();
    for (const listener of this.#listeners) listener.start();
    for (const timer of this.#timers) {
      // A signal of its own, since Node warns of more than ten listeners on one.
      void runTimer(timer, this.#options.clock, AbortSignal.any([this.#started.signal]));
    }
  }

  /** Starts nothing more. What is running goes on, until `busy` is false. */
  stop(): void {
    this.#started?.abort();
    this.#started = undefined;
    for (const listener of this.#listeners) listener.stop();
  }

  /** As when the platform drains each function's instance between two messages, and starts another. */
  replaceInstances(): void {
    for (const listener of this.#listeners) listener.replaceInstance();
  }

  /** Calls the HTTP function of that name, as a caller who holds its key. */
  async invokeHttp(name: string, init: HttpRequestInit = {}): Promise<HttpResponse> {
    const route = this.#routes.get(name);
    const method = init.method?.toUpperCase() ?? 'GET';
    if (!route || route.methods?.some((allowed) => allowed === method) === false) {
      return new functions.HttpResponse({ status: 404 });
    }
    const request = new functions.HttpRequest({ url: `http://localhost/api/${route.route ?? name}`, ...init, method });
    const outcome = await this.#invoke<Awaited<ReturnType<HttpHandler>>>(name, (context) =>
      route.handler(request, context),
    );
    if (!outcome.ok) return new functions.HttpResponse({ status: 500 });
    return outcome.result instanceof functions.HttpResponse
      ? outcome.result
      : new functions.HttpResponse(outcome.result);
  }

  #register(name: string): void {
    if (this.#started) throw new Error(`Function ${name} was registered after the host started`);
    if (!/^[a-z][\w-]{0,127}$/i.test(name)) throw new Error(`"${name}" is not a valid function name`);
    if ([...this.executions.keys()].some((taken) => taken.toLowerCase() === name.toLowerCase())) {
      throw new Error(`Two functions are named ${name}`);
    }
    this.executions.set(name, 0);
  }

  #queueFor(name: string, trigger: Omit<ServiceBusTopicFunctionOptions, 'handler'>): Queue {
    const { broker } = this.#options;
    if (trigger.topicName !== broker.topic) throw new Error(`${name}: there is no topic ${trigger.topicName}`);
    if (trigger.cardinality === 'many') throw new Error(`${name}: this host delivers one message at a time`);
    const { active } = broker.subscription(trigger.subscriptionName);
    if (active.requiresSession !== (trigger.isSessionsEnabled ?? false)) {
      throw new Error(`${name}: isSessionsEnabled must be ${active.requiresSession} for ${trigger.subscriptionName}`);
    }
    return active;
  }

  async #invoke<T>(
    functionName: string,
    call: (context: InvocationContext) => T | Promise<T>,
    metadata?: Record<string, unknown>,
  ): Promise<Outcome<T>> {
    const invocationId = `invocation-${++this.#invocations}`;
    const context = new functions.InvocationContext({
      functionName,
      invocationId,
      triggerMetadata: metadata,
      logHandler() {},
    });
    this.executions.set(functionName, (this.executions.get(functionName) ?? 0) + 1);
    this.#running++;
    const { promise, cancel } = this.#timeout(functionName);
    try {
      return { ok: true, result: await Promise.race([call(context), promise]) };
    } catch (error) {
      this.failures.set(functionName, (this.failures.get(functionName) ?? 0) + 1);
      this.#options.onError?.(functionName, error);
      return { ok: false };
    } finally {
      cancel();
      this.#running--;
    }
  }

  /** The real host also restarts the worker. Here a handler that has timed out runs on, unheeded. */
  #timeout(functionName: string): { promise: Promise<never>; cancel(): void } {
    let cancel = (): void => {};
    const promise = new Promise<never>((_, reject) => {
      const at = this.#options.clock.now() + hostSettings.functionTimeoutMs;
      cancel = this.#timeouts.at(at, () => reject(new Error(`${functionName} exceeded functionTimeout`)));
    });
    return { promise, cancel };
  }
}
