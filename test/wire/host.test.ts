import { mkdtemp, rm } from 'node:fs/promises';
import { createRequire } from 'node:module';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { build } from 'esbuild';
import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import { LocalHost } from '../../local/host/local-host.ts';
import { Broker } from '../../local/service-bus/broker.ts';
import { systemClock as clock } from '../../shared/base/clock.ts';
import { message, messages } from '../support/bus.ts';
import { BundleHost, collectFunctions } from './servers/bundle-host.ts';
import { serveBroker } from './servers/service-bus.ts';

const APP = `
  import { app as real } from '@azure/functions';
  export function register(calls, app = real) {
    for (const [name, isSessionsEnabled] of [['create-vm', false], ['plan-nodes', true]]) {
      app.serviceBusTopic(name, {
        connection: 'BUS', topicName: 'joiner', subscriptionName: name, isSessionsEnabled,
        handler(body, { triggerMetadata: { enqueuedTimeUtc, sequenceNumber, ...metadata } }) {
          calls.push({ body, metadata });
          if (body.fail) throw new Error('no');
        },
      });
    }
    app.timer('sweep', { schedule: '0 0 0 1 1 *', handler: (timer) => void calls.push(timer) });
    app.http('health', { authLevel: 'function', handler: () => ({ status: 503, jsonBody: { ok: false } }) });
  }`;

const calls = [];
const broker = new Broker({ clock, creditsPerSecond: Number.POSITIVE_INFINITY });
const settled = (one = broker) => expect.poll(() => one.isIdle, { timeout: 60_000 }).toBe(true);
let folder: string;
let bundle: { register(calls: unknown[], app?: LocalHost): void };
let functions: Awaited<ReturnType<typeof collectFunctions>>;
let served: Awaited<ReturnType<typeof serveBroker>>;
let host: BundleHost;

beforeAll(async () => {
  folder = await mkdtemp(join(tmpdir(), 'joiner-host-'));
  const outfile = join(folder, 'app.cjs');
  const stdin = { contents: APP, resolveDir: import.meta.dirname };
  await build({ stdin, outfile, bundle: true, platform: 'node', external: ['@azure/functions-core'] });
  functions = await collectFunctions(() => {
    bundle = createRequire(import.meta.url)(outfile);
    bundle.register(calls);
  });
  served = await serveBroker(broker);
  host = new BundleHost({ functions, connectionString: served.connectionString });
  host.start();
});

afterAll(async () => {
  await host.stop();
  await served.close();
  broker.close();
  await rm(folder, { recursive: true });
});

describe('BundleHost', () => {
  it('lists what a bundle registered through the real library', () => {
    expect(functions.map(({ name, trigger }) => `${name} ${trigger.type}`)).toEqual([
      'create-vm serviceBusTrigger',
      'plan-nodes serviceBusTrigger',
      'sweep timerTrigger',
      'health httpTrigger',
    ]);
  });

  it('hands a handler the same as LocalHost does, coercions included', async () => {
    const properties = { type: 'cut.part', target: 'all', Upper: '1' };
    const odd = ['123', '1e3', 'true', '{"A":1}', 'm-1'].map((messageId, index) => {
      return { messageId, sessionId: '007', properties, body: Buffer.from(index ? '{"A":"1"}' : 'not json') };
    });
    const local = { calls: [], broker: new Broker({ clock }) };
    const localHost = new LocalHost({ broker: local.broker, clock });
    bundle.register(local.calls, localHost);
    localHost.start();
    calls.length = 0;
    for (const one of [broker, local.broker]) await one.sendRaw(odd).then(() => settled(one));
    localHost.stop();
    expect(calls[0]).toMatchObject({ body: 'not json', metadata: { messageId: 123, deliveryCount: 1 } });
    expect(local.calls).toEqual(calls);
  });

  it('completes what returns and abandons what throws, side by side', async () => {
    await broker.send(
      messages(60, 'claim.planned', 'n').map((one, index) => ({ ...one, body: { fail: index % 2 === 1 } })),
    );
    await settled();
    expect(broker.deadLetters().map(({ body }) => String(body))).toEqual(new Array(30).fill('{"fail":true}'));
    expect(host.executions.get('create-vm')).toBe(30 + 30 * 5);
  });

  it('carries on after its connection drops', async () => {
    served.dropConnections();
    calls.length = 0;
    await broker.send([message('x'), message('y', 'cut.part')]);
    await settled();
    expect(new Set(calls.map(({ body }) => body.id))).toEqual(new Set(['x', 'y']));
  });

  it('invokes timers and HTTP functions', async () => {
    await host.fireTimer('sweep');
    expect(calls.at(-1)).toEqual({ isPastDue: false });
    expect(await host.invokeHttp('health')).toEqual({ status: 503, body: '{"ok":false}' });
  });
});
