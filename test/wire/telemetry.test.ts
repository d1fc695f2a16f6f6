import { execFile } from 'node:child_process';
import { once } from 'node:events';
import { createServer } from 'node:https';
import { join } from 'node:path';
import { json } from 'node:stream/consumers';
import { pathToFileURL } from 'node:url';
import { promisify } from 'node:util';
import { metrics } from '@opentelemetry/api';
import { generate } from 'selfsigned';
import { expect, it, onTestFinished } from 'vitest';
import { MINUTE } from '../../shared/base/time.ts';
import { folderOf } from '../unit/input/harness.ts';
import { down, started } from '../unit/operations/rig.ts';
import { collectFunctions } from './servers/functions-core.ts';

const HOST = '127.0.0.1';

async function serveInsights() {
  const { cert, private: key } = await generate([{ name: 'commonName', value: HOST }], {
    keyType: 'ec',
    algorithm: 'sha256',
    extensions: [{ name: 'subjectAltName', altNames: [{ type: 7, ip: HOST }] }],
  });
  const received = [];
  const server = createServer({ cert, key }, async (request, response) => {
    received.push({ authorization: request.headers.authorization, items: await json(request) });
    response.writeHead(200, { 'content-type': 'application/json', connection: 'close' }).end('{"errors":[]}');
  });
  await once(server.listen(0, HOST), 'listening');
  onTestFinished(() => void server.close());
  const endpoint = `https://${HOST}:${server.address().port}`;
  return { received, cert, insights: `InstrumentationKey=${crypto.randomUUID()};IngestionEndpoint=${endpoint}` };
}

it('sends metrics over TLS and logs to the host from the built bundle, whose route needs a key', async () => {
  const folder = folderOf({ 'package.json': { type: 'module' } });
  await promisify(execFile)(process.execPath, ['scripts/build.mjs', '--out', folder, 'functions']);
  const { received, cert, insights } = await serveInsights();
  const { world, app, run } = started();
  await run([], MINUTE);
  onTestFinished(() => metrics.disable());

  const told = [];
  const load = async () => {
    const { registerFunctions } = await import(pathToFileURL(join(folder, 'functions', 'register.js')).href);
    const [{ options, clock }, { credential }] = [world, app];
    const transports = { ...world.services, publisher: world.broker };
    const endpoints = { clientOptions: { tlsOptions: { ca: cert } } };
    registerFunctions({ options, clock, credential, insights, transports, endpoints });
  };
  const functions = await collectFunctions(load, (level, message) => told.push([level, message]));
  const routes = functions.filter(({ trigger }) => trigger.type === 'httpTrigger');
  expect(routes).toMatchObject([{ name: 'report-health', trigger: { route: 'health', authLevel: 'function' } }]);

  const timer = functions.find(({ name }) => name === 'report-health-timer');
  await timer.invoke({ json: '{}' });
  expect(received).toMatchObject([
    {
      authorization: 'Bearer stub:https://monitor.azure.com/.default',
      items: [{ data: { baseData: { metrics: [{ name: 'joiner.cut.age' }] } } }],
    },
  ]);

  world.store.read = down('Cosmos');
  await expect(timer.invoke({ json: '{}' })).rejects.toThrow('Cosmos');
  expect(told).toEqual([['warning', expect.stringContaining('"event":"timer-failed"')]]);
});
