import host from '../../host.json' with { type: 'json' };
import { SECOND } from '../../shared/base/time.ts';

/** A .NET time span, `hh:mm:ss`. */
function spanToMs(span: string): number {
  return span.split(':').reduce((total, part) => total * 60 + Number(part), 0) * SECOND;
}

const { serviceBus } = host.extensions;

/** What the shipped host.json tells the real host. */
export const hostSettings = {
  functionTimeoutMs: spanToMs(host.functionTimeout),
  maxConcurrentCalls: serviceBus.maxConcurrentCalls,
  maxConcurrentSessions: serviceBus.maxConcurrentSessions,
  sessionIdleTimeoutMs: spanToMs(serviceBus.sessionIdleTimeout),
  maxLockRenewalMs: spanToMs(serviceBus.maxAutoLockRenewalDuration),
};
