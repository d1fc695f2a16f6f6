import { readdirSync, readFileSync } from 'node:fs';
import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import { parse } from 'yaml';
import { createHandler } from '../../functions/resolve-images/handler.ts';
import { Kinds } from '../../shared/api/kinds.ts';
import { nodeClassSchema } from '../../shared/api/node-class.ts';
import { nodePoolSchema } from '../../shared/api/node-pool.ts';
import { writePoolStatus } from '../../shared/cluster/pool-status.ts';
import { type ControlPlane, startControlPlane } from '../support/control-plane.ts';
import { toolsOrSkip } from '../support/tools.ts';
import { aksClass, CLASS_REF, oneOf, overlay, pool, SUBNET, vmClass } from '../unit/api/records.ts';
import { reserved, savingsPlan } from '../unit/costs/records.ts';
import { createRig } from '../unit/offerings/rig.ts';

const FOLDER = new URL('../../infra/chart/crds/', import.meta.url);
const named = <T extends object>(name: string, object: T) => ({ ...object, metadata: { name } });

describe.runIf(toolsOrSkip('control-plane'))("the chart's CRDs on a real API server", () => {
  let plane: ControlPlane;
  const POOL = pool({}, { requirements: [{ key: 'karpenter.azure.com/sku-cpu', operator: 'Lt', values: [33] }] });
  const CLASS = aksClass({ vnetSubnetID: SUBNET, kubelet: {} });

  async function row(...args: string[]) {
    const [names = [], values = []] = (await plane.kubectl(['get', ...args]))
      .split('\n')
      .map((line) => line.split(/\s+/));
    return Object.fromEntries(names.map((name, index) => [name, values[index]]));
  }

  beforeAll(async () => {
    plane = await startControlPlane();
    const crds = readdirSync(FOLDER).map((name) => parse(readFileSync(new URL(name, FOLDER), 'utf8')));
    await plane.apply([...crds, POOL, CLASS, vmClass(), overlay('discount', { priceAdjustment: '-30%' })]);
  });
  afterAll(() => plane?.stop());

  it('apply the same defaults as the schemas', async () => {
    const live = await plane.admin.get(Kinds.nodePool, { name: 'default' });
    const { spec } = nodePoolSchema.parse(POOL);
    expect(live?.spec).toMatchObject({ disruption: spec.disruption, template: { spec: { expireAfter: '720h' } } });
    expect(nodePoolSchema.parse(live).spec).toEqual(spec);
    expect((await plane.admin.get(Kinds.aksNodeClass, { name: 'default' }))?.spec).toEqual(
      nodeClassSchema.parse(CLASS).spec,
    );
    expect((await plane.admin.get(Kinds.vmNodeClass, { name: 'own' }))?.spec).toEqual(
      nodeClassSchema.parse(vmClass()).spec,
    );
  });

  it('serve v1alpha2, with ARM IDs in any letter case', async () => {
    const old = named('old', { spec: { vnetSubnetID: SUBNET.toUpperCase() } });
    await plane.admin.create({ ...Kinds.aksNodeClass, version: 'v1alpha2' }, old);
    expect((await plane.admin.get(Kinds.aksNodeClass, { name: 'old' }))?.spec).toMatchObject(old.spec);
  });

  it.each([
    ['In needs at least one value', Kinds.nodePool, pool({}, { requirements: [oneOf('a')] })],
    [
      'take one whole number',
      Kinds.nodePool,
      pool({}, { requirements: [{ key: 'a', operator: 'Gt', values: ['1', '2'] }] }),
    ],
    ['minValues is more', Kinds.nodePool, pool({}, { requirements: [{ ...oneOf('a', 'b'), minValues: 2 }] })],
    ['must be set together', Kinds.nodePool, pool({ disruption: { budgets: [{ nodes: 1, schedule: '@daily' }] } })],
    ['cannot have a weight', Kinds.nodePool, pool({ replicas: 1, weight: 1 })],
    ['can limit only nodes', Kinds.nodePool, pool({ replicas: 1, limits: { nodes: 2, cpu: 4 } })],
    ['spec.limits.cpu', Kinds.nodePool, pool({ limits: { cpu: 'lots' } })],
    ['no FIPS image', Kinds.aksNodeClass, aksClass({ fipsMode: 'FIPS', imageFamily: 'Ubuntu2404' })],
    ['failSwapOn', Kinds.aksNodeClass, aksClass({ linuxOSConfig: { swapFileSize: '1Gi' } })],
    [
      'must be greater',
      Kinds.aksNodeClass,
      aksClass({ kubelet: { imageGCHighThresholdPercent: 1, imageGCLowThresholdPercent: 2 } }),
    ],
    ['exactly one of talos and cloudInit', Kinds.vmNodeClass, vmClass({ bootstrap: {} })],
    ['exactly one of reservation and savingsPlan', Kinds.commitment, { ...reserved('D8s_v5', 1), spec: {} }],
    ['spec.expires', Kinds.commitment, reserved('D8s_v5', 1, true, { expires: 'soon' })],
    ['cannot both be set', Kinds.nodeOverlay, overlay('a', { price: '1', priceAdjustment: '+1' })],
    ['extended resources only', Kinds.nodeOverlay, overlay('a', { capacity: { cpu: 1 } })],
  ])('refuse with "%s"', async (message, kind, object) => {
    await expect(plane.admin.create(kind, named('bad', object))).rejects.toThrow(message);
  });

  it('take both kinds of commitment as they are written', async () => {
    for (const object of [reserved('D8s_v5', 4, true, { expires: '2028-06-30T00:00:00Z' }), savingsPlan(5.25)])
      expect((await plane.admin.create(Kinds.commitment, object)).spec).toEqual(object.spec);
  });

  it('refuse a misspelt field from kubectl', async () => {
    const misspelt = JSON.stringify(named('bad', pool({ limit: {} })));
    await expect(plane.kubectl(['create', '-f', '-'], misspelt)).rejects.toThrow('unknown field "spec.limit"');
  });

  it('scale a pool of fixed size, and no other', async () => {
    await plane.admin.create(Kinds.nodePool, named('fixed', pool({ replicas: 1, limits: { nodes: 5 } })));
    await plane.kubectl(['scale', 'nodepool', 'fixed', '--replicas=3']);
    expect((await plane.admin.get(Kinds.nodePool, { name: 'fixed' }))?.spec).toMatchObject({ replicas: 3 });
    await expect(plane.kubectl(['scale', 'nodepool', 'default', '--replicas=3'])).rejects.toThrow(
      'cannot be added or removed',
    );
  });

  it('hold the status that Joiner writes, unchanged, and print it', async () => {
    const services = { ...createRig().services, kubernetes: plane.admin };
    const versions = () =>
      Promise.all(
        [Kinds.nodePool, Kinds.aksNodeClass].map(
          async (kind) => (await plane.admin.get(kind, { name: 'default' }))?.metadata.resourceVersion,
        ),
      );
    const write = async () => {
      await createHandler(services).timer?.run();
      await writePoolStatus(services, nodePoolSchema.parse(POOL), { used: { cpu: 8000, nodes: 2 } });
    };
    await write();
    const written = await versions();
    await write();
    expect(await versions()).toEqual(written);
    expect(await row('nodepool', 'default')).toMatchObject({
      NODECLASS: 'default',
      NODES: '2',
      CPU: '8',
      READY: 'True',
    });
    expect(await row('aksnc', 'default')).toMatchObject({ IMAGEFAMILY: 'Ubuntu', KUBERNETES: '1.34.3', READY: 'True' });
    expect(await row('vmnc', 'own')).toMatchObject({ READY: 'True' });
  });

  it("print a claim's size, place and price, and keep its spec fixed", async () => {
    const labels = {
      'node.kubernetes.io/instance-type': 'Standard_D4as_v5',
      'karpenter.sh/capacity-type': 'spot',
      'topology.kubernetes.io/zone': 'westeurope-1',
    };
    const claim = { name: 'default-abcde' };
    await plane.admin.create(Kinds.nodeClaim, {
      metadata: { ...claim, labels },
      spec: { nodeClassRef: CLASS_REF, requirements: [] },
    });
    const status = { nodeName: 'node', pricePerHour: '0.04', conditions: [{ type: 'Ready', status: 'True' }] };
    await plane.admin.patch(Kinds.nodeClaim, claim, { status }, 'status');
    const shown = {
      TYPE: 'Standard_D4as_v5',
      CAPACITY: 'spot',
      ZONE: 'westeurope-1',
      NODE: 'node',
      READY: 'True',
      PRICE: '0.04',
    };
    expect(await row('nodeclaims')).toMatchObject(shown);
    await expect(plane.admin.patch(Kinds.nodeClaim, claim, { spec: { expireAfter: '1h' } })).rejects.toThrow(
      'cannot be changed',
    );
  });
});
