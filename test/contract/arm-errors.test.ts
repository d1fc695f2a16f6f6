import { once } from 'node:events';
import { createServer } from 'node:net';
import { inspect } from 'node:util';
import { describe, expect, it, onTestFinished } from 'vitest';
import { connectArm } from '../../shared/adapters/arm/connect.ts';
import { TransientError } from '../../shared/base/errors.ts';
import { MINUTE, SECOND } from '../../shared/base/time.ts';
import {
  armError,
  CONNECTIONS,
  CUSTOM_DATA,
  identityId,
  NODE_GROUP,
  startAzure,
  vmSpec,
} from '../support/azure-rig.ts';

const ENCODED = Buffer.from(CUSTOM_DATA).toString('base64');

describe.each(CONNECTIONS)('errors from ARM %s', (connection) => {
  it("gives a VM's empty bucket as Retry-After, with no retry of its own", async () => {
    const { azure, machines, clock, launch } = await startAzure(connection);
    await launch('a');
    for (let read = 0; read < 36; read++) await machines.getVm('a');
    await expect(machines.getVm('a')).rejects.toMatchObject({ name: 'TransientError', retryAfterMs: 5 * SECOND });
    expect(azure.throttled).toBe(1);
    await clock.advance(5 * SECOND);
    expect(await machines.getVm('a')).toBeDefined();
  });

  it('translates each answer to a create by its kind, and never repeats the custom data', async () => {
    const { azure, machines, nicSpec } = await startAzure(connection);
    await machines.createNic(nicSpec('a'));
    const echo = `Bad value '${ENCODED}'.`;
    const cases = [
      [
        armError(429, 'OperationNotAllowed', 'The quota of calls is used up.', '7'),
        { name: 'TransientError', retryAfterMs: 7000 },
      ],
      [armError(503, 'ServiceUnavailable', echo), { name: 'TransientError' }],
      [{ status: 502, body: undefined }, { name: 'TransientError' }],
      [{ status: 201, body: undefined }, { name: 'TransientError' }],
      [armError(400, 'NicReservedForAnotherVm'), { name: 'TransientError' }],
      [armError(500, 'AllocationFailed'), { name: 'RequestRefused', code: 'AllocationFailed' }],
      [armError(400, 'InvalidParameter', echo), { name: 'RequestRefused', message: "Bad value '[removed]'." }],
      [armError(403, 'RequestDisallowedByPolicy', echo), { name: 'RequestRefused', code: 'RequestDisallowedByPolicy' }],
      [
        armError(409, 'MissingSubscriptionRegistration'),
        { name: 'LastingError', code: 'MissingSubscriptionRegistration' },
      ],
      [armError(404, 'ResourceGroupNotFound'), { name: 'LastingError', code: 'ResourceGroupNotFound' }],
      [armError(401, 'InvalidAuthenticationTokenTenant'), { name: 'LastingError', code: 'AuthenticationFailed' }],
    ] as const;
    for (const [answer, expected] of cases) {
      azure.intercept(({ method }) => (method === 'PUT' ? answer : undefined));
      const error = await machines.createVm(vmSpec('a')).catch((error) => error);
      expect(error, JSON.stringify(answer)).toMatchObject(expected);
      expect(inspect(error, { depth: null, showHidden: true })).not.toContain(ENCODED.slice(0, 40));
    }
    expect(azure.vmPuts).toHaveLength(cases.length);
  });

  it('retries nothing in any SDK', async () => {
    const { azure, machines, region, inspection, discovery } = await startAzure(connection);
    await discovery.settings();
    azure.calls.clear();
    azure.intercept(() => armError(429, 'TooManyRequests', 'Later.', '1'));
    const calls = [machines.listVms, machines.listNics, region.listNodeImageVersions, inspection.isNodeGroupLockedDown];
    for (const call of calls) await expect(call()).rejects.toMatchObject({ retryAfterMs: SECOND });
    expect([...azure.calls.values()]).toEqual([1, 1, 1, 1]);
  });

  it('does not report a refusal while it cannot tell whether the VM exists', async () => {
    const { azure, machines, launch } = await startAzure(connection);
    await launch('a');
    azure.intercept(({ method }) =>
      method === 'PUT' ? armError(409, 'SkuNotAvailable') : armError(500, 'InternalError'),
    );
    await expect(machines.createVm(vmSpec('a'))).rejects.toThrow(TransientError);
  });

  it("does not take a gateway's 404, or a failed page, for an absence", async () => {
    const { azure, machines, launch } = await startAzure(connection);
    for (const name of ['a', 'b', 'c']) await launch(name);
    azure.intercept(() => ({ status: 404, body: undefined }));
    await expect(machines.getVm('a')).rejects.toThrow(TransientError);
    azure.intercept(({ query }) => (query.$skiptoken ? armError(500, 'InternalError') : undefined));
    await expect(machines.listVms()).rejects.toThrow(TransientError);
  });

  it.each([undefined, '<html>Busy</html>', '{"value":[{"id":"secret'])(
    'takes the answer %j for an outage, not for an empty list',
    async (body) => {
      const { azure, machines, region, discovery } = await startAzure(connection);
      await discovery.settings();
      azure.intercept(() => ({ status: 200, body }));
      const calls = [
        machines.listVms(),
        machines.listNics(),
        machines.getVm('a'),
        machines.getNic('a'),
        region.listSkus(),
      ];
      for (const error of await Promise.all(calls.map((call) => call.catch((error) => error)))) {
        expect(error).toMatchObject({ name: 'TransientError', message: expect.not.stringContaining('secret') });
      }
    },
  );

  it('names the missing action and its scope, on the resource or on a linked one', async () => {
    const { azure, launch } = await startAzure(connection);
    const cases = [
      ['Microsoft.Compute/virtualMachines/write', `${NODE_GROUP}/providers/Microsoft.Compute/virtualMachines/a`],
      ['Microsoft.Network/virtualNetworks/subnets/join/action', azure.subnetId],
      ['Microsoft.ManagedIdentity/userAssignedIdentities/assign/action', identityId('one')],
    ] as const;
    for (const [action, scope] of cases) {
      azure.deny(action);
      await expect(launch('a', { identityIds: [identityId('one')] })).rejects.toMatchObject({
        name: 'LastingError',
        code: 'AuthorizationFailed',
        message: `Joiner's identity needs ${action} on ${scope}`,
      });
      azure.grant(action);
    }
    expect(await launch('a')).toMatchObject({ name: 'a' });
  });

  it("names the node group's lockdown", async () => {
    const { azure, inspection, launch } = await startAzure(connection);
    expect(await inspection.isNodeGroupLockedDown()).toBe(false);
    azure.setLockdown(true);
    expect(await inspection.isNodeGroupLockedDown()).toBe(true);
    await expect(launch('a')).rejects.toMatchObject({
      code: 'AuthorizationFailed',
      message: expect.stringContaining('lockdown'),
    });
  });
});

