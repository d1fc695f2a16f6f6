import { describe, expect, it } from 'vitest';
import { joiner, node, nodeClass, nodePool, replica, smallCatalogue } from '../input/harness.ts';

const sized = (name: string, labels = {}) =>
  node(name, 8, { 'node.kubernetes.io/instance-type': 'Standard_D8s_v5', ...labels });
const pod = (index: number, on: string) => replica('web', index, on, { cpu: 1, memory: '1Gi' });
const plan = (objects: object[], ...flags: string[]) =>
  joiner(['plan', '-f', '-', ...smallCatalogue(), ...flags], [nodePool(), nodeClass(), ...objects]);
const preview = async (...objects: object[]) => (await plan(objects, '-o', 'json')).json().consolidation;

describe('the consolidation preview', () => {
  const sparse = [sized('a'), sized('b'), sized('c'), pod(1, 'a'), pod(2, 'a'), pod(3, 'b')];

  it('follows moves to their end on nodes that Joiner did not make', async () => {
    expect(await preview(...sparse)).toMatchObject({
      costPerHour: 1.2,
      savingPerHour: 1,
      podsMoved: 3,
      remove: [{ name: 'a', pricePerHour: 0.4 }, { name: 'b' }, { name: 'c' }],
      add: [{ instanceType: 'Standard_D4s_v5', pricePerHour: 0.2 }],
      complete: true,
    });
  });

  it('says so to people', async () => {
    const { stdout } = await plan(sparse);
    expect(stdout).toMatch(/Consolidation would save \$1\.00.*83\.3% of the \$1\.20.* by moving 3 pods/);
    expect(stdout).toContain('remove 3 × Standard_D8s_v5');
  });

  it('keeps system nodes and unpriced ones, and lets them take pods', async () => {
    const system = sized('system', { 'kubernetes.azure.com/mode': 'system' });
    expect(await preview(system, node('metal', 1), sized('a'), pod(1, 'a'), pod(2, 'a'))).toMatchObject({
      savingPerHour: 0.4,
      add: [],
      kept: expect.arrayContaining([
        { name: 'system', reason: 'it is in a system pool' },
        { name: 'metal', reason: 'its size has no known price' },
      ]),
    });
  });

  it('keeps the node of a NodeClaim that was created directly', async () => {
    const direct = sized('gpu', { 'joiner.dev/claim': 'claim-abc', 'karpenter.sh/nodepool': 'kaito' });
    expect(await preview(direct)).toMatchObject({ remove: [], kept: [{ name: 'gpu' }] });
  });

  it('says how much of a saving rests on pods without requests', async () => {
    const blind = [sized('a'), sized('b'), replica('search', 1, 'a', {}), replica('search', 2, 'b', { cpu: 1 })];
    expect((await plan(blind)).stderr).toMatch(/Of the saving, \$0\.700 an hour.*default\/search lack a CPU or memory/);
    expect((await plan(sparse)).stderr).not.toContain('Of the saving');
  });

  it('names the selector that pins pods to an agent pool', async () => {
    const pinned = [pod(1, 'a'), pod(2, 'b')];
    for (const { spec } of pinned) spec.nodeSelector = { agentpool: 'apps', 'kubernetes.io/os': 'linux' };
    const labels = { agentpool: 'apps', 'kubernetes.io/os': 'linux' };
    expect(await preview(sized('a', labels), sized('b', labels), ...pinned)).toMatchObject({
      savingPerHour: 0.4,
      kept: [{ reason: 'default/web selects agentpool=apps, which no NodePool offers' }],
    });
  });

  it('keeps a Windows node, moves no pod to it, and says when its licence has no price', async () => {
    const result = await plan([sized('win', { 'kubernetes.io/os': 'windows' }), ...sparse], '-o', 'json');
    expect(result.stderr).toContain('leaves out the Windows licence of 1 node');
    expect(result.json().consolidation).toMatchObject({
      add: [{ instanceType: 'Standard_D4s_v5' }],
      kept: [{ name: 'win', reason: 'it runs Windows, which Joiner does not launch' }],
    });
  });

  it('is absent when there are no nodes', async () => {
    expect(await preview()).toBeUndefined();
  });
});
