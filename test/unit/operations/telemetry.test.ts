import { createHttpHeaders } from '@azure/core-rest-pipeline';
import { metrics } from '@opentelemetry/api';
import { afterEach, describe, expect, it } from 'vitest';
import { registerFunctions } from '../../../functions/register.ts';
import { insightsDestination } from '../../../shared/adapters/metrics/insights.ts';
import { createMetricExport } from '../../../shared/adapters/metrics/metric-export.ts';
import { startMetricSdk } from '../../../shared/adapters/metrics/metric-sdk.ts';
import { MINUTE, SECOND } from '../../../shared/base/time.ts';
import { terminateClaim } from '../../../shared/lifecycle/terminate.ts';
import { createMetrics } from '../../../shared/telemetry/metrics.ts';
import { eventually } from '../../support/eventually.ts';
import { down, operate, started, web } from './rig.ts';

const KEY = '00000000-0000-4000-8000-000000000009';
const CONNECTION_STRING = `InstrumentationKey=${KEY};IngestionEndpoint=https://insights.invalid/`;

afterEach(() => metrics.disable());

/** Application Insights in memory, with local auth off. */
function insights() {
  const requests = [];
  const sendRequest = async (request) => {
    requests.push(request);
    const isSignedIn = request.headers.get('authorization') === 'Bearer stub:https://monitor.azure.com/.default';
    const bodyAsText = '{"itemsReceived":1,"itemsAccepted":1,"errors":[]}';
    return { request, status: isSignedIn ? 200 : 401, bodyAsText, headers: createHttpHeaders() };
  };
  return { requests, clientOptions: { httpClient: { sendRequest } } };
}

/** Azure's entry point on a world's stand-ins. `invoke` gives what the host was told. */
function register({ world, app: { credential } }, registration) {
  const timers = new Map();
  const app = { serviceBusTopic() {}, http() {}, timer: (name, { handler }) => timers.set(name, handler) };
  const transports = { ...world.services, publisher: world.broker, ...registration.transports };
  const { options, clock } = world;
  registerFunctions({ options, clock, credential, ...registration, transports }, app);
  return async (name) => {
    const told = [];
    const levels = ['debug', 'info', 'warn', 'error'].map((level) => [
      level,
      (line) => told.push([level, JSON.parse(line)]),
    ]);
    await timers
      .get(name)({}, Object.fromEntries(levels))
      .catch(() => {});
    return told;
  };
}

