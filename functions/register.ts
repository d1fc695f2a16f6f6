// The bundle's one export. Azure's entry point passes real things; tests pass theirs.
import type { TokenCredential } from '@azure/core-auth';
import { app as functionsApp } from '@azure/functions';
import type { Logger } from 'pino';
import { type Clock, systemClock } from '../shared/clock.ts';
import type { Options } from '../shared/options/types.ts';
import { secureRandom } from '../shared/random.ts';
import { connectTransports, type Endpoints } from '../shared/runtime/connect.ts';
import type { Transports } from '../shared/runtime/services.ts';
import { createLog } from '../shared/telemetry/log.ts';
import { type App, registerPipeline } from './pipeline.ts';

export { parseOptions } from '../shared/options/parse.ts';

export interface Registration {
  options: Options;
  credential: TokenCredential;
  clock?: Clock;
  endpoints?: Endpoints;
  /** Each replaces the one that would be made on the real SDK. */
  transports?: Partial<Transports>;
  log?: Logger;
}

export function registerFunctions(registration: Registration, app: App = functionsApp): void {
  const {
    options,
    credential,
    endpoints,
    clock = systemClock,
    log = createLog(options.logLevel, clock),
  } = registration;
  const transports = { ...connectTransports({ options, credential, clock, endpoints }), ...registration.transports };
  registerPipeline({ options, clock, random: secureRandom, transports, log }, app);
}
