import { describe, expect, it } from 'vitest';
import { Kinds } from '../../shared/api/kinds.ts';
import { patchNode } from '../../shared/cluster/patch-node.ts';
import { createMetadataRig } from '../support/metadata-rig.ts';
import { intercepting } from '../support/node-rig.ts';

const OLD = { key: 'old', effect: 'NoExecute', timeAdded: '2025-01-01T00:00:00Z' } as const;
const NEW = { key: 'new', effect: 'NoSchedule' } as const;

async function setUp() {
  const rig = createMetadataRig();
  rig.addNode({ labels: { a: '1', b: '2' }, taints: [OLD, NEW], providerID: 'own://1' });
  return { ...rig, kubernetes: rig.services.kubernetes, node: await rig.read() };
}

describe('patchNode', () => {
  it('sets and removes keys, replaces lists, and keeps the time of a taint that stays', async () => {
    const { kubernetes, node, read } = await setUp();
    const taints = [{ key: 'old', effect: 'NoExecute' }] as const;
    const change = { labels: { a: null, constructor: '3' }, taints, finalizers: ['x.dev/y', 'x.dev/y'] };
    const written = await patchNode(kubernetes, node, () => change);
    expect(written).toEqual(await read());
    expect(written?.metadata.labels).toEqual({ b: '2', constructor: '3' });
    expect([written?.spec.taints, written?.metadata.finalizers]).toEqual([[OLD], ['x.dev/y']]);
  });

  it('writes nothing when all is right, and never changes a provider ID', async () => {
    const { kubernetes, node } = await setUp();
    const readOnly = intercepting(kubernetes, 'patch', () => expect.unreachable('a write'));
    const taints = [{ ...NEW, value: '' }, OLD, NEW];
    const change = { labels: { a: '1', toString: null }, taints, finalizers: [], providerID: 'own://2' };
    expect(await patchNode(readOnly, node, () => change)).toBe(node);
  });

  it('decides again on what the Node has become', async () => {
    const { kubernetes, node, edit } = await setUp();
    await edit({ spec: { taints: [] } });
    const added = { key: 'added', effect: 'NoSchedule' } as const;
    const written = await patchNode(kubernetes, node, (current) => ({ taints: [...current.spec.taints, added] }));
    expect(written?.spec.taints).toEqual([added]);
  });

  it('gives undefined for a Node that is gone, or whose name another has taken', async () => {
    const { kubernetes, node, addNode, read } = await setUp();
    const label = () => patchNode(kubernetes, node, () => ({ labels: { c: '3' } }));
    await kubernetes.delete(Kinds.node, { name: 'web-1' });
    expect(await label()).toBeUndefined();
    addNode();
    expect([await label(), (await read()).metadata.labels?.c]).toEqual([undefined, undefined]);
  });
});
