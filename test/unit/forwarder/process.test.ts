import { readFileSync } from 'node:fs';
import { describe, expect, it, onTestFinished } from 'vitest';
import { environmentSchema, parseEnvironment } from '../../../forwarder/environment.ts';
import { serveHealth } from '../../../forwarder/health.ts';

const REQUIRED = {
  CLUSTER_NAME: 'prod',
  SERVICE_BUS_NAMESPACE: 'joiner.servicebus.windows.net',
  POD_NAME: 'forwarder-0',
  POD_NAMESPACE: 'joiner',
};

describe('the environment', () => {
  it('has defaults, and reads an empty value as unset', () => {
    expect(parseEnvironment({ ...REQUIRED, MODE: '', CLUSTER_NAME: 'prod\r\n' })).toMatchObject({
      settings: { cluster: 'prod', batchIdleMs: 1000, batchMaxMs: 10_000, mode: 'active', adoptPools: false },
      azure: { authMethod: 'from-environment' },
      healthPort: 8080,
    });
  });

  it('lists every bad setting by name', () => {
    const env = { ...REQUIRED, POD_NAME: ' ', BATCH_MAX_DURATION: '10', HEALTH_PORT: '99999' };
    expect(() => parseEnvironment(env)).toThrow(/^POD_NAME: is required\nBATCH_MAX_DURATION: .*\nHEALTH_PORT: .*$/);
  });

  it.each([
    [{ AUTH_METHOD: 'User-Assigned-MSI' }, 'AZURE_CLIENT_ID: is required'],
    [{ BATCH_IDLE_DURATION: '20s' }, 'BATCH_IDLE_DURATION: cannot be longer'],
    [{ BATCH_MAX_DURATION: '5m' }, 'BATCH_MAX_DURATION: must be at most'],
    [{ MODE: 'adoption-only', ADOPT_POOLS: 'False' }, 'ADOPT_POOLS: cannot be false'],
  ])('refuses %j', (env, problem) => {
    expect(() => parseEnvironment({ ...REQUIRED, ...env })).toThrow(problem);
  });

  it('is documented in full', () => {
    const page = readFileSync(new URL('../../../docs/forwarder.md', import.meta.url), 'utf8');
    expect([...page.matchAll(/^\| `([A-Z_]+)`/gm)].map(([, name]) => name)).toEqual(
      Object.keys(environmentSchema.shape),
    );
  });
});

it('is alive but not ready while it has a problem', async () => {
  const status = { role: 'leader', problems: ['cannot publish'] };
  const server = await serveHealth(() => status, { host: '127.0.0.1', port: 0 });
  onTestFinished(() => server.close());
  const codeOf = async (path) => (await fetch(`http://127.0.0.1:${server.address().port}${path}`)).status;
  expect([await codeOf('/healthz'), await codeOf('/readyz'), await codeOf('/')]).toEqual([200, 503, 404]);
  status.problems = [];
  expect(await codeOf('/readyz')).toBe(200);
});
