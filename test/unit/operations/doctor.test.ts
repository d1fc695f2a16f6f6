import { createHttpHeaders } from '@azure/core-rest-pipeline';
import { describe, expect, it } from 'vitest';
import { readSettingsFile } from '../../../cli/connect.ts';
import { writeInstallation } from '../../../cli/deploy/record.ts';
import { register as doctor } from '../../../cli/doctor/command.ts';
import { registerPipeline } from '../../../functions/host/pipeline.ts';
import { LastingError } from '../../../shared/base/errors.ts';
import { MINUTE } from '../../../shared/base/time.ts';
import { requiredPermissions } from '../../../shared/ports/arm-permissions.ts';
import { vmClassManifest } from '../../support/launches.ts';
import { poolAndClass } from '../../support/served-cluster.ts';
import { fileOf, joiner } from '../input/harness.ts';
import { APP_ID, down, FUNCTION_KEY, operate, started, WRITE_VM, web } from './rig.ts';

async function running(settings = {}) {
  const rig = started(settings);
  await rig.run([], 2 * MINUTE);
  return rig;
}

/** The checks that are neither ok nor skipped, by name. */
async function troubles({ cli }) {
  const result = await cli('doctor', '-o', 'json');
  const { healthy, checks } = result.json();
  const found = checks.filter(({ status }) => status === 'failed' || status === 'warning');
  for (const { fix } of found) expect(fix).toBeTruthy();
  expect([result.code, healthy]).toEqual(found.some(({ status }) => status === 'failed') ? [1, false] : [0, true]);
  return Object.fromEntries(found.map(({ name, status, detail }) => [name, `${status}: ${detail}`]));
}

const only = (name, pattern) => ({ [name]: expect.stringMatching(pattern) });
const replacing = (name, change) => ({
  intercept: (all) => ({
    ...all,
    [name]: new Proxy(all[name] ?? {}, { get: (port, key) => change[key] ?? port[key].bind(port) }),
  }),
});

