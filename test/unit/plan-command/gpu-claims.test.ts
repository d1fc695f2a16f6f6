import { describe, expect, it } from 'vitest';
import { register as local } from '../../../cli/local/command.ts';
import { ForeignKinds } from '../../../shared/api/foreign-kinds.ts';
import { Kinds } from '../../../shared/api/kinds.ts';
import { selects } from '../../../shared/domain/devices/device-selectors.ts';
import { PREDICTED_GPUS } from '../../../shared/domain/devices/gpu-models.ts';
import { ViewBuilder } from '../../../shared/domain/view/view-builder.ts';
import {
  ATTRIBUTES,
  claiming,
  claimTemplate,
  deviceClass,
  gpuPool,
  gpuSlice,
  memoryOver,
} from '../../support/devices.ts';
import { deployment, joiner, node, pod, podSpec } from '../input/harness.ts';

const [T4, A100] = ['Standard_NC4as_T4_v3', 'Standard_NC24ads_A100_v4'];
const small = (more) => podSpec({ cpu: '100m' }, more);
const train = (replicas = 1, spec = claiming('one')) => deployment('train', replicas, small(spec));
const planned = async (...objects) =>
  (await joiner(['plan', '-f', '-', '-o', 'json'], [...gpuPool(), ...objects])).json();
const sizesOf = ({ nodes }) => nodes.map(({ instanceType }) => instanceType);
const t4Node = node('t4', 4, { 'node.kubernetes.io/instance-type': T4 });

describe('a selector', () => {
  it.each([
    [`${ATTRIBUTES}.productName.lowerAscii().matches('(?i)^TESLA t4$')`, true],
    [`'${'a'.repeat(60)}!'.matches('^(a+)+$')`, false],
    [`device.capacity['gpu.nvidia.com'].memory.compareTo(quantity('15360Mi')) >= 0`, true],
    [`device.capacity['gpu.nvidia.com'].memory == quantity('15Gi')`, true],
    [`${ATTRIBUTES}.cudaComputeCapability.isLessThan(semver('7.10.0'))`, true],
    [`cel.bind(gpu, ${ATTRIBUTES}, gpu.cudaComputeCapability.major() >= 8 || gpu.architecture in ['Hopper'])`, false],
    [`${ATTRIBUTES}.?profile.orValue('whole') == 'whole'`, true],
    [`'model' in device.attributes['gpu.amd.com']`, false],
    [`${ATTRIBUTES}.profile == '1g.5gb'`, undefined],
    ['1 +', undefined],
  ])('%s gives %s for a T4', (expression, expected) => {
    expect(selects(expression, PREDICTED_GPUS.get(T4)).value).toBe(expected);
  });
});

