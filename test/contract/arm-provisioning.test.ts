import { describe, expect, it } from 'vitest';
import { SECOND } from '../../shared/base/time.ts';
import { CONNECTIONS, NODE_GROUP, startAzure, vmSpec, whileTimePasses } from '../support/azure-rig.ts';

const NIC_ID = `${NODE_GROUP}/providers/Microsoft.Network/networkInterfaces/a`;
const passing = (text: string) => ({ name: 'TransientError', message: expect.stringContaining(text) });

describe.each(CONNECTIONS)('network resources that are still updating, %s', (connection) => {
  it('are waited for, so that the NIC can name the public IP and the VM the NIC', async () => {
    const { azure, machines, clock, launch } = await startAzure(connection, { networkUpdateMs: 2 * SECOND });
    const start = clock.now();
    const ip = await whileTimePasses(clock, () => machines.createPublicIp({ name: 'a', tags: {} }));
    await whileTimePasses(clock, () => launch('a', {}, { publicIpId: ip.id }));
    expect(azure.vmPuts).toEqual([{ name: 'a', at: start + 4 * SECOND, status: 201 }]);
  });

  it('are a passing failure after 15 s, and cannot be used until they are done', async () => {
    const { machines, clock, nicSpec } = await startAzure(connection, { networkUpdateMs: 20 * SECOND });
    const start = clock.now();
    await expect(whileTimePasses(clock, () => machines.createNic(nicSpec('a')))).rejects.toMatchObject(
      passing('its state is Updating'),
    );
    expect(clock.now() - start).toBe(15 * SECOND);
    await expect(machines.createVm(vmSpec('a'))).rejects.toMatchObject(passing('not in Succeeded state'));
    await clock.advance(5 * SECOND);
    expect(await machines.createVm(vmSpec('a'))).toMatchObject({ provisioningState: 'Creating' });
  });

  it('are a passing failure as soon as they have failed, since the next PUT repairs them', async () => {
    const { azure, machines, clock, nicSpec } = await startAzure(connection, { networkUpdateMs: 2 * SECOND });
    const failed = { id: NIC_ID, name: 'a', properties: { provisioningState: 'Failed' } };
    azure.intercept(({ method, path }) =>
      method === 'GET' && path === NIC_ID ? { status: 200, body: failed } : undefined,
    );
    const start = clock.now();
    await expect(whileTimePasses(clock, () => machines.createNic(nicSpec('a')))).rejects.toMatchObject(
      passing('its state is Failed'),
    );
    expect(clock.now() - start).toBe(0);
  });
});
