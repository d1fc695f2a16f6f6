import type { HttpFunctionOptions, ServiceBusTopicFunctionOptions, TimerFunctionOptions } from '@azure/functions';
import { messageOf } from '../../shared/base/errors.ts';
import { newTraceparent } from '../../shared/events/envelope.ts';
import topology from '../../shared/events/topology.json' with { type: 'json' };
import type { Options } from '../../shared/options/types.ts';
import { createServices, type Runtime } from '../../shared/services/create-services.ts';
import { withDisruptionBrake } from '../../shared/services/guarded-ports.ts';
import type { Handler, Services } from '../../shared/services/services.ts';
import { withInvocation } from '../../shared/telemetry/invocation.ts';
import { createHandler as adoptPool } from '../adopt-pool/handler.ts';
import { createHandler as approveCertificates } from '../approve-certificates/handler.ts';
import { createHandler as collectGarbage } from '../collect-garbage/handler.ts';
import { createHandler as computeOfferings } from '../compute-offerings/handler.ts';
import { createHandler as createVm } from '../create-vm/handler.ts';
import { createHandler as deleteVm } from '../delete-vm/handler.ts';
import { createHandler as disruptNodes } from '../disrupt-nodes/handler.ts';
import { createHandler as planNodes } from '../plan-nodes/handler.ts';
import { createHandler as reportHealth } from '../report-health/handler.ts';
import { createHandler as resolveImages } from '../resolve-images/handler.ts';
import { createHandler as syncClaims } from '../sync-claims/handler.ts';
import { createHandler as syncNode } from '../sync-node/handler.ts';
import { answeringProbes } from './answer-probes.ts';
import { Deliverer } from './deliver.ts';

/** The part of the Functions library's `app` that Joiner uses. */
export interface App {
  serviceBusTopic(name: string, options: ServiceBusTopicFunctionOptions): void;
  timer(name: string, options: TimerFunctionOptions): void;
  http(name: string, options: HttpFunctionOptions): void;
}

/** The prefix of the app settings that say how the host reaches Service Bus. */
const CONNECTION = 'SERVICE_BUS';

interface FunctionSpec {
  createHandler(services: Services): Handler;
  runsIf(options: Options): boolean;
}

const acts = ({ mode }: Options): boolean => mode === 'active';
const plans = ({ mode }: Options): boolean => mode !== 'adoption-only';
const adopts = (options: Options): boolean => !plans(options) || (acts(options) && options.adoptPools);

const FUNCTIONS: Record<string, FunctionSpec> = {
  'resolve-images': { createHandler: resolveImages, runsIf: plans },
  'compute-offerings': { createHandler: computeOfferings, runsIf: plans },
  'plan-nodes': { createHandler: planNodes, runsIf: plans },
  'create-vm': { createHandler: createVm, runsIf: acts },
  'sync-node': { createHandler: syncNode, runsIf: acts },
  'approve-certificates': {
    createHandler: approveCertificates,
    runsIf: (options) => acts(options) && options.metadata.actAsCloudController,
  },
  'sync-claims': { createHandler: syncClaims, runsIf: acts },
  'disrupt-nodes': {
    createHandler: (services) =>
      disruptNodes({ ...services, kubernetes: withDisruptionBrake(services.kubernetes, services) }),
    runsIf: plans,
  },
  'delete-vm': { createHandler: deleteVm, runsIf: acts },
  'collect-garbage': { createHandler: collectGarbage, runsIf: acts },
  'adopt-pool': { createHandler: adoptPool, runsIf: adopts },
  'report-health': { createHandler: reportHealth, runsIf: () => true },
};

function registerTimer(app: App, name: string, timer: NonNullable<Handler['timer']>, { random, log }: Services): void {
  app.timer(`${name}-timer`, {
    schedule: `0 */${timer.everyMinutes} * * * *`,
    handler: () =>
      withInvocation({ function: name, traceparent: newTraceparent(random) }, () =>
        timer.run().catch((error: unknown) => {
          log.warn({ event: 'timer-failed' }, `Left for the next tick: ${messageOf(error)}`);
          throw error;
        }),
      ),
  });
}

function registerRoute(app: App, name: string, route: NonNullable<Handler['route']>, { random }: Services): void {
  app.http(name, {
    route: route.path,
    methods: ['GET'],
    // The library's default is anonymous.
    authLevel: 'function',
    handler: ({ query }) =>
      withInvocation({ function: name, traceparent: newTraceparent(random) }, async () => {
        const { status, body } = await route.respond(query);
        return { status, jsonBody: body };
      }),
  });
}

/** Registers the one pipeline. Each subscription gets its trigger in every mode, so that none fills up unread. */
export function registerPipeline(runtime: Runtime, app: App): void {
  const services = createServices(runtime);
  for (const [name, { createHandler, runsIf }] of Object.entries(FUNCTIONS)) {
    const handler = runsIf(runtime.options) ? createHandler(services) : {};
    if (handler.timer) registerTimer(app, name, handler.timer, services);
    if (handler.route) registerRoute(app, name, handler.route, services);
    const subscription = topology.subscriptions.find((candidate) => candidate.name === name);
    if (!subscription) continue;
    const deliverer = new Deliverer(
      name,
      answeringProbes(name, handler, services),
      services,
      runtime.transports.publisher,
    );
    app.serviceBusTopic(name, {
      connection: CONNECTION,
      topicName: topology.topic,
      subscriptionName: name,
      isSessionsEnabled: subscription.sessions,
      cardinality: 'one',
      handler: (body, context) => deliverer.deliver(body, context.triggerMetadata),
    });
  }
}
