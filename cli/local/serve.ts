import { once } from 'node:events';
import { MemoryCluster } from '../../local/cluster/memory-cluster.ts';
import { seededRandom } from '../../local/seeded-random.ts';
import { localSettings } from '../../local/settings.ts';
import { World } from '../../local/world.ts';
import type { NodeClass } from '../../shared/api/node-class.ts';
import type { NodePool } from '../../shared/api/node-pool.ts';
import { type Clock, systemClock } from '../../shared/base/clock.ts';
import { messageOf } from '../../shared/base/errors.ts';
import { SECOND } from '../../shared/base/time.ts';
import type { KubeObject, Kubernetes } from '../../shared/ports/kubernetes.ts';
import { addressFile } from '../attach/address.ts';
import { listen } from '../attach/listen.ts';
import { portsOf } from '../attach/world-ports.ts';
import type { Context } from '../context.ts';
import { devicesOn } from './assumptions.ts';
import { MemorySteps } from './memory-steps.ts';
import { Narrator } from './narrator.ts';
import { objectsOf } from './objects.ts';
import { type Outcome, readOutcome } from './outcome.ts';
import { DeniedActions, describePermissionChange, type PermissionChange } from './permissions.ts';
import { playScenario } from './scenario.ts';
import { type ClusterStep, describeStep, type Step } from './steps.ts';
import { assumeSecrets, manifestsOf, type Trial, worldSettingsOf } from './trial.ts';

/** Much quicker than Azure, since a person is waiting. */
const VM_START = 4 * SECOND;

/** A cluster that is served in real time: a test one, or the one in memory. */
export interface ServedCluster {
  kubernetes: Kubernetes;
  /** What it holds already. */
  pools: NodePool[];
  classes: NodeClass[];
  /** Applies the manifests. */
  prepare(objects: readonly KubeObject[]): Promise<void>;
  take(step: ClusterStep): Promise<void>;
  /** Runs once Joiner has stopped. */
  tidy?(): Promise<void>;
}

export function clusterInMemory(trial: Trial): ServedCluster {
  const cluster = new MemoryCluster({ clock: systemClock, random: seededRandom(systemClock.now()) });
  const overlays = manifestsOf(trial).flatMap((manifests) => manifests.overlays);
  cluster.runDevicePlugins((labels) => devicesOn(labels, overlays));
  const steps = new MemorySteps(cluster);
  return {
    kubernetes: cluster.api,
    pools: [],
    classes: [],
    prepare: async (objects) => steps.apply(objects),
    take: (step) => steps.take(step),
  };
}

/** Runs in real time, for the scenario's duration or until it is told to stop. With `isAttachable`, for `--local` too. */
export async function serve(
  cluster: ServedCluster,
  trial: Trial,
  isAttachable: boolean,
  { env, stderr }: Context,
): Promise<Outcome> {
  const stopped = Promise.race(['SIGINT', 'SIGTERM', 'SIGHUP'].map((signal) => once(process, signal)));
  const ended = new AbortController();
  const clock: Clock = { now: () => systemClock.now(), sleep: (ms) => systemClock.sleep(ms, ended.signal) };
  const narrator = new Narrator(stderr, clock, trial.catalogue.currency);
  const settings = worldSettingsOf(trial, cluster.pools);
  const world = new World({
    ...settings,
    clock: systemClock,
    kubernetes: cluster.kubernetes,
    random: seededRandom(clock.now()),
    azure: { ...settings.azure, vmStartMs: VM_START },
    nodes: { ...settings.nodes, readyAfterMs: SECOND },
    logTo: narrator,
  });
  assumeSecrets(world.azure, [...cluster.classes, ...manifestsOf(trial).flatMap(({ classes }) => classes)]);
  const denied = new DeniedActions();

  async function takeStep(step: Step | PermissionChange): Promise<void> {
    if (!('action' in step)) return cluster.take(step);
    denied.note(step);
    world.azure[step.verb](step.action);
  }

  async function change(verb: PermissionChange['verb'], action: string): Promise<string> {
    await takeStep({ verb, action });
    narrator.say(describePermissionChange({ verb, action }));
    return describePermissionChange({ verb, action });
  }

  // Listening comes first, so that a second server stops before it has touched the cluster of the first.
  const ports = { ...portsOf(world, cluster.kubernetes, localSettings(settings.settings)), permissions: { change } };
  const stopListening = isAttachable ? await listen(ports, addressFile(env)) : undefined;
  try {
    const namespace = { apiVersion: 'v1', kind: 'Namespace', metadata: { name: world.options.cluster.namespace } };
    await cluster.prepare([namespace, ...objectsOf(trial.manifests)]);
    playScenario(trial, world, clock, (step) => {
      if (ended.signal.aborted) return;
      narrator.sayOften('step', () => describeStep(step));
      takeStep(step).catch((error: unknown) => narrator.say(`${describeStep(step)} failed: ${messageOf(error)}`));
    });
    world.start();
    narrator.say('Serving the cluster with stand-in nodes. Press Ctrl-C to stop and remove them.');
    if (isAttachable) narrator.say('In another terminal, try joiner status --local.');
    const { duration } = trial.scenario;
    await (duration === undefined ? stopped : Promise.race([stopped, clock.sleep(duration)]));
    return await readOutcome(world, true);
  } finally {
    ended.abort();
    await stopListening?.();
    await world.stop();
    await cluster.tidy?.();
  }
}