describe('metrics', () => {
  it('measure a run, though the SDK starts after the functions are built', async () => {
    const { world, run } = operate();
    const [collect] = startMetricSdk('local', ['delta']);
    const read = async () => {
      const recorded = (await collect()).scopeMetrics.flatMap((scope) => scope.metrics);
      return Object.fromEntries(recorded.map(({ descriptor, dataPoints }) => [descriptor.name, dataPoints]));
    };
    world.azure.refuse({ zone: '1', code: 'ZonalAllocationFailed' });
    world.start();
    await run([web(4)], 20 * SECOND);
    const early = await read();
    expect(early['joiner.pods.pending']).toMatchObject([{ value: 4 }]);
    expect(early['joiner.pods.pending.oldest'][0].value).toBeGreaterThan(0);

    await run([], 8 * MINUTE);
    const late = await read();
    const claims = await world.claims.listLive();
    expect(late['joiner.pods.pending']).toMatchObject([{ value: 0 }]);
    expect(late['joiner.node.time_to_open']).toMatchObject([{ attributes: { pool: 'default' }, value: { count: 2 } }]);
    expect(late['joiner.pods.placed']).toContainEqual(
      expect.objectContaining({ attributes: { by: 'joiner' }, value: 4 }),
    );
    expect(late['joiner.cost.hourly'][0].value).toBeGreaterThanOrEqual(claims[0].choice.price + claims[1].choice.price);
    const cores = claims.reduce((sum, { choice }) => sum + choice.vcpus, 0);
    const cpu = late['joiner.pools.usage'].find(({ attributes }) => attributes.resource === 'cpu');
    expect(cpu).toMatchObject({
      attributes: { pool: 'default' },
      value: expect.toSatisfy((value) => value >= cores && value < 1000),
    });
    const failures = [early, late].flatMap((each) => each['joiner.launch.failures'] ?? []);
    expect(failures[0]).toMatchObject({ attributes: { cause: 'ZonalAllocationFailed' } });
    expect(late['joiner.cut.age'][0].value).toBeLessThan(90);

    const why = { reason: 'NodeClaimDeleted', message: 'a test' };
    for (const { name } of claims) await world.clock.run(terminateClaim(world.services, name, why));
    await run([], MINUTE);
    const drained = await read();
    expect(drained['joiner.pods.evicted']).toMatchObject([{ attributes: { how: 'eviction' }, value: 4 }]);
    expect(drained['joiner.nodes.terminated']).toMatchObject([
      { attributes: { pool: 'default', reason: why.reason }, value: 2 },
    ]);

    await world.clock.run(world.stopForwarder());
    await run([], 10 * MINUTE);
    expect((await read())['joiner.cut.age'][0].value).toBeGreaterThan(500);
  });

  it('reach Application Insights with a token before the invocation ends, and only when there are any', async () => {
    const rig = started();
    await rig.run([], MINUTE);
    const { requests, clientOptions } = insights();
    const invoke = register(rig, { insights: CONNECTION_STRING, endpoints: { clientOptions } });
    expect(await invoke('report-health-timer')).toEqual([]);
    expect(requests.map(({ url }) => url)).toEqual(['https://insights.invalid/v2.1/track']);
    expect(JSON.parse(requests[0].body)).toMatchObject([
      {
        iKey: KEY,
        tags: { 'ai.cloud.role': 'local.joiner' },
        data: { baseData: { metrics: [{ name: 'joiner.cut.age' }] } },
      },
    ]);
    expect(process.env.APPLICATION_INSIGHTS_NO_STATSBEAT).toBe('true');
    await invoke('collect-garbage-timer');
    expect(requests).toHaveLength(1);
  });

  it('cost a warning when they are refused, and one short wait when nothing answers', async () => {
    const { world, app } = operate();
    const [{ clientOptions }, warnings] = [insights(), []];
    const credential = { getToken: async () => app.credential.getToken('another audience') };
    const sender = createMetricExport({
      destinations: [insightsDestination({ connectionString: CONNECTION_STRING, credential, clientOptions })],
      cluster: 'local',
      clock: world.clock,
      log: { warn: (_, message) => warnings.push(message) },
    });
    await sender.start();
    createMetrics().cutAge.record(1);
    await sender.flush();
    expect(warnings).toEqual([
      expect.stringContaining('Could not send metrics to Application Insights: it answered 401'),
    ]);

    const hung = [];
    clientOptions.httpClient.sendRequest = (request) => new Promise(() => hung.push(request));
    const before = world.clock.now();
    for (const _ of [1, 2]) {
      createMetrics().cutAge.record(1);
      await world.clock.run(sender.flush());
      await eventually(async () => expect(hung).toHaveLength(1));
    }
    expect(world.clock.now() - before).toBe(3 * SECOND);
  });
});

describe('logs', () => {
  it("reach the host at their level, through their own invocation's context", async () => {
    const invoke = register(operate(), { transports: { store: { read: down('Cosmos'), list: down('Cosmos') } } });
    const names = ['report-health', 'collect-garbage'];
    const told = await Promise.all(names.map((name) => invoke(`${name}-timer`)));
    expect(told).toMatchObject(names.map((name) => [['warn', { function: name, event: 'timer-failed' }]]));
  });

  it("carry one trace from the forwarder's message to the open node, and the claim on each line", async () => {
    const [lines, sent] = [[], []];
    const { world, run } = operate({ logTo: { write: (line) => lines.push(JSON.parse(line)) } });
    const send = (messages) => {
      sent.push(...messages);
      return world.broker.send(messages);
    };
    world.host.start();
    world.startForwarder({ publisher: { send } });
    await run([], 90 * SECOND);
    await run([web(2)], 3 * MINUTE);

    const [{ name }] = await world.claims.listLive();
    const own = lines.filter(({ claim }) => claim === name);
    expect(own.map(({ event }) => event)).toEqual([
      'claim-planned',
      'vm-requested',
      'node-registered',
      'pods-bound',
      'node-open',
    ]);
    const cut = sent.find(({ messageId }) => messageId === own[0].messageId);
    expect(cut.body).toMatchObject({ type: 'dev.joiner.cut.part', traceparent: expect.stringMatching(/^00-\w{32}-/) });
    const plan = lines.find(({ event }) => event === 'plan');
    for (const { traceparent } of [plan, ...own]) expect(traceparent).toBe(cut.body.traceparent);
  });
});
