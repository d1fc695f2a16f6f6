import { describe, expect, it } from 'vitest';
import { hostSettings } from '../../local/host/host-settings.ts';
import { HOUR, SECOND } from '../../shared/base/time.ts';
import topology from '../../shared/events/topology.json' with { type: 'json' };

describe('host.json', () => {
  // The host counts the renewal from when it accepts a session, not from each message, and a cluster's never ends.
  it("renews a session's lock for hours, not for the length of one invocation", () => {
    expect(hostSettings.maxLockRenewalMs).toBeGreaterThanOrEqual(12 * HOUR);
  });

  // .NET reads a first field of 24 or more as days.
  it('keeps the renewal under a day', () => {
    expect(hostSettings.maxLockRenewalMs).toBeLessThan(24 * HOUR);
  });

  it('ends an invocation before a lock that was never renewed would end', () => {
    expect(hostSettings.functionTimeoutMs).toBeLessThan(topology.lockSeconds * SECOND);
  });
});