describe('joiner doctor', () => {
  it('passes a sound deployment, and shows no key', async () => {
    const { cli } = await running();
    const { code, stdout, stderr } = await cli('doctor');
    expect(stdout).toMatch(/ok +azure-permissions.*ok +quota.*ok +classes.*\n0 failures, 0 warnings\.\n$/s);
    expect(stdout + stderr).not.toContain(FUNCTION_KEY);
    expect(code).toBe(0);
  });

  it.each([
    ['node-group-lockdown', /^failed: AKS denies writes/, ({ azure }) => azure.setLockdown(true)],
    ['quota', /^failed: .*cores 0 of 0/, ({ azure }) => azure.setQuota({ regional: 0 })],
    ['subnets', /^failed: aks-subnet has addresses for 0 more/, ({ azure }) => azure.setSubnetCapacity(0)],
    ['subnets', /^warning: .* for 3 more/, ({ azure }) => azure.setSubnetCapacity(3)],
  ])('finds trouble with %s: %s', async (name, pattern, spoil) => {
    const rig = await running();
    spoil(rig.world);
    expect(await troubles(rig)).toEqual(only(name, pattern));
  });

  it.each([
    [/create-vm has no rule/, () => []],
    [/create-vm should have only the rule \S+, and has all/, (rules) => [...rules, { name: 'all', sql: '1=1' }]],
    [/create-vm is not this release's/, ([rule]) => [{ ...rule, sql: "type IN ('claim.planned')" }]],
  ])('finds a subscription with wrong rules: %s', async (pattern, change) => {
    const rig = await running();
    const subscription = rig.world.broker.subscription('create-vm');
    subscription.rules = change(subscription.rules);
    expect(await troubles(rig)).toEqual(only('subscription-rules', pattern));
  });

  it('names the function that the probe does not reach, and removes the answers of the others', async () => {
    const rig = await running();
    rig.world.broker.faults.copies = (_, subscription) => (subscription === 'delete-vm' ? [] : [0]);
    expect(await troubles(rig)).toEqual(only('probe', /^failed: No answer came in 3m from delete-vm\. .*not waiting/));
    expect(rig.world.store.items().filter(({ kind }) => kind === 'probe-answer')).toEqual([]);
  });

  it('says when the probe waits unread', async () => {
    const rig = await running();
    rig.world.host.stop();
    expect(await troubles(rig)).toEqual(only('probe', /Messages wait unread for resolve-images, /));
  });

  it('makes no dead letter of a probe that cannot be answered', async () => {
    const upsert = () => Promise.reject(new LastingError('CosmosForbidden', 'No role'));
    const rig = started(replacing('store', { upsert }));
    expect(await troubles(rig)).toMatchObject(only('probe', /not waiting/));
    expect(rig.world.broker.deadLetters().filter(({ properties }) => properties.type === 'probe')).toEqual([]);
  });

  it('names every ARM action that is taken away', async () => {
    const idOf = (rest) => `${APP_ID.split('/providers')[0]}/providers/Microsoft.${rest}`;
    const [nodeClass, pool] = poolAndClass();
    const spec = { ...nodeClass.spec, capacityReservationGroupID: idOf('Compute/capacityReservationGroups/held') };
    const rig = await running({
      objects: [nodeClass, pool, { ...nodeClass, metadata: { name: 'reserved' }, spec }],
      settings: { NODE_IDENTITIES: idOf('ManagedIdentity/userAssignedIdentities/node') },
    });
    expect(await troubles(rig)).not.toHaveProperty('azure-permissions');
    const unused = ['image', 'disk-encryption-set', 'instance-resource-group'];
    for (const { action } of requiredPermissions().filter(({ scope }) => !unused.includes(scope))) {
      rig.world.azure.deny(action);
      expect((await troubles(rig))['azure-permissions'], action).toContain(action);
      rig.world.azure.grant(action);
    }
  });

  it('only warns an observer of a right to write', async () => {
    const rig = await running({ settings: { MODE: 'observe' } });
    rig.world.azure.deny(WRITE_VM);
    expect(await troubles(rig)).toEqual(only('azure-permissions', /^warning: .*virtualMachines\/write/));
  });

  it("checks a class's own image, subnet and secret, and shows no secret", async () => {
    const talos = vmClassManifest({ bootstrap: { talos: { configSecret: 'worker' } } });
    const rig = await running({ objects: [talos, poolAndClass()[1]] });
    rig.world.azure.deny('Microsoft.Compute/galleries/images/versions/read');
    expect(await troubles(rig)).toMatchObject({
      ...only('key-vault', /no secret worker/),
      ...only('azure-permissions', /images\/versions\/read on \S+galleries\/own\/images\/node/),
      ...only('subnets', /no subnet \S+workers/),
      ...only('classes', /VMNodeClass\/own is not ready/),
      ...only('pools', /names AKSNodeClass\/default/),
    });
    rig.world.azure.setSecret('worker', 'top-secret');
    expect((await rig.cli('doctor')).stdout).toMatch(
      /^(?!.*top-secret).*ok +key-vault +The functions can read worker/s,
    );
  });

  it.each([
    ['cosmos', /Cosmos could not/, replacing('store', { delete: down('Cosmos') })],
    ['service-bus', /Service Bus could not/, replacing('publisher', { send: down('Service Bus') })],
    ['api-server', /No answer came in 45 s/, replacing('kubernetes', { serverVersion: () => new Promise(() => {}) })],
    ['crds', /nodepools.karpenter.sh\/v1/, replacing('kubernetes', { servedVersions: async () => ['v1beta1'] })],
    [
      'kubernetes-permissions',
      /not: create pods\/eviction\.$/,
      replacing('authorizer', { allows: async (asked) => asked.subresource !== 'eviction' }),
    ],
  ])('reports %s as the functions find it', async (name, pattern, settings) => {
    expect(await troubles(operate(settings))).toMatchObject(only(name, pattern));
  });

  it.each([
    ['observe', /^warning/],
    ['active', /^failed/],
  ])('judges a missing NodeOverlay kind by the mode: %s', async (MODE, pattern) => {
    const servedVersions = async (_, plural) => (plural === 'nodeoverlays' ? [] : ['v1', 'v1beta1', 'v1alpha1']);
    const found = await troubles(operate({ ...replacing('kubernetes', { servedVersions }), settings: { MODE } }));
    expect(found).toMatchObject(only('crds', pattern));
  });

  it('finds dead letters, a silent forwarder and the brake', async () => {
    const rig = await running();
    rig.world.azure.deny(WRITE_VM);
    await rig.run([web(1)], MINUTE);
    rig.world.azure.grant(WRITE_VM);
    await rig.world.clock.run(rig.world.stopForwarder());
    await rig.run([], 6 * MINUTE);
    await rig.cli('pause', 'launches');
    expect(await troubles(rig)).toEqual({
      ...only('dead-letters', /create-vm has 1 dead letter\./),
      ...only('forwarder', /^failed: Its last report is [67]m old/),
      ...only('brake', /^warning: Paused: launches/),
    });
  });

  it('asks nothing about nodes of a deployment that only adopts pools', async () => {
    const rig = started({ settings: { MODE: 'adoption-only' } });
    rig.world.azure.deny('Microsoft.Compute/*');
    expect(await troubles(rig)).toEqual({});
  });

  it('notices a settings file that is out of date', async () => {
    const rig = await running({ settings: { MAX_VCPUS: '50' } });
    rig.deployment.options = { ...rig.world.options, limits: {} };
    expect(await troubles(rig)).toEqual(only('options', /MAX_VCPUS is unset here, and 50 in the function app/));
  });

  it('runs its own checks when the app cannot be asked', async () => {
    const rig = await running();
    for (const [id, pattern] of [
      [undefined, /name no function app/],
      [`${APP_ID}?x`, /name no function app/],
      [`${APP_ID}-other`, /ARM answered 404 to GET .*Not found/],
    ]) {
      rig.app.functionAppId = id;
      expect(await troubles(rig)).toEqual(only('function-app', pattern));
    }
  });

  it('follows no redirect with the key', async () => {
    const rig = await running();
    const { httpClient } = rig.app.clientOptions;
    const [hosts, { sendRequest }] = [new Set(), httpClient];
    const headers = createHttpHeaders({ location: 'https://elsewhere.invalid/' });
    httpClient.sendRequest = async (request) => {
      hosts.add(new URL(request.url).host);
      return request.url.includes('app.invalid') ? { request, status: 302, headers } : sendRequest(request);
    };
    expect(await troubles(rig)).toEqual(only('function-app', /answered 302/));
    expect([...hosts]).toEqual(['arm.invalid', 'app.invalid']);
  });

  it('fails on bad settings, and names each', async () => {
    const settings = fileOf('settings.json', { Values: { MAX_VCPUS: 'many' } });
    const { code, stdout } = await joiner(['doctor', '--settings', settings], '', [doctor]);
    expect([code, stdout]).toEqual([1, expect.stringMatching(/^failed +options .*MAX_VCPUS.*Fix: /s)]);
  });

  it('finds the function app in the file that joiner deploy writes', async () => {
    const path = fileOf('settings.json', '');
    await writeInstallation(path, { outputs: { settings: {}, functionAppId: APP_ID } });
    expect(await readSettingsFile(path)).toEqual({ FUNCTION_APP_ID: APP_ID });
  });
});

describe('the health route', () => {
  it('says that the app is alive without calling anything, and gives 503 when a check fails', async () => {
    const { world } = operate();
    world.azure.setLockdown(true);
    const alive = await world.host.invokeHttp('report-health');
    expect([alive.status, await alive.json(), world.azure.calls.size]).toEqual([200, { status: 'alive' }, 0]);
    const full = world.host.invokeHttp('report-health', { url: 'http://localhost/api/health?checks=all' });
    expect((await world.clock.run(full)).status).toBe(503);
  });

  it.each(['active', 'observe', 'adoption-only'])('is behind a key, like every route, in %s mode', (MODE) => {
    const { services, broker } = operate({ settings: { MODE } }).world;
    const routes = [];
    const app = { serviceBusTopic() {}, timer() {}, http: (_, options) => routes.push(options) };
    registerPipeline({ ...services, transports: { ...services, publisher: broker } }, app);
    expect(routes.map(({ route }) => route)).toContain('health');
    expect(routes.filter(({ authLevel }) => authLevel !== 'function')).toEqual([]);
  });
});