describe('a claim on GPUs', () => {
  it('gets a GPU of its own for each pod, on the cheapest size that its selectors allow', async () => {
    expect(sizesOf(await planned(claimTemplate('one'), train(2)))).toEqual([T4, T4]);
    expect(sizesOf(await planned(claimTemplate('one', [memoryOver('40Gi')]), train()))).toEqual([A100]);
    expect(sizesOf(await planned(claimTemplate('one', [], { count: 3 }), train()))).toEqual(['Standard_NC64as_T4_v3']);
  });

  it('may have selectors that loop', async () => {
    const loops = [
      `['Turing', 'Ampere'].exists(a, ${ATTRIBUTES}.exists(key, key == 'architecture'))`,
      memoryOver('1Gi'),
    ];
    expect(sizesOf(await planned(claimTemplate('one', loops), train()))).toEqual([T4]);
  });

  it('does not share a GPU with a pod that asks the device plugin for it', async () => {
    const other = deployment('other', 1, podSpec({ 'nvidia.com/gpu': 1 }));
    expect(sizesOf(await planned(claimTemplate('one'), train(), other))).toEqual([T4, T4]);
  });

  it('does not share a node with such a pod either, though the node has GPUs for both', async () => {
    const large = { nodeSelector: { 'node.kubernetes.io/instance-type': 'Standard_NC64as_T4_v3' } };
    const other = deployment('other', 2, podSpec({ 'nvidia.com/gpu': 1 }, large));
    const { nodes } = await planned(claimTemplate('one'), train(2, { ...claiming('one'), ...large }), other);
    expect(nodes.map(({ pods }) => pods.map(({ count }) => count))).toEqual([[2], [2]]);
  });

  it.each([
    ['names ResourceClaimTemplate one, which does not exist', []],
    ['names DeviceClass other, which does not exist', [claimTemplate('one', [], { deviceClassName: 'other' })]],
    ['other than whole NVIDIA GPUs', [claimTemplate('one', [], { deviceClassName: 'mig' }), deviceClass('mig', 'mig')]],
    ['has allocationMode All', [claimTemplate('one', [], { allocationMode: 'All' })]],
    ['too deeply looped', [claimTemplate('one', [`${`[${Array(40).fill(1)}].all(x, `.repeat(3)}true)))`])]],
    [
      'too deeply looped',
      [claimTemplate('one', [`cel.bind(a, [1], ${'cel.bind(a, a + a, '.repeat(12)}true${')'.repeat(13)}`])],
    ],
    ['too many, too long', [claimTemplate('one', Array(32).fill(`'${'a'.repeat(5000)}' != ''`))]],
    ['the GPUs of no size meet', [claimTemplate('one', [memoryOver('1Ti')])]],
    ['cannot evaluate for a new node: .*uuid', [claimTemplate('one', [`${ATTRIBUTES}.uuid == 'GPU-1'`])]],
    ['needs one of Standard_ND96isr_H200_v5, and no NodePool', [claimTemplate('one', [memoryOver('100Gi')])]],
    [
      'has a constraint on resource.kubernetes.io/pcieRoot',
      [
        claimTemplate(
          'one',
          [],
          { count: 2 },
          { constraints: [{ matchAttribute: 'resource.kubernetes.io/pcieRoot' }] },
        ),
      ],
    ],
  ])('is named where no node helps: %s', async (reason, objects) => {
    const { nodes, unschedulable } = await planned(...objects, train());
    expect(nodes).toEqual([]);
    expect(unschedulable[0].reason).toMatch(new RegExp(`^its resource claim accel .*${reason}`));
  });

  it("uses a node's free GPUs, once its pool is whole, and not beside a claim that cannot be counted", async () => {
    const running = (spec) => pod('first', small({ nodeName: 't4', ...spec }));
    const placed = async (...objects) =>
      (await planned(claimTemplate('one'), t4Node, train(3), ...objects)).pods.onExistingNodes;
    const slice = gpuSlice('t4', { count: 3 });
    expect(await placed(slice, running(claiming('one')))).toBe(2);
    expect(await placed(slice, running({ resourceClaims: [{ name: 'accel', resourceClaimName: 'shared' }] }))).toBe(0);
    expect(await placed(gpuSlice('t4', { count: 3, pool: { resourceSliceCount: 2 } }))).toBe(0);
  });

  it('goes by what a node of the size has published, also after that node has gone', () => {
    const builder = new ViewBuilder();
    const sizesFor = (expression) => {
      builder.set(ForeignKinds.resourceClaimTemplate, claimTemplate('one', [expression]), 0);
      return Object.values(builder.build(0).shapes)[0].gpus.sizes;
    };
    builder.set(Kinds.pod, pod('train', small(claiming('one')), 'Pending'), 0, { pending: true });
    builder.set(ForeignKinds.deviceClass, deviceClass(), 0);
    const newDriver = `${ATTRIBUTES}.driverVersion.isGreaterThan(semver('570.0.0'))`;
    expect(sizesFor(newDriver)).toContain(A100);
    expect(sizesFor(memoryOver('14Gi'))).toContain(T4);
    const slice = gpuSlice('t4', { memory: '13Gi' });
    builder.set(ForeignKinds.resourceSlice, slice, 0);
    builder.set(Kinds.node, t4Node, 0);
    builder.remove(ForeignKinds.resourceSlice, slice, 0);
    builder.remove(Kinds.node, t4Node, 0);
    expect(sizesFor(memoryOver('14Gi'))).not.toContain(T4);
    expect(sizesFor(memoryOver('14Gi'))).toContain(A100);
    expect(sizesFor(newDriver)).toEqual([]);
  });

  it('runs in joiner local', async () => {
    const { code, json, stderr } = await joiner(
      ['local', '-f', '-', '-o', 'json'],
      [...gpuPool(), claimTemplate('one'), train(2)],
      [local],
    );
    expect(code, stderr).toBe(0);
    expect(sizesOf(json())).toEqual([T4, T4]);
  });
});
