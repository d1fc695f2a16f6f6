import { execFile } from 'node:child_process';
import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath, pathToFileURL } from 'node:url';
import { promisify } from 'node:util';
import { Forwarder } from '../../forwarder/forwarder.ts';
import { SimulatedAzure } from '../../local/azure/simulated-azure.ts';
import { MemoryCluster } from '../../local/cluster/memory-cluster.ts';
import { bootNodes } from '../../local/nodes/boot-nodes.ts';
import { StandInNodes } from '../../local/nodes/stand-in-nodes.ts';
import { samplePrices, sampleSkus } from '../../local/sample-catalogue.ts';
import { seededRandom } from '../../local/seeded-random.ts';
import { Broker } from '../../local/service-bus/broker.ts';
import { localSettings } from '../../local/settings.ts';
import type { WorldSettings } from '../../local/world.ts';
import { CLUSTER_TOKEN_SECRET } from '../../shared/adapters/cluster-access.ts';
import { connectStore } from '../../shared/adapters/cosmos/connect.ts';
import { connectPublisher } from '../../shared/adapters/service-bus/connect.ts';
import { systemClock as clock } from '../../shared/base/clock.ts';
import { secureRandom } from '../../shared/base/random.ts';
import { SECOND } from '../../shared/base/time.ts';
import { parseOptions } from '../../shared/options/parse.ts';
import { createLog } from '../../shared/telemetry/log.ts';
import { serveAzure } from '../wire/servers/arm.ts';
import { BundleHost, collectFunctions } from '../wire/servers/bundle-host.ts';
import { serveCosmos } from '../wire/servers/cosmos.ts';
import { serveBroker } from '../wire/servers/service-bus.ts';
import { connectBus } from './bus.ts';
import { installChart } from './chart.ts';
import type { ControlPlane } from './control-plane.ts';

const BUILD_SCRIPT = fileURLToPath(new URL('../../scripts/build.mjs', import.meta.url));
const LOCATION = 'westeurope';

export interface WiredWorldSettings extends Partial<Pick<WorldSettings, 'catalogue' | 'settings' | 'azure' | 'nodes'>> {
  /** A cluster in memory serves benchmarks that need thousands of nodes. */
  plane: ControlPlane | MemoryCluster;
}

export type WiredWorld = Awaited<ReturnType<typeof startWiredWorld>>;

/** Builds the functions into a new temporary folder, as `functions/main.js` and `functions/register.js`. */
async function buildFunctions(): Promise<string> {
  const folder = await mkdtemp(join(tmpdir(), 'joiner-bundle-'));
  await writeFile(join(folder, 'package.json'), '{"type":"module"}');
  await promisify(execFile)(process.execPath, [BUILD_SCRIPT, '--out', folder, 'functions']);
  return folder;
}

async function joinCluster(plane: ControlPlane | MemoryCluster) {
  if (plane instanceof MemoryCluster) {
    const { api } = plane;
    return { admin: api, forwarder: api, functionsToken: 'unused', settings: {}, transports: { kubernetes: api } };
  }
  const settings = { CLUSTER_ENDPOINT: plane.server, CLUSTER_CA_CERT: plane.ca };
  return { ...(await installChart(plane)), admin: plane.admin, settings, transports: {} };
}

/**
 * The whole chain in real time: the forwarder and the built functions bundle, under the chart's roles on a real control
 * plane, with every Azure SDK talking over loopback. Only the stand-in kubelets act as the administrator.
 */
export async function startWiredWorld({ plane, ...given }: WiredWorldSettings) {
  const { catalogue = { location: LOCATION, skus: sampleSkus(LOCATION), prices: samplePrices(LOCATION) } } = given;
  const azure = new SimulatedAzure({ clock, random: seededRandom(1), vmStartMs: SECOND, ...catalogue, ...given.azure });
  const broker = new Broker({ clock });
  const [bundleFolder, arm, bus, cosmos, chart] = await Promise.all([
    buildFunctions(),
    serveAzure(azure),
    serveBroker(broker),
    serveCosmos(),
    joinCluster(plane),
  ]);
  azure.setSecret(CLUSTER_TOKEN_SECRET, chart.functionsToken);

  const settings = localSettings({
    ...chart.settings,
    CLUSTER_AUTH: 'key-vault-token',
    KEY_VAULT_URL: arm.vaultUrl,
    BOOTSTRAP_TOKEN_MODE: 'per-launch',
    ...given.settings,
  });
  /** What the forwarder and the functions have logged. */
  const logged: { level: string; event?: string; msg: string; [field: string]: unknown }[] = [];
  const log = createLog('info', clock, { write: (line) => logged.push(JSON.parse(line)) });
  const parsed = parseOptions(settings);
  // The setting takes only https, which this Cosmos does not speak.
  const options = { ...parsed, services: { ...parsed.services, cosmosEndpoint: cosmos.endpoint } };
  const functions = await collectFunctions(async () => {
    const url = pathToFileURL(join(bundleFolder, 'functions', 'register.js')).href;
    const bundle: typeof import('../../functions/register.ts') = await import(url);
    const { clientOptions, pricesUrl, credential } = arm;
    const serviceBusConnectionString = bus.connectionString;
    const endpoints = { clientOptions, pricesUrl, serviceBusConnectionString, cosmosKey: cosmos.key };
    bundle.registerFunctions({ options, credential, endpoints, log, transports: chart.transports });
  });

  const nodes = new StandInNodes({ kubernetes: chart.admin, clock, ...given.nodes });
  const hasCloudNodeManager = !options.metadata.actAsCloudController;
  bootNodes(azure, nodes, { ...catalogue, ...given.nodes, hasCloudNodeManager });
  const host = new BundleHost({ functions, connectionString: bus.connectionString });
  const { client, deadLetters } = connectBus(bus);
  const { name: cluster, namespace } = options.cluster;
  const forwarder = new Forwarder({
    kubernetes: chart.forwarder,
    publisher: connectPublisher(client),
    clock,
    random: secureRandom,
    log,
    settings: { cluster, namespace, identity: 'forwarder' },
  });
  const stopping = new AbortController();
  host.start();
  const forwarding = forwarder.run(stopping.signal);

  return {
    azure,
    broker,
    host,
    nodes,
    options,
    settings,
    logged,
    bundleFolder,
    /** For `Claims` and the rest of the stored state, and for the operator's commands. */
    access: { clock, deadLetters, publisher: connectPublisher(client), store: connectStore({ ...cosmos, cluster }) },
    /** Leaves the control plane running. */
    async stop(): Promise<void> {
      stopping.abort();
      await Promise.all([forwarding, host.stop()]);
      await client.close();
      broker.close();
      await Promise.all([nodes.close(), arm.close(), bus.close(), cosmos.close()]);
      await rm(bundleFolder, { recursive: true, force: true });
    },
  };
}