describe("the simulated Azure's token buckets", () => {
  it("allows a burst of 200 writes, then 10 a second, and in the long run Network's 200 a minute", async () => {
    const { machines, discovery, clock, nicSpec } = await startAzure('in memory');
    await discovery.settings();
    await clock.advance(SECOND);
    let made = 0;
    async function burst() {
      const before = made;
      while (await machines.createNic(nicSpec(`n${made}`)).catch(() => undefined)) made++;
      return made - before;
    }
    async function sustain(ms: number) {
      const before = made;
      for (let spent = 0; spent < ms; spent += SECOND) await clock.advance(SECOND).then(burst);
      return made - before;
    }
    expect(await burst()).toBe(200);
    expect(await sustain(3 * SECOND)).toBe(30);
    await sustain(3 * MINUTE);
    expect(await sustain(MINUTE)).toBe(200);
  });
});

describe('ARM out of reach', () => {
  async function connectToSilence() {
    const { server, options, clock } = await startAzure('through the SDKs');
    const silent = createServer((socket) => onTestFinished(() => void socket.destroy()));
    await once(silent.listen(0, '127.0.0.1'), 'listening');
    onTestFinished(() => void silent.close());
    const clientOptions = { endpoint: `https://127.0.0.1:${silent.address().port}`, timeoutMs: 100 };
    return connectArm({ credential: server.credential, options, clock, clientOptions });
  }

  it('times out in each SDK, with an error that holds no request', async () => {
    const { machines, region, discovery, inspection } = await connectToSilence();
    const calls = [
      discovery.settings(),
      machines.getInstance(`${NODE_GROUP}/providers/Microsoft.Compute/virtualMachines/a`),
      region.getSubnet(`${NODE_GROUP}/providers/Microsoft.Network/virtualNetworks/a/subnets/b`),
      inspection.listPermissions(NODE_GROUP),
    ];
    for (const error of await Promise.all(calls.map((call) => call.catch((error) => error)))) {
      expect(error).toMatchObject({ name: 'TransientError', message: 'ARM did not answer in time', cause: undefined });
    }
  });

  it('follows no link to another origin', async () => {
    const { azure, machines, discovery } = await startAzure('through the SDKs');
    const other = await startAzure('through the SDKs');
    await discovery.settings();
    azure.intercept(({ path }) => ({ status: 200, body: { value: [], nextLink: `${other.server.vaultUrl}${path}` } }));
    await expect(machines.listVms()).rejects.toThrow('linked to a next page somewhere else');
  });

  it("takes Entra's refusal as lasting", async () => {
    const { server, options, clock } = await startAzure('through the SDKs');
    const credential = { getToken: () => Promise.reject(new Error('AADSTS700016: no such application')) };
    const { discovery } = connectArm({ ...server, credential, options, clock });
    await expect(discovery.settings()).rejects.toMatchObject({ name: 'LastingError', code: 'AuthenticationFailed' });
  });
});
