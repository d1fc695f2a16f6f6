import { once } from 'node:events';
import { createServer } from 'node:http';
import { buffer } from 'node:stream/consumers';
import { metrics } from '@opentelemetry/api';
import protobuf from 'protobufjs';
import { describe, expect, it, onTestFinished } from 'vitest';
import { createMetricExport } from '../../shared/adapters/metrics/metric-export.ts';
import { otlpDestination } from '../../shared/adapters/metrics/otlp.ts';
import { MINUTE } from '../../shared/base/time.ts';
import { parseOptions } from '../../shared/options/parse.ts';
import { createMetrics } from '../../shared/telemetry/metrics.ts';

// The fields of OTLP that these tests read, by their numbers.
const { root } = protobuf.parse(`syntax = "proto3";
  message Request { repeated Resource resources = 1; }
  message Resource { repeated Scope scopes = 2; }
  message Scope { repeated Metric metrics = 2; }
  message Metric { string name = 1; Points gauge = 5; Points sum = 7; }
  message Points { repeated Point points = 1; int32 temporality = 2; }
  message Point { double value = 4; }`);
const [DELTA, CUMULATIVE] = [1, 2];
const TOKEN = 'c2VjcmV0==';

async function collector({ temporality = 'cumulative', secret = `Authorization=Basic ${TOKEN}`, path = '' } = {}) {
  const rig = { requests: [], warnings: [], other: [], secret, now: 0, answer: (response) => response.end() };
  const server = createServer(async (request, response) => {
    const { resources } = root.lookupType('Request').decode(await buffer(request));
    const sent = resources[0].scopes[0].metrics.map(({ name, gauge, sum }) =>
      sum ? [name, sum.points[0].value, sum.temporality] : [name, gauge.points[0].value],
    );
    rig.requests.push({ url: request.url, headers: request.headers, sent });
    rig.answer(response.setHeader('connection', 'close'));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => {
    server.close();
    metrics.disable();
  });
  const clock = { now: () => rig.now, sleep: (_, signal) => once(signal, 'abort') };
  const settings = { endpoint: `http://127.0.0.1:${server.address().port}${path}`, headersSecret: 'otlp', temporality };
  const sender = createMetricExport({
    destinations: [
      otlpDestination(settings, { getSecret: async () => rig.secret }, clock),
      { name: 'another', temporality: 'delta', send: async (recorded) => void rig.other.push(recorded) },
    ],
    cluster: 'shop',
    clock,
    log: { warn: (_, message) => rig.warnings.push(message) },
  });
  await sender.start();
  const evict = (count = 1) => {
    createMetrics().evictions.add(count);
    return sender.flush();
  };
  return Object.assign(rig, { evict });
}

describe('metrics over OTLP', () => {
  it.each([
    ['cumulative', [5, CUMULATIVE]],
    ['delta', [3, DELTA]],
  ])('are %s when so set, and a gauge is not repeated', async (temporality, second) => {
    const { evict, requests, warnings } = await collector({ temporality });
    createMetrics().pendingPods.record(7);
    await evict(2);
    await evict(3);
    expect(requests[0].sent).toContainEqual(['joiner.pods.pending', 7]);
    expect(requests[1].sent).toEqual([['joiner.pods.evicted', ...second]]);
    expect(warnings).toEqual([]);
  });

  it('repeat an unchanged total once a minute', async () => {
    const rig = await collector();
    for (const [now, count] of [
      [0, 1],
      [1, 0],
      [2, 0],
      [MINUTE, 0],
    ])
      await Object.assign(rig, { now }).evict(count);
    expect(rig.requests).toHaveLength(2);
  });

  it.each(['/otlp', '/otlp/', '/otlp/v1/metrics'])('go to one path from %s', async (path) => {
    const { evict, requests } = await collector({ path });
    await evict();
    expect(requests).toMatchObject([
      { url: '/otlp/v1/metrics', headers: { 'content-type': 'application/x-protobuf' } },
    ]);
  });

  it.each([`Authorization=Basic%20${TOKEN},x-org=a%2Cb`, `\uFEFFAuthorization = Basic ${TOKEN}\r\nx-org=a%2Cb\r\n`])(
    'carry the headers of %j, and of its next version',
    async (secret) => {
      const rig = await collector({ secret });
      await rig.evict();
      expect(rig.requests[0].headers).toMatchObject({ authorization: `Basic ${TOKEN}`, 'x-org': 'a,b' });
      Object.assign(rig, { secret: 'x-org=new', now: 5 * MINUTE });
      await rig.evict();
      expect(rig.requests[1].headers['x-org']).toBe('new');
    },
  );

  it.each([`Authorization: Basic ${TOKEN}`, `key=${TOKEN}%0Aé`, ''])(
    'are not sent with the secret %j',
    async (secret) => {
      const { evict, requests, warnings, other } = await collector({ secret });
      await evict();
      expect(warnings).toEqual([expect.stringMatching(/Secret otlp must hold headers as name=value, [a-z ]+$/)]);
      expect([requests.length, other.length]).toEqual([0, 1]);
    },
  );

  it.each([
    ['it answered 401', (response) => response.writeHead(401).end(TOKEN)],
    ['it answered 307', (response) => response.writeHead(307, { location: '/elsewhere' }).end()],
    [
      'it rejected 2 data points',
      (response) => response.setHeader('content-type', 'application/x-protobuf').end(Buffer.from([10, 2, 8, 2])),
    ],
  ])('cost one warning when %s', async (message, answer) => {
    const rig = Object.assign(await collector(), { answer });
    await rig.evict();
    expect(rig.warnings.map((warning) => warning.split(': ')[1])).toEqual([message]);
    expect([rig.requests.length, rig.other.length]).toEqual([1, 1]);
  });

  it.each([
    [{ OTLP_ENDPOINT: `https://me:${TOKEN}@example.com` }, 'OTLP_ENDPOINT: must have no password'],
    [{ OTLP_HEADERS_SECRET: `key=${TOKEN}` }, 'not the headers themselves'],
    [{ OTLP_ENDPOINT: 'http://example.com', OTLP_HEADERS_SECRET: 'otlp' }, 'OTLP_ENDPOINT: must be an https://'],
    [{ OTLP_ENDPOINT: 'https://example.com', OTLP_HEADERS_SECRET: 'otlp' }, 'KEY_VAULT_URL: is required when OTLP'],
  ])('refuse the settings %j', (settings, message) => {
    expect(() => parseOptions(settings)).toThrow(message);
    expect(() => parseOptions(settings)).not.toThrow(TOKEN);
  });
});
