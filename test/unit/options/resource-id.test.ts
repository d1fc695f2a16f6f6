import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { fromProviderId, parseResourceId, toProviderId } from '../../../shared/base/resource-id.ts';

const VM = '/subscriptions/s/resourceGroups/MC_Group/providers/Microsoft.Compute/virtualMachines/Node';

describe('resource IDs', () => {
  it('are read in any letter case, with the names of their parents', () => {
    expect(
      parseResourceId('/SUBSCRIPTIONS/s/resourcegroups/G/providers/microsoft.network/VirtualNetworks/v/subnets/S'),
    ).toEqual({
      ...{ subscriptionId: 's', resourceGroup: 'G', type: 'microsoft.network/virtualnetworks/subnets' },
      ...{ names: ['v', 'S'], name: 'S' },
    });
  });

  it.each(['', '/subscriptions/s/resourceGroups/g', `${VM}/`, `${VM}/extensions`, `${VM}/../x`, `${VM}?a`, `${VM}\n`])(
    'do not include %j',
    (text) => expect(parseResourceId(text)).toBeUndefined(),
  );

  it('become provider IDs with only the resource group in lower case', () => {
    expect(toProviderId(VM)).toBe(`azure://${VM.replace('MC_Group', 'mc_group')}`);
    expect([fromProviderId(`aws://${VM}`), fromProviderId('azure://node')]).toEqual([undefined, undefined]);
  });

  it('survive the way to a provider ID and back', () => {
    const name = fc.stringMatching(/^[\w$(-][\w.$()-]{0,20}$/);
    const property = fc.property(name, name, (group, vm) => {
      const id = `/subscriptions/s/resourceGroups/${group}/providers/Microsoft.Compute/virtualMachines/${vm}`;
      const parsed = parseResourceId(fromProviderId(toProviderId(id)) ?? '');
      expect(parsed).toMatchObject({ resourceGroup: group.toLowerCase(), name: vm });
    });
    fc.assert(property, { seed: 1 });
  });
});
