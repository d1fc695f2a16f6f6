import { createHttpHeaders, type PipelineRequest } from '@azure/core-rest-pipeline';
import { callApp } from '../../../cli/call-app.ts';
import { register as doctor } from '../../../cli/doctor/command.ts';
import { register as explain } from '../../../cli/explain/command.ts';
import { register as pause } from '../../../cli/pause/command.ts';
import { register as status } from '../../../cli/status/command.ts';
import { register as verify } from '../../../cli/verify/command.ts';
import { LOCAL } from '../../../local/azure/identities.ts';
import { memoryDeadLetters } from '../../../local/service-bus/memory-dead-letters.ts';
import { VirtualWorld, type VirtualWorldSettings } from '../../../local/virtual-world.ts';
import { Kinds } from '../../../shared/api/kinds.ts';
import { TransientError } from '../../../shared/base/errors.ts';
import { listAll } from '../../../shared/ports/kubernetes.ts';
import { podSpec, workload } from '../../support/cluster-objects.ts';
import { poolAndClass } from '../../support/served-cluster.ts';
import { joiner } from '../input/harness.ts';

export const WRITE_VM = 'Microsoft.Compute/virtualMachines/write';
export const APP_ID = `/subscriptions/${LOCAL.subscriptionId}/resourceGroups/joiner/providers/Microsoft.Web/sites/app`;
export const FUNCTION_KEY = 'the-function-key';

/** Two of these pods fit a node. */
export const web = (replicas, name = 'web', spec = podSpec('1500m')) =>
  workload('Deployment', name, spec, { replicas });

export const down = (service) => () => Promise.reject(new TransientError(`${service} could not be reached`));

/** ARM and the function app's front end, in memory, which check the token and the key as Azure does. */
function azureFor(world: VirtualWorld) {
  async function answer({ method, url, headers }: PipelineRequest) {
    const { host, pathname } = new URL(url);
    if (host === 'app.invalid') {
      if (headers.get('x-functions-key') !== FUNCTION_KEY || headers.has('authorization')) return [401, ''];
      if (pathname !== '/api/health') return [404, ''];
      const response = await world.clock.run(world.host.invokeHttp('report-health', { method, url }));
      return [response.status, await response.text()];
    }
    if (headers.get('authorization') !== 'Bearer stub:https://management.azure.com/.default') return [401, ''];
    const body = {
      [`GET ${APP_ID}`]: { properties: { defaultHostName: 'app.invalid' } },
      [`POST ${APP_ID}/functions/report-health/listKeys`]: { default: FUNCTION_KEY },
    }[`${method} ${pathname}`];
    return body ? [200, JSON.stringify(body)] : [404, '{"error":{"code":"ResourceNotFound","message":"Not found."}}'];
  }
  const sendRequest = async (request) => {
    const [status, bodyAsText] = await answer(request);
    return { request, status, bodyAsText, headers: createHttpHeaders() };
  };
  return { endpoint: 'https://arm.invalid', httpClient: { sendRequest } };
}

/** A world with one pool, not yet started, and the command line of its operator. */
export function operate({ objects = poolAndClass(), ...settings }: VirtualWorldSettings & { objects?: object[] } = {}) {
  const world = new VirtualWorld(settings);
  world.cluster.apply(objects);
  const app = {
    credential: { getToken: async (scopes) => ({ token: `stub:${scopes}`, expiresOnTimestamp: Infinity }) },
    functionAppId: APP_ID,
    clientOptions: azureFor(world),
  };
  const deployment = {
    options: world.options,
    // The world's time passes while a command waits.
    clock: { now: () => world.clock.now(), sleep: (ms) => world.clock.advance(ms) },
    store: world.store,
    publisher: world.broker,
    deadLetters: memoryDeadLetters(world.broker),
    callApp: (query) => callApp(app, query),
    connectCluster: async () => world.cluster.api,
    close: async () => {},
  };
  const connect = async () => deployment;
  const commands = [status, explain, doctor, pause, verify].map(
    (add) => (program, context) => add(program, context, connect),
  );
  const cli = (...args) => joiner(args, '', commands);
  return {
    world,
    app,
    deployment,
    cli,
    json: async (...args) => (await cli(...args, '-o', 'json')).json(),
    podOf: async (app) => (await listAll(world.cluster.api, Kinds.pod, { labelSelector: `app=${app}` }))[0],
    async run(more, ms) {
      world.cluster.apply(more);
      await world.clock.advance(ms);
    },
  };
}

export function started(settings: Parameters<typeof operate>[0] = {}) {
  const rig = operate(settings);
  rig.world.start();
  return rig;
}

/** The store, failing for items of one kind. */
export function withoutKind(store, kind) {
  const fail = down('Cosmos');
  return {
    read: (container, id) => (id.startsWith(`${kind}:`) ? fail() : store.read(container, id)),
    list: (container, listed, group) => (listed === kind ? fail() : store.list(container, listed, group)),
  };
}
