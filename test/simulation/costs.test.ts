import { describe, expect, it } from 'vitest';
import { LOCAL } from '../../local/azure/identities.ts';
import { Kinds } from '../../shared/api/kinds.ts';
import { HOUR, MINUTE } from '../../shared/base/time.ts';
import { deployment, pool, type Rig, startRig } from '../support/disruption-rig.ts';
import { reserved } from '../unit/costs/records.ts';

const [nodeClass, nodePool] = pool({ cpus: ['2', '4', '8', '16'] });
const RESERVATION = reserved('D8s_v5', 2);

const sizesOf = ({ world }: Rig) => world.azure.inventory().vms.map(({ size }) => size);
const reservedVcpus = (rig: Rig) =>
  sizesOf(rig).reduce((sum, size) => sum + Number(/_D(\d+)s_v5/.exec(size)?.[1] ?? 0), 0);
const statusOf = async ({ cluster }: Rig, kind, name: string) => (await cluster.api.get(kind, { name })).status;

describe('a reservation', () => {
  it('is used up to its quantity over several purchases, and then nothing moves, even for free', async () => {
    const rig = startRig([nodeClass, nodePool, RESERVATION, deployment('web', 4, '1800m')]);
    // The second purchase comes while the first is still starting.
    await rig.clock.advance(MINUTE / 2);
    rig.cluster.scale('default', 'web', 24);
    await rig.clock.advance(3 * MINUTE);
    expect([reservedVcpus(rig), rig.events('plan').length, rig.evicted]).toEqual([16, 2, []]);
    await rig.rest();
    expect(reservedVcpus(rig)).toBe(16);
    expect(sizesOf(rig).some((size) => size.includes('as_v5'))).toBe(true);
    expect(await statusOf(rig, Kinds.commitment, RESERVATION.metadata.name)).toMatchObject({
      used: '2',
      utilization: '100%',
      conditions: [{ type: 'Ready', status: 'True' }],
    });
    const launches = rig.launched.length;
    await rig.clock.advance(HOUR);
    expect(rig.launched).toHaveLength(launches);
  });

  it('draws running pods to it once it is declared, and lets them go when it expires', async () => {
    const rig = startRig([nodeClass, nodePool, deployment('web', 24, '1800m')]);
    await rig.rest();
    expect(reservedVcpus(rig)).toBe(0);
    rig.cluster.apply([reserved('D8s_v5', 2, true, { expires: new Date(rig.clock.now() + HOUR).toISOString() })]);
    await rig.clock.advance(50 * MINUTE);
    expect([reservedVcpus(rig), rig.launched.length - sizesOf(rig).length]).toEqual([16, 1]);
    await rig.clock.advance(40 * MINUTE);
    expect(reservedVcpus(rig)).toBe(0);
    const { conditions } = await statusOf(rig, Kinds.commitment, RESERVATION.metadata.name);
    expect(conditions).toMatchObject([{ status: 'False', reason: 'Expired' }]);
  });

  it('passes from a drifted node to its replacement', async () => {
    const rig = startRig([nodeClass, nodePool, RESERVATION, deployment('web', 16, '1800m')]);
    await rig.rest();
    const before = sizesOf(rig).sort();
    rig.cluster.apply([{ ...nodeClass, spec: { osDiskSizeGB: 100 } }]);
    await rig.rest();
    expect([sizesOf(rig).sort(), rig.launched.length]).toEqual([before, 2 * before.length]);
  });
});

describe('a class with a capacity reservation group', () => {
  const id = `/subscriptions/${LOCAL.subscriptionId}/resourceGroups/held/providers/Microsoft.Compute/capacityReservationGroups/web`;
  const inGroup = { ...nodeClass, spec: { capacityReservationGroupID: id } };
  const [, anyType] = pool({ template: { requirements: [] } });

  it.each(['2', undefined])(
    'launches only what the group holds, in zone %s, on a disk of the priced type',
    async (zone) => {
      const rig = startRig([anyType, deployment('web', 3, '3')]);
      const bodies = [];
      rig.world.azure.intercept(({ method, path, body }) => {
        if (method === 'PUT' && /virtualMachines\/[^/]+$/.test(path)) bodies.push(body);
      });
      rig.world.azure.setReservationGroup(id, [{ size: 'Standard_D4s_v5', zone }]);
      rig.cluster.apply([inGroup]);
      await rig.rest();
      const properties = {
        priority: 'Regular',
        hardwareProfile: { vmSize: 'Standard_D4s_v5' },
        capacityReservation: { capacityReservationGroup: { id } },
        storageProfile: { osDisk: { managedDisk: { storageAccountType: 'Premium_LRS' } } },
      };
      expect(bodies).toMatchObject(Array(3).fill({ properties }));
      expect(bodies.map(({ zones }) => zones?.[0])).toEqual([zone, zone, zone]);
      expect(rig.cluster.podCounts().pending).toBe(0);
    },
  );

  it('is not ready while the group does not exist', async () => {
    const rig = startRig([inGroup, anyType, deployment('web', 1, '3')]);
    await rig.clock.advance(2 * MINUTE);
    const { conditions } = await statusOf(rig, Kinds.aksNodeClass, 'default');
    expect(conditions).toContainEqual(
      expect.objectContaining({ type: 'Ready', status: 'False', message: expect.stringContaining(id) }),
    );
    expect(rig.vms()).toEqual([]);
  });
});
