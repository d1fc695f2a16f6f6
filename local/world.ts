import type { DestinationStream } from 'pino';
import { Forwarder, type ForwarderContext } from '../forwarder/forwarder.ts';
import { type App, registerPipeline } from '../functions/host/pipeline.ts';
import type { Clock } from '../shared/base/clock.ts';
import { TransientError } from '../shared/base/errors.ts';
import { SECOND } from '../shared/base/time.ts';
import { parseOptions } from '../shared/options/parse.ts';
import type { Options } from '../shared/options/types.ts';
import type { Kubernetes } from '../shared/ports/kubernetes.ts';
import type { Talos } from '../shared/ports/talos.ts';
import { createServices, type Runtime } from '../shared/services/create-services.ts';
import type { Services, Transports } from '../shared/services/services.ts';
import { createLog } from '../shared/telemetry/log.ts';
import { SimulatedAzure, type SimulatedAzureSettings } from './azure/simulated-azure.ts';
import { MemoryStore } from './cosmos/memory-store.ts';
import { LocalHost } from './host/local-host.ts';
import { restartableApp } from './host/restartable-app.ts';
import { RunMeter } from './meter/run-meter.ts';
import { type BootSettings, bootNodes } from './nodes/boot-nodes.ts';
import { StandInNodes, type StandInNodesOptions } from './nodes/stand-in-nodes.ts';
import type { SeededRandom } from './seeded-random.ts';
import { Broker } from './service-bus/broker.ts';
import { localSettings } from './settings.ts';

export interface WorldSettings {
  clock: Clock;
  random: SeededRandom;
  /** In memory or real. The stand-in kubelets use it, and so does Joiner unless `clients` says otherwise. */
  kubernetes: Kubernetes;
  /** The API as the forwarder and the functions may use it. */
  clients?: { forwarder: Kubernetes; functions: Kubernetes };
  catalogue: Pick<SimulatedAzureSettings, 'location' | 'skus' | 'prices'>;
  /** App settings, over those of the simulated AKS cluster. */
  settings?: Record<string, string>;
  azure?: Partial<SimulatedAzureSettings>;
  nodes?: Partial<StandInNodesOptions> & Pick<BootSettings, 'assumedAgents' | 'joins'>;
  /** Keeps `meter`, at the cost of one more watch of all pods. */
  isMetered?: boolean;
  /** Gets every log line. Without one, nothing is logged. */
  logTo?: DestinationStream;
  /** Stands between the functions and all that they call, to watch or to inject faults. */
  intercept?(transports: Transports): Transports;
  /** What the functions take for the time, if not `clock`. */
  functionsClock?: Clock;
}

const unanswered = (): Promise<never> => Promise.reject(new TransientError('A stand-in node has no Talos API'));
const NO_TALOS: Talos = {
  platformMetadata: unanswered,
  systemInformation: unanswered,
  addresses: unanswered,
  clusterName: unanswered,
};

/** The one pipeline and the forwarder, on stand-ins for Azure, in the clock's time. */
export class World {
  readonly options: Options;
  readonly azure: SimulatedAzure;
  readonly broker: Broker;
  readonly store: MemoryStore;
  readonly host: LocalHost;
  readonly nodes: StandInNodes;
  readonly meter: RunMeter | undefined;
  /** The functions' view of the world with nothing intercepted, for looking on. */
  readonly services: Services;
  readonly #settings: WorldSettings;
  readonly #runtime: Runtime;
  readonly #app: App;
  readonly #stopped = new AbortController();
  #forwarder: { stop: AbortController; ended: Promise<void> } | undefined;

  constructor(settings: WorldSettings) {
    const { clock, random, kubernetes, catalogue, clients, logTo, intercept = (transports) => transports } = settings;
    this.#settings = settings;
    this.options = parseOptions(localSettings(settings.settings));
    this.azure = new SimulatedAzure({ clock, random: random.stream('azure'), ...catalogue, ...settings.azure });
    this.broker = new Broker({ clock });
    this.store = new MemoryStore({ clock });
    this.host = new LocalHost({ broker: this.broker, clock });
    this.nodes = new StandInNodes({ kubernetes, clock, readyAfterMs: 5 * SECOND, ...settings.nodes });
    const hasCloudNodeManager = !this.options.metadata.actAsCloudController;
    bootNodes(this.azure, this.nodes, { ...catalogue, ...settings.nodes, hasCloudNodeManager });

    this.meter = settings.isMetered ? new RunMeter({ clock, kubernetes, catalogue, azure: this.azure }) : undefined;
    const forFunctions = clients?.functions ?? kubernetes;
    const transports: Transports = {
      ...this.azure.connect(this.options, this.store),
      publisher: this.broker,
      store: this.store,
      kubernetes: this.meter?.pods.audit(forFunctions) ?? forFunctions,
      talos: NO_TALOS,
    };
    const log = createLog(logTo ? this.options.logLevel : 'silent', clock, logTo);
    const shared = { options: this.options, clock, log };
    this.services = createServices({ ...shared, random: random.stream('onlooker'), transports });
    this.#runtime = {
      ...shared,
      clock: settings.functionsClock ?? clock,
      random: random.stream('functions'),
      transports: intercept(transports),
    };
    this.#app = restartableApp(this.host);
    this.restartFunctions();
  }

  /** Later invocations run in a new process, which remembers nothing. */
  restartFunctions(): void {
    registerPipeline(this.#runtime, this.#app);
  }

  start(): void {
    void this.meter?.follow(this.#stopped.signal);
    this.host.start();
    this.startForwarder();
  }

  /** `through` replaces what the forwarder calls. */
  startForwarder(through: Partial<Pick<ForwarderContext, 'kubernetes' | 'publisher' | 'clock'>> = {}): void {
    const { clock, random, kubernetes, clients } = this.#settings;
    const { cluster, mode, adoptPools } = this.options;
    const forwarder = new Forwarder({
      kubernetes: clients?.forwarder ?? kubernetes,
      publisher: this.broker,
      clock,
      ...through,
      random: random.stream('forwarder'),
      log: this.#runtime.log,
      settings: { cluster: cluster.name, namespace: cluster.namespace, identity: 'forwarder', mode, adoptPools },
    });
    const stop = new AbortController();
    this.#forwarder = { stop, ended: forwarder.run(stop.signal) };
  }

  async stopForwarder(): Promise<void> {
    const running = this.#forwarder;
    this.#forwarder = undefined;
    running?.stop.abort();
    await running?.ended;
  }

  /** Stops everything, and removes the stand-in nodes from the cluster. */
  async stop(): Promise<void> {
    this.#stopped.abort();
    this.host.stop();
    await this.stopForwarder();
    while (this.host.busy) await this.#settings.clock.sleep(50);
    this.azure.stop();
    this.broker.close();
    await this.nodes.close();
  }
}
