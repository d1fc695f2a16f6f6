import { setImmediate as nextTurn } from 'node:timers/promises';
import { ServiceBusClient, type ServiceBusReceivedMessage, type ServiceBusReceiver } from '@azure/service-bus';
import { hostSettings } from '../../../local/host/host-settings.ts';
import { parseSchedule, runTimer } from '../../../local/host/timer-trigger.ts';
import { bindingData } from '../../../local/host/trigger-data.ts';
import { systemClock } from '../../../shared/base/clock.ts';
import { messageOf } from '../../../shared/base/errors.ts';
import type { RegisteredFunction, TypedData } from './functions-core.ts';

export { collectFunctions, type RegisteredFunction } from './functions-core.ts';

export interface BundleHostOptions {
  /** From `collectFunctions`. */
  functions: readonly RegisteredFunction[];
  connectionString: string;
  /** Hears of each invocation that throws, and of each fault in receiving. */
  onError?(functionName: string, error: unknown): void;
}

const RECONNECT_MS = 500;
const RECEIVER_OPTIONS = { skipParsingBodyAsJson: true, maxAutoLockRenewalDurationInMs: hostSettings.maxLockRenewalMs };

function toTypedData(value: string | number | object): TypedData {
  if (typeof value === 'string') return { string: value };
  return typeof value === 'number' ? { int: value } : { json: JSON.stringify(value) };
}

function metadataOf(message: ServiceBusReceivedMessage): Record<string, TypedData> {
  const data = bindingData({
    messageId: String(message.messageId),
    sessionId: message.sessionId,
    contentType: message.contentType,
    properties: message.applicationProperties ?? {},
    // The host's .NET client counts from one, and this one from zero.
    deliveryCount: (message.deliveryCount ?? 0) + 1,
    sequenceNumber: Number(message.sequenceNumber),
    enqueuedAt: Number(message.enqueuedTimeUtc),
  });
  return Object.fromEntries(Object.entries(data).map(([name, value]) => [name, toTypedData(value)]));
}

/** Runs what a built bundle registered, in real time, on messages received through the real Service Bus SDK. */
export class BundleHost {
  readonly executions = new Map<string, number>();
  readonly #options: BundleHostOptions;
  readonly #client: ServiceBusClient;
  readonly #stopping = new AbortController();
  readonly #running = new Set<Promise<unknown>>();

  constructor(options: BundleHostOptions) {
    this.#options = options;
    this.#client = new ServiceBusClient(options.connectionString, { retryOptions: { retryDelayInMs: RECONNECT_MS } });
  }

  get busy(): boolean {
    return this.#running.size > 0;
  }

  start(): void {
    for (const registered of this.#options.functions) {
      const { type, isSessionsEnabled, schedule, runOnStartup } = registered.trigger;
      if (type === 'serviceBusTrigger' && isSessionsEnabled) void this.#serveSessions(registered);
      else if (type === 'serviceBusTrigger') this.#serveMessages(registered);
      else if (type === 'timerTrigger') {
        const timer = { schedule: parseSchedule(String(schedule)), runOnStartup: runOnStartup === true };
        const invoke = (status: object): Promise<boolean> => this.#attempt(registered, toTypedData(status));
        void runTimer({ ...timer, invoke }, systemClock, this.#signal());
      }
    }
  }

  /** Lets what is running finish. */
  async stop(): Promise<void> {
    this.#stopping.abort();
    await Promise.allSettled(this.#running);
    await this.#client.close();
  }

  /** Runs a timer function now, as the portal's "Test/Run" does. */
  async fireTimer(name: string): Promise<void> {
    await this.#track(this.#invoke(this.#find(name, 'timerTrigger'), toTypedData({ IsPastDue: false })));
  }

  async invokeHttp(
    name: string,
    request: { method?: string; url?: string } = {},
  ): Promise<{ status: number; body: string }> {
    const http = { method: 'GET', url: `http://localhost/api/${name}`, ...request };
    const { returnValue } = await this.#track(this.#invoke(this.#find(name, 'httpTrigger'), { http }));
    const response = (returnValue as { http?: { statusCode: string; body?: { bytes?: Uint8Array } } } | null)?.http;
    return { status: Number(response?.statusCode ?? 204), body: Buffer.from(response?.body?.bytes ?? []).toString() };
  }

  #signal(): AbortSignal {
    return AbortSignal.any([this.#stopping.signal]);
  }

  #find(name: string, type: string): RegisteredFunction {
    const found = this.#options.functions.find((one) => one.name === name && one.trigger.type === type);
    if (!found) throw new Error(`No function named ${name} has a ${type}`);
    return found;
  }

  #track<T>(work: Promise<T>): Promise<T> {
    this.#running.add(work);
    return work.finally(() => this.#running.delete(work));
  }

  #invoke(
    registered: RegisteredFunction,
    ...args: Parameters<RegisteredFunction['invoke']>
  ): Promise<{ returnValue?: unknown }> {
    this.executions.set(registered.name, (this.executions.get(registered.name) ?? 0) + 1);
    return registered.invoke(...args);
  }

  async #attempt(registered: RegisteredFunction, ...args: Parameters<RegisteredFunction['invoke']>): Promise<boolean> {
    try {
      await this.#track(this.#invoke(registered, ...args));
      return true;
    } catch (error) {
      this.#options.onError?.(registered.name, error);
      return false;
    }
  }

