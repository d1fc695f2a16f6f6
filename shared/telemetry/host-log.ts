import { AsyncLocalStorage } from 'node:async_hooks';
import type { InvocationContext } from '@azure/functions';
import type { DestinationStream } from 'pino';

type Method = 'debug' | 'info' | 'warn' | 'error';
type HostContext = Pick<InvocationContext, Method>;

const running = new AsyncLocalStorage<{ context?: HostContext }>();

/** `createLog` writes the level first. */
const LEVEL = /^\{"level":"(debug|info|warn|error)"/;

export async function withHostLog<T>(context: HostContext, work: () => Promise<T>): Promise<T> {
  const slot: { context?: HostContext } = { context };
  try {
    return await running.run(slot, work);
  } finally {
    // The host drops, with a warning, what is logged to an invocation that has ended.
    slot.context = undefined;
  }
}

/** Gives each line to its invocation, since the host records stdout with neither a level nor an operation. */
export function hostDestination(outside: DestinationStream = process.stdout): DestinationStream {
  return {
    write(line) {
      const context = running.getStore()?.context;
      if (context) context[(LEVEL.exec(line)?.[1] ?? 'error') as Method](line.trimEnd());
      else outside.write(line);
    },
  };
}
