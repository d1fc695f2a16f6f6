// The bundle's one export. Azure's entry point passes real things; tests pass theirs.
import type { TokenCredential } from '@azure/core-auth';
import { app as functionsApp } from '@azure/functions';
import type { Logger } from 'pino';
import { clusterAccess } from '../shared/adapters/cluster-access.ts';
import { connectAuthorizer } from '../shared/adapters/kubernetes/authorizer.ts';
import { insightsDestination } from '../shared/adapters/metrics/insights.ts';
import { createMetricExport, type MetricDestination } from '../shared/adapters/metrics/metric-export.ts';
import { otlpDestination } from '../shared/adapters/metrics/otlp.ts';
import { type Clock, systemClock } from '../shared/base/clock.ts';
import { secureRandom } from '../shared/base/random.ts';
import type { Options } from '../shared/options/types.ts';
import type { Transports } from '../shared/services/services.ts';
import { hostDestination } from '../shared/telemetry/host-log.ts';
import { createLog } from '../shared/telemetry/log.ts';
import { connectTransports, type Endpoints } from './host/connect.ts';
import { observeApp } from './host/observe-app.ts';
import { type App, registerPipeline } from './host/pipeline.ts';

export { parseOptions } from '../shared/options/parse.ts';

export interface Registration {
  options: Options;
  credential: TokenCredential;
  clock?: Clock;
  endpoints?: Endpoints;
  /** Each replaces the one that would be made on the real SDK. */
  transports?: Partial<Transports>;
  log?: Logger;
  /** Application Insights' connection string. */
  insights?: string;
}

export function registerFunctions(registration: Registration, app: App = functionsApp): void {
  const {
    options,
    credential,
    endpoints,
    insights,
    clock = systemClock,
    log = createLog(options.logLevel, clock, hostDestination()),
  } = registration;
  if (options.nodes.sharedGallerySubscriptionId && !options.nodes.sharedGalleryTokenUrl) {
    log.warn(
      { event: 'no-auxiliary-token' },
      "USE_SIG is set without SIG_ACCESS_TOKEN_SERVER_URL, so ARM will refuse every VM from another tenant's galleries, such as AKS's",
    );
  }
  const transports = { ...connectTransports({ options, credential, clock, endpoints }), ...registration.transports };
  transports.authorizer ??= connectAuthorizer(clusterAccess({ ...transports, options, credential, clock }));
  const signIn = { credential, clientOptions: endpoints?.clientOptions };
  const destinations: MetricDestination[] = [];
  if (insights) destinations.push(insightsDestination({ ...signIn, connectionString: insights }));
  if (options.otlp) destinations.push(otlpDestination(options.otlp, transports.secrets, clock));
  const metrics =
    destinations.length > 0
      ? createMetricExport({ destinations, cluster: options.cluster.name, clock, log })
      : undefined;
  registerPipeline({ options, clock, random: secureRandom, transports, log }, observeApp(app, metrics));
}
