import { expect, it } from 'vitest';
import { KIB } from '../../shared/base/size.ts';
import { MINUTE } from '../../shared/base/time.ts';
import { readMoves } from '../../shared/state/moves.ts';
import { deployment, pool, startRig } from '../support/disruption-rig.ts';

it('holds back a pool whose move is too large to store, and goes on with the others', async () => {
  const only = (name) => ({ nodeSelector: { 'karpenter.sh/nodepool': name } });
  const poolOf = (name, cpus, annotations = {}) => {
    const [, { spec, ...rest }] = pool({ cpus: [cpus], spec: { disruption: { budgets: [{ nodes: '100%' }] } } });
    return {
      ...rest,
      metadata: { name },
      spec: { ...spec, template: { ...spec.template, metadata: { annotations } } },
    };
  };
  const annotations = { 'example.com/config': 'x'.repeat(240 * KIB) };
  const rig = startRig([
    pool()[0],
    poolOf('odd', '16', annotations),
    poolOf('plain', '4'),
    deployment('odd', 10, '1200m', only('odd')),
    deployment('web', 1, '1', only('plain')),
  ]);
  await rig.clock.advance(5 * MINUTE);
  // One node of the odd pool now needs ten to replace it, and each order holds the template.
  rig.cluster.apply([poolOf('odd', '2', annotations)]);
  await rig.clock.advance(MINUTE);
  rig.cluster.apply([poolOf('plain', '2')]);
  await rig.clock.advance(8 * MINUTE);
  expect(rig.world.broker.deadLetters()).toEqual([]);
  expect(rig.vms().filter((name) => name.includes('plain'))).toEqual([rig.launched.at(-1).name]);
  expect((await readMoves(rig.world.services)).setbacks).toMatchObject([
    { pool: 'odd', cause: expect.stringContaining('KiB') },
  ]);
});
