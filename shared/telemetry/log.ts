import pino, { type DestinationStream, type Logger } from 'pino';
import type { Clock } from '../base/clock.ts';
import { currentInvocation } from './invocation.ts';

/** JSON lines, each with the function, message and trace of its invocation. */
export function createLog(level: string, clock: Clock, destination?: DestinationStream): Logger {
  return pino(
    {
      level,
      base: undefined,
      mixin: () => ({ ...currentInvocation() }),
      timestamp: () => `,"time":"${new Date(clock.now()).toISOString()}"`,
      formatters: { level: (label) => ({ level: label }) },
    },
    destination,
  );
}
