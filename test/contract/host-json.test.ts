import { describe, expect, it } from 'vitest';
import { hostSettings } from '../../local/host/host-settings.ts';
import { SECOND } from '../../shared/base/time.ts';
import topology from '../../shared/events/topology.json' with { type: 'json' };

describe('host.json', () => {
  it('ends an invocation before a message lock that was never renewed would end', () => {
    expect(hostSettings.functionTimeoutMs).toBeLessThan(topology.lockSeconds * SECOND);
  });
});
