import { AsyncLocalStorage } from 'node:async_hooks';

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
