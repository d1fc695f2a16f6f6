import { expect, it } from 'vitest';
import { Kinds } from '../../shared/api/kinds.ts';
import { TaintKey } from '../../shared/api/labels.ts';
import { HOUR, MINUTE } from '../../shared/base/time.ts';
import { readMoves } from '../../shared/state/moves.ts';
import { deployment, pool, type Rig, startRig } from '../support/disruption-rig.ts';

const poolWith = (nodes: string) => pool({ cpus: ['2', '4'], spec: { disruption: { budgets: [{ nodes }] } } });

/** Three small nodes with a pod each. Two together save only a disk, which is too little, and all three save enough. */
async function scattered(specOf: (name: string) => object = () => ({})) {
  const rig = startRig(poolWith('0'), { settings: { CONSOLIDATION_MIN_SAVING_PER_HOUR: '0.05' } });
  for (const name of ['first', 'second', 'third']) {
    rig.cluster.apply([deployment(name, 1, '1100m', specOf(name))]);
    await rig.rest();
  }
  expect(rig.vms()).toHaveLength(3);
  rig.cluster.apply(poolWith('1'));
  return rig;
}

async function taintedNodes({ cluster, vms }: Rig) {
  const nodes = await Promise.all(vms().map((name) => cluster.api.get(Kinds.node, { name })));
  return nodes.filter((node) => JSON.stringify(node?.spec ?? {}).includes(TaintKey.disrupted)).length;
}

it('merges more nodes than the budget allows at once, one after another', async () => {
  const rig = await scattered();
  const before = await rig.cost();
  let mostAtOnce = 0;
  for (let second = 0; second < 20 * 60; second++) {
    await rig.clock.advance(1000);
    mostAtOnce = Math.max(mostAtOnce, await taintedNodes(rig));
  }
  expect(mostAtOnce).toBe(1);
  expect(rig.vms()).toEqual([rig.launched[3]?.name]);
  expect([rig.launched.length, rig.evicted.length]).toEqual([4, 3]);
  expect(await rig.cost()).toBeLessThan(0.7 * before);
  expect(rig.cluster.podCounts()).toEqual({ running: 3, pending: 0 });
  expect(await readMoves(rig.world.services)).not.toHaveProperty('stagingWait');
});

it('stops when the budget closes between stages, and finishes without another VM when it opens', async () => {
  const rig = await scattered();
  await rig.clock.runUntil(() => rig.events('claim-terminating').length > 0, HOUR);
  rig.cluster.apply(poolWith('0'));
  await rig.clock.advance(HOUR);
  expect([rig.vms().length, rig.evicted.length, await taintedNodes(rig)]).toEqual([3, 1, 0]);
  expect(await readMoves(rig.world.services)).toMatchObject({ moves: [], stagingWait: { count: 1 } });

  rig.cluster.apply(poolWith('1'));
  await rig.clock.advance(20 * MINUTE);
  expect(rig.vms()).toEqual([rig.launched[3]?.name]);
  expect(rig.launched).toHaveLength(4);
});

it('evicts nothing when a node of a later stage is protected before the first begins', async () => {
  const rig = await scattered();
  await rig.clock.runUntil(() => rig.launched.length === 4, HOUR);
  const name = (await rig.moves())[0]?.later?.sources[0]?.node ?? '';
  const annotations = { 'karpenter.sh/do-not-disrupt': 'true' };
  await rig.cluster.api.patch(Kinds.node, { name }, { metadata: { annotations } });
  await rig.rest();
  expect(rig.evicted).toEqual([]);
  expect(rig.vms()).toEqual(rig.launched.slice(0, 3).map((vm) => vm.name));
});

it('leaves out pods whose rules could hold them back between stages', async () => {
  const rig = await scattered((app) => ({
    topologySpreadConstraints: [
      {
        maxSkew: 1,
        topologyKey: 'topology.kubernetes.io/zone',
        whenUnsatisfiable: 'DoNotSchedule',
        labelSelector: { matchLabels: { app } },
      },
    ],
  }));
  await rig.clock.advance(20 * MINUTE);
  expect([rig.launched.length, rig.evicted.length]).toEqual([3, 0]);
});