  #report(registered: RegisteredFunction, error: unknown): void {
    if (!this.#stopping.signal.aborted) this.#options.onError?.(registered.name, error);
  }

  async #deliver(
    registered: RegisteredFunction,
    receiver: ServiceBusReceiver,
    message: ServiceBusReceivedMessage,
  ): Promise<void> {
    if (this.#stopping.signal.aborted) return;
    const succeeded = await this.#attempt(registered, { string: String(message.body) }, metadataOf(message));
    // rhea would give two messages that are settled in one tick the same outcome.
    await nextTurn();
    await (succeeded ? receiver.completeMessage(message) : receiver.abandonMessage(message));
  }

  #serveMessages(registered: RegisteredFunction): void {
    const { topicName, subscriptionName } = registered.trigger;
    const receiver = this.#client.createReceiver(String(topicName), String(subscriptionName), RECEIVER_OPTIONS);
    receiver.subscribe(
      {
        processMessage: (message) => this.#track(this.#deliver(registered, receiver, message)),
        processError: async ({ error }) => this.#report(registered, error),
      },
      { autoCompleteMessages: false, maxConcurrentCalls: hostSettings.maxConcurrentCalls },
    );
  }

  /** Waits for one more session whenever it has room for one. */
  async #serveSessions(registered: RegisteredFunction): Promise<void> {
    const { topicName, subscriptionName } = registered.trigger;
    const open = new Set<Promise<void>>();
    while (!this.#stopping.signal.aborted) {
      try {
        const options = { ...RECEIVER_OPTIONS, abortSignal: this.#signal() };
        const receiver = await this.#client.acceptNextSession(String(topicName), String(subscriptionName), options);
        const session: Promise<void> = this.#serveSession(registered, receiver)
          .catch((error) => this.#report(registered, error))
          .finally(() => open.delete(session));
        open.add(session);
        if (open.size >= hostSettings.maxConcurrentSessions) await Promise.race(open);
      } catch (error) {
        if (messageOf(error).includes('No session became available')) continue;
        this.#report(registered, error);
        await systemClock.sleep(RECONNECT_MS, this.#signal());
      }
    }
  }

  async #serveSession(registered: RegisteredFunction, receiver: ServiceBusReceiver): Promise<void> {
    try {
      for (;;) {
        const options = { maxWaitTimeInMs: hostSettings.sessionIdleTimeoutMs, abortSignal: this.#signal() };
        const [message] = await receiver.receiveMessages(1, options);
        if (!message) return;
        await this.#track(this.#deliver(registered, receiver, message));
      }
    } finally {
      if (!this.#stopping.signal.aborted) await receiver.close();
    }
  }
}
