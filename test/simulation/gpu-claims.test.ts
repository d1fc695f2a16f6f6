import { describe, expect, it } from 'vitest';
import { ForeignKinds } from '../../shared/api/foreign-kinds.ts';
import { Kinds } from '../../shared/api/kinds.ts';
import { listAll } from '../../shared/ports/kubernetes.ts';
import { ClaimWorld, isIn, nodeClass } from '../support/claim-world.ts';
import { claiming, claimTemplate, deviceClass, gpuSlice, memoryOver } from '../support/devices.ts';
import { aDeployment, aPool } from './support/workloads.ts';

function worldOf(template = claimTemplate('one')) {
  const requirements = [
    isIn('karpenter.azure.com/sku-family', 'D', 'N'),
    isIn('karpenter.sh/capacity-type', 'on-demand'),
  ];
  const train = aDeployment('train', 1, '1', '1Gi', claiming('one'));
  return new ClaimWorld([nodeClass(), aPool('default', { requirements }), deviceClass(), template, train]);
}

/** Boots nodes without the stand-in driver. Gives the sizes that start. */
function withDriver(world, publish: (node) => unknown = () => undefined) {
  const [boot, started] = [world.nodes.start.bind(world.nodes), []];
  world.nodes.start = async ({ gpus, ...node }) => {
    started.push(gpus?.size);
    await boot(node);
    await publish({ gpus, ...node });
  };
  return started;
}

const sizesOf = (world) => world.azure.inventory().vms.map(({ size }) => size);

describe('a node bought for a claim on a GPU', () => {
  it('stays while its pod runs, though a cheaper node has the CPU for it, and goes after it', async () => {
    const world = worldOf();
    await world.pass(3);
    const [{ name }] = world.azure.inventory().vms;
    await world.pass(60);
    expect(world.azure.inventory().vms).toMatchObject([{ name, size: 'Standard_NC4as_T4_v3' }]);
    world.cluster.scale('default', 'train', 0);
    await world.pass(20);
    expect(sizesOf(world)).toEqual([]);
  });

  it('is bought once where no driver publishes, and the event says so', async () => {
    const world = worldOf();
    const started = withDriver(world);
    await world.pass(29);
    expect(started).toHaveLength(1);
    await world.pass(3);
    const events = await listAll(world.cluster.api, Kinds.event);
    expect(events.find(({ reason }) => reason === 'LeftOut').message).toContain('has published no GPU');
  });

  it('gives way to another size when its GPU is not what was predicted', async () => {
    const world = worldOf(claimTemplate('one', [memoryOver('14Gi')]));
    // This scheduler reads no selector, so a taint keeps the pod off the small GPU.
    const started = withDriver(world, async ({ name, gpus }) => {
      const isSmall = gpus.size.includes('T4');
      const { spec } = await world.cluster.api.get(Kinds.node, { name });
      const taints = [...(spec.taints ?? []), { key: 'small', effect: 'NoSchedule' }];
      if (isSmall) await world.cluster.api.patch(Kinds.node, { name }, { spec: { taints } });
      await world.cluster.api.create(ForeignKinds.resourceSlice, gpuSlice(name, { memory: isSmall ? '13Gi' : '80Gi' }));
    });
    await world.pass(40);
    expect(sizesOf(world)).toEqual(['Standard_NC24ads_A100_v4']);
    expect(started).toHaveLength(2);
  });
});
