import { describe, expect, it } from 'vitest';
import { register } from '../../../cli/import-commitments/command.ts';
import { deployment, joiner, smallCatalogue } from '../input/harness.ts';

const OURS = '11111111-1111-1111-1111-111111111111';
const common = { provisioningState: 'Succeeded', appliedScopeType: 'Shared', appliedScopes: null, term: 'P3Y' };

const reservation = (name: string, properties = {}, location = 'westeurope') => ({
  id: `/providers/microsoft.capacity/reservationOrders/order/reservations/${name}`,
  location,
  sku: { name: 'Standard_D8s_v5' },
  properties: {
    ...{ ...common, displayName: name, reservedResourceType: 'VirtualMachines', quantity: 4 },
    ...{ instanceFlexibility: 'On', expiryDate: '2099-06-30', ...properties },
  },
});
const savingsPlan = {
  id: '/providers/Microsoft.BillingBenefits/savingsPlanOrders/order/savingsPlans/one',
  sku: { name: 'Compute_Savings_Plan' },
  properties: {
    ...{ ...common, displayName: 'Plán: "all"\n# of it', expiryDateTime: '2099-01-02 03:04:05.1234567+00:00' },
    commitment: { grain: 'Hourly', currencyCode: 'USD', amount: 5 },
  },
};

const run = (input, ...flags) => joiner(['import-commitments', ...flags], input, [register]);

describe('joiner import-commitments', () => {
  const both = [reservation('VM_RI_1'), savingsPlan];

  it.each([
    ['a page', { value: both, nextLink: null }],
    ['an array', both],
    ['lifted properties', both.map(({ properties, ...rest }) => ({ ...rest, ...properties }))],
    ['lists that overlap', [both, both]],
  ])('reads %s', async (_, input) => {
    expect((await run(input, '-o', 'json')).json().items).toMatchObject([
      {
        metadata: { name: expect.stringMatching(/^vm-ri-1-\w{6}$/) },
        spec: {
          reservation: { size: 'Standard_D8s_v5', quantity: 4, flexible: true },
          expires: '2099-06-30T00:00:00Z',
        },
      },
      {
        metadata: { name: expect.stringMatching(/^plan-all-of-it-\w{6}$/) },
        spec: { savingsPlan: { perHour: 5, term: 'P3Y' } },
      },
    ]);
  });

  it('writes what joiner plan reads', async () => {
    const manifests = `${(await run(both)).stdout}---\n${JSON.stringify(deployment('web', 1))}`;
    const { stdout } = await joiner(['plan', '-f', '-', ...smallCatalogue()], manifests);
    expect(stdout).toMatch(/Prepaid +\$0\.100 an hour, which leaves \$0\.00/);
    expect(stdout).toContain('0.25 of 4 reserved instances used');
  });

  it.each([
    [{ reservedResourceType: 'SqlDatabases' }, 'it reserves SqlDatabases'],
    [{ provisioningState: 'Split' }, 'its state is Split'],
    [{ expiryDate: '2020-01-01' }, 'it has expired'],
    [{ benefitStartTime: '2098-01-01T00:00:00Z' }, 'it has not begun'],
    [{ appliedScopeType: 'Single', appliedScopes: ['/subscriptions/other'] }, 'it is scoped to another subscription'],
  ])('leaves out one with %j, and says why', async (properties, why) => {
    const ours = reservation('ours', { appliedScopeType: 'Single', appliedScopes: [`/subscriptions/${OURS}`] });
    const { json, stderr } = await run([reservation('odd', properties), ours], '-o', 'json', '--subscription', OURS);
    expect(json().items).toHaveLength(1);
    expect(stderr).toContain(`Left out odd: ${why}.`);
  });

  it('asks for the region when there are several', async () => {
    const input = [reservation('here'), reservation('there', {}, 'eastus')];
    expect(await run(input)).toMatchObject({ code: 2, stderr: expect.stringContaining('eastus, westeurope') });
    expect((await run(input, '--location', 'West Europe')).stderr).toContain('Left out there: it is in eastus.');
  });

  it.each([
    [[{ name: 'order', properties: { reservations: [] } }], 'this is an order'],
    [[reservation('odd', { quantity: 'many' })], 'quantity'],
    [[], 'no reservation of VMs or savings plan'],
    ['', 'it is empty'],
  ])('refuses %j', async (input, message) => {
    expect(await run(input)).toMatchObject({ code: 2, stdout: '', stderr: expect.stringContaining(message) });
  });
});
