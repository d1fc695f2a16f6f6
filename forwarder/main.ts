import { pino } from 'pino';
import { createCredential } from '../shared/adapters/credential.ts';
import { connectInCluster } from '../shared/adapters/kubernetes/kubeconfig.ts';
import { createServiceBusClient } from '../shared/adapters/service-bus/client.ts';
import { connectPublisher } from '../shared/adapters/service-bus/connect.ts';
import { systemClock } from '../shared/base/clock.ts';
import { InputError, messageOf } from '../shared/base/errors.ts';
import { secureRandom } from '../shared/base/random.ts';
import { parseEnvironment } from './environment.ts';
import { Forwarder } from './forwarder.ts';
import { serveHealth } from './health.ts';

const log = pino({ formatters: { level: (level) => ({ level }) }, timestamp: pino.stdTimeFunctions.isoTime });

async function main(): Promise<void> {
  const { settings, serviceBusNamespace, azure, healthPort, logLevel } = parseEnvironment(process.env);
  log.level = logLevel;
  const client = createServiceBusClient({ namespace: serviceBusNamespace, credential: createCredential(azure) });
  const forwarder = new Forwarder({
    kubernetes: connectInCluster(),
    publisher: connectPublisher(client),
    clock: systemClock,
    random: secureRandom,
    log,
    settings,
  });
  const stopping = new AbortController();
  for (const signal of ['SIGTERM', 'SIGINT']) process.once(signal, () => stopping.abort());
  await serveHealth(() => forwarder.status(), { port: healthPort });
  log.info(settings, 'Started');
  await forwarder.run(stopping.signal);
  await client.close();
  log.info('Stopped');
}

try {
  await main();
} catch (error) {
  log.fatal(error instanceof InputError ? { problems: error.problems } : { err: error }, messageOf(error));
  process.exitCode = error instanceof InputError ? 2 : 1;
}
// Open connections would keep the process alive, so leave once the log has been written.
log.flush(() => process.exit());
