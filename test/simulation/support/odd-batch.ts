// Extreme buffers, gangs, resource claims and commitments, for odd-objects.ts.
import { buffer, CHECK, gang, podTemplate, request } from '../../support/batch-objects.ts';
import { ATTRIBUTES, claiming, claimTemplate, deviceClass, gpuSlice } from '../../support/devices.ts';
import { longName, many, mapOf, oddPods } from './odd-parts.ts';

const INT32 = 2 ** 31 - 1;
const fromTemplate = (replicas, name = 'spare') => buffer({ podTemplateRef: { name: 'odd' }, replicas }, name);
const claimedBy = (template) => [deviceClass(), template, oddPods(claiming('odd'))];

function commitment(name, spec) {
  return { apiVersion: 'joiner.dev/v1alpha1', kind: 'Commitment', metadata: { name }, spec };
}

export const BATCH_ODDITIES = {
  'a buffer with vast numbers': ({ pick }) => ({
    objects: [
      podTemplate('odd', pick(['1n', '1', '1e308'])),
      oddPods(),
      pick([
        fromTemplate(INT32),
        buffer({ podTemplateRef: { name: 'odd' }, limits: { cpu: pick(['1e308', '1n', '-1']) } }),
        buffer({ scalableRef: { kind: 'Deployment', name: 'odd' }, percentage: INT32 }),
      ]),
    ],
  }),
  'buffers of many pods that fit nowhere': ({ pick }) => ({
    objects: [podTemplate('odd', '9999'), ...many(pick([3, 60]), (index) => fromTemplate(100_000, `odd-${index}`))],
  }),
  'a buffer with a large template': ({ upTo }) => ({
    objects: [
      podTemplate('odd', '1', {
        tolerations: many(upTo(4000), (index) => ({ key: longName(index), operator: 'Exists' })),
      }),
      fromTemplate(1),
    ],
    told: 'tolerations',
  }),
  'a gang that can never start': ({ pick }) => ({
    objects: gang('odd', pick([2, INT32]), { pods: 2, cpu: pick(['9999', '1e19']), volcano: pick([false, true]) }),
  }),
  'a request with vast numbers': ({ pick }) => ({
    objects: [
      podTemplate('odd', pick(['60', '1e308'])),
      request('odd', pick([16_384, 1_000_000]), pick([undefined, CHECK]), {
        ValidUntilSeconds: pick(['1e308', '-1', 'never']),
      }),
    ],
  }),
  'a claim with vast numbers': ({ pick }) => ({
    objects: claimedBy(claimTemplate('odd', [], { count: pick([129, 2 ** 53 - 1, 2 ** 62]) })),
  }),
  'a claim with costly selectors': ({ pick, upTo }) => {
    const list = `[${many(upTo(100), (index) => index)}]`;
    const expression = pick([
      `${list}.all(a, ${list}.all(b, ${list}.all(c, a + b + c >= 0)))`,
      `${ATTRIBUTES}.productName.matches('${'(.*)*'.repeat(upTo(1000))}x')`,
      `${'('.repeat(2000)}true${')'.repeat(2000)}`,
      `${'!'.repeat(upTo(9000))}true`,
      `${ATTRIBUTES}.constructor == 1`,
    ]);
    return {
      objects: claimedBy(
        claimTemplate(
          'odd',
          many(pick([1, 32]), () => expression),
        ),
      ),
    };
  },
  'a pod with many claims': ({ upTo }) => {
    const resourceClaims = many(upTo(8000), (index) => ({ name: `claim-${index}`, resourceClaimTemplateName: 'odd' }));
    return { objects: [deviceClass(), claimTemplate('odd'), oddPods({ resourceClaims })] };
  },
  'devices with vast numbers': ({ pick }) => ({
    objects: [
      gpuSlice('gone', { count: 128, memory: pick(['1e308', '-1']), pool: { resourceSliceCount: pick([1, 2 ** 62]) } }),
    ],
  }),
  'a commitment with vast numbers': ({ pick }) => {
    const size = pick(['Standard_D2s_v5', 'Standard_M416ms_v2', 'Standard_D0', `Standard_D${'9'.repeat(80)}s_v5`]);
    const kind = pick([
      {
        reservation: {
          size,
          quantity: pick([1, 1_000_000]),
          flexible: pick([true, false]),
          perHour: pick([0, 1_000_000]),
        },
      },
      { savingsPlan: { perHour: pick([0.001, 1_000_000]), term: 'P3Y' } },
    ]);
    return {
      objects: [
        commitment('odd', { ...kind, expires: pick([undefined, '9999-12-31T23:59:59Z', '0001-01-01T00:00:00Z']) }),
      ],
    };
  },
  'many commitments': ({ upTo }) => {
    const reservation = (index) => ({
      size: `Standard_D${2 ** (1 + (index % 5))}s_v5`,
      quantity: 1,
      flexible: index % 2 === 0,
    });
    return { objects: many(upTo(300), (index) => commitment(`odd-${index}`, { reservation: reservation(index) })) };
  },
  'a commitment with many labels': ({ upTo }) => {
    const labels = mapOf(upTo(5000), (index) => [longName(index), 'x']);
    const odd = commitment('odd', { savingsPlan: { perHour: 1, term: 'P1Y' } });
    return { objects: [{ ...odd, metadata: { name: 'odd', labels } }], told: 'metadata.labels' };
  },
};
