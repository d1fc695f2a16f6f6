import { describe, expect, it } from 'vitest';
import { samplePrices, sampleSkus } from '../../local/sample-catalogue.ts';
import { LastingError } from '../../shared/base/errors.ts';
import { MINUTE } from '../../shared/base/time.ts';
import { listUnavailable } from '../../shared/state/unavailable.ts';
import { deployment, startRig } from '../support/disruption-rig.ts';
import { PROVIDERS, vmClassManifest, WORKER_CONFIG } from '../support/launches.ts';
import { intercepting, LOCATION, SELF_MANAGED } from '../support/node-rig.ts';

const GALLERY = `${PROVIDERS}/Microsoft.Compute/galleries/own/images/node`;
const MANAGED = `${PROVIDERS}/Microsoft.Compute/images/node`;
const SHARED = '/SharedGalleries/theirs/images/node';
const PLAN = { publisher: 'maker', product: 'linux', name: 'nine' };

/** The sample region, and twenty cheaper sizes that take only NVMe, each of a family of its own. */
function catalogue() {
  const model = 'Standard_D4s_v5';
  const [skus, prices] = [sampleSkus(LOCATION), samplePrices(LOCATION)];
  const sku = skus.find(({ name }) => name === model);
  const price = prices.find(({ skuName }) => skuName === model);
  const capabilities = sku.capabilities.map((each) =>
    each.name === 'DiskControllerTypes' ? { ...each, value: 'NVMe' } : each,
  );
  for (const [index, letter] of [...'abcdefghijklmnopqrst'].entries()) {
    const name = `Standard_D4${letter}s_v6`;
    skus.push({ ...sku, name, family: `standardD${letter}Sv6Family`, capabilities });
    prices.push({ ...price, armSkuName: name, skuName: name, retailPrice: 0.02 + index / 1000 });
  }
  return { location: LOCATION, skus, prices };
}

function start(image, { features = undefined, spec = {}, isReadable = true } = {}) {
  const nodeClass = vmClassManifest({ images: [image], ...spec });
  const nodeClassRef = { group: 'joiner.dev', kind: 'VMNodeClass', name: 'own' };
  const requirements = [{ key: 'karpenter.sh/capacity-type', operator: 'In', values: ['on-demand'] }];
  const pool = {
    apiVersion: 'karpenter.sh/v1',
    kind: 'NodePool',
    metadata: { name: 'own' },
    spec: { template: { spec: { nodeClassRef, requirements } } },
  };
  const sizes: string[] = [];
  const nics: object[] = [];
  const rig = startRig([nodeClass, pool, deployment('web', 1, '1')], {
    settings: SELF_MANAGED,
    catalogue: catalogue(),
    azure: { assumeResources: true },
    intercept: ({ region, machines, ...others }) => ({
      ...others,
      region: intercepting(region, 'getImageFeatures', () => {
        if (!isReadable) throw new LastingError('AuthorizationFailed', 'no right to read the definition');
      }),
      machines: {
        ...machines,
        createNic: (nic) => nics.push(nic) && machines.createNic(nic),
        createVm: (vm) => sizes.push(vm.size) && machines.createVm(vm),
      },
    }),
  });
  rig.world.azure.publishImageVersion({ definition: image.id, version: '1.0.0', features });
  const runs = () => rig.clock.runUntil(() => rig.cluster.podCounts().running === 1, 10 * MINUTE);
  return { ...rig, sizes, nics, runs };
}

describe('where the twenty cheapest sizes take only NVMe', () => {
  it.each([
    ['a gallery image that declares SCSI', GALLERY, { diskControllers: ['SCSI'] }, 'Standard_D2ps_v5'],
    ['a gallery image that declares nothing', GALLERY, {}, 'Standard_F2s_v2'],
    ['a managed image', MANAGED, {}, 'Standard_F2s_v2'],
    ['an image that declares NVMe', GALLERY, { diskControllers: ['SCSI', 'NVMe'] }, 'Standard_D4as_v6'],
  ])('the first VM of %s is a good one', async (_, id, features, size) => {
    // The class never names an architecture.
    const architecture = size.includes('ps_') ? 'arm64' : 'amd64';
    const rig = start({ id }, { features: { ...features, architecture } });
    expect(await rig.runs()).toBe(true);
    expect(rig.sizes).toEqual([size]);
  });

  it.each([
    ['is in a shared gallery', SHARED, true],
    ['may not be read', GALLERY, false],
  ])('one refusal rules them all out for an image that %s', async (_, id, isReadable) => {
    const rig = start({ id }, { isReadable });
    expect(await rig.runs()).toBe(true);
    expect(rig.sizes).toEqual(['Standard_D4as_v6', 'Standard_F2s_v2']);
    expect(await listUnavailable(rig.world.services)).toMatchObject([{ image: expect.stringContaining(id) }]);
  });
});

describe('a VM', () => {
  it.each([
    ['its image', { id: GALLERY }],
    ['its class', { id: MANAGED, plan: PLAN }],
  ])('has the purchase plan that %s names', async (_, image) => {
    expect(await start(image, { features: { plan: PLAN } }).runs()).toBe(true);
  });

  it('has trusted launch when its image boots in no other way, on a size that has it', async () => {
    const features = { securityType: 'TrustedLaunch', architecture: 'amd64' };
    const rig = start({ id: GALLERY }, { features });
    expect([await rig.runs(), rig.sizes]).toEqual([true, ['Standard_F2s_v2']]);
    const withNone = start({ id: GALLERY }, { features: { ...features, architecture: 'arm64' } });
    expect([await withNone.runs(), withNone.sizes]).toEqual([false, []]);
  });

  it('forwards packets when its class asks', async () => {
    const rig = start({ id: GALLERY }, { spec: { ipForwarding: true } });
    await rig.runs();
    expect(rig.nics).toMatchObject([{ ipForwarding: true }]);
  });
});

it('replaces a Talos node when its worker config says something new, and only then', async () => {
  const rig = start({ id: GALLERY }, { spec: { bootstrap: { talos: { configSecret: 'worker' } } } });
  async function launchesAfter(config: string) {
    rig.world.azure.setSecret('worker', config);
    await rig.clock.advance(20 * MINUTE);
    return rig.launched.length;
  }
  expect(await launchesAfter(WORKER_CONFIG)).toBe(1);
  expect(await launchesAfter(`# Rotated\n${WORKER_CONFIG.replace('clustertoken0001', 'clustertoken0002')}`)).toBe(1);
  expect(await launchesAfter('machine: [')).toBe(1);
  expect(rig.events('disruption')).toEqual([]);
  expect(await launchesAfter(`${WORKER_CONFIG}debug: true\n`)).toBe(2);
  expect(rig.vms()).toEqual([rig.launched[1].name]);
});
