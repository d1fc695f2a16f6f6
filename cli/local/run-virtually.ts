import type { Writable } from 'node:stream';
import { memoryDeadLetters } from '../../local/service-bus/memory-dead-letters.ts';
import { FAULTS_LAST, FaultyWorld } from '../../local/simulation/faulty-world.ts';
import { VirtualClock } from '../../local/virtual-clock.ts';
import { VirtualWorld } from '../../local/virtual-world.ts';
import { InputError } from '../../shared/base/errors.ts';
import { SECOND } from '../../shared/base/time.ts';
import { replayDeadLetters } from '../dlq/replay.ts';
import { countOf } from '../output.ts';
import { devicesOn, withAssumedClasses } from './assumptions.ts';
import type { LocalFlags } from './flags.ts';
import { Narrator } from './narrator.ts';
import { type Outcome, readOutcome } from './outcome.ts';
import { lengthOf, playScenario, workloadOf } from './scenario.ts';
import { assumeSecrets, objectsOf, type Trial, worldSettingsOf } from './trial.ts';

const COUNT_PODS_EVERY = 5 * SECOND;

function replayAll({ broker, store, clock }: VirtualWorld): Promise<unknown> {
  return replayDeadLetters({ deadLetters: memoryDeadLetters(broker), store, clock });
}

async function tellPodCounts(world: VirtualWorld, narrator: Narrator): Promise<void> {
  for (let told = '0 pods running, 0 pending'; ; await world.clock.sleep(COUNT_PODS_EVERY)) {
    const { running, pending } = world.cluster.podCounts();
    const text = `${countOf(running, 'pod')} running, ${pending} pending`;
    if (text !== told) narrator.say(text);
    told = text;
  }
}

/** Runs the trial in virtual time, until it settles. */
export async function runVirtually(
  trial: Trial,
  { faults: rate, seed }: Pick<LocalFlags, 'faults' | 'seed'>,
  stderr: Writable,
): Promise<Outcome> {
  const { manifests, scenario } = trial;
  const known = new Set(manifests.objects.map(({ metadata }) => `${metadata.namespace}/${metadata.name}`));
  const unknown = scenario.steps
    .map(workloadOf)
    .map(({ namespace, name }) => `${namespace}/${name}`)
    .filter((name) => !known.has(name));
  if (unknown.length > 0)
    throw new InputError(unknown.map((name) => `The scenario scales ${name}, which the manifests do not hold`));

  const clock = new VirtualClock();
  const narrator = new Narrator(stderr, clock);
  const settings = { ...worldSettingsOf(trial, manifests.pools), clock, seed, logTo: narrator };
  const regionalQuota = scenario.quota?.regional;
  const world =
    rate === undefined
      ? new VirtualWorld(settings)
      : new FaultyWorld({ rate, regionalQuota, replayDeadLetters: replayAll }, settings);
  assumeSecrets(world.azure, manifests.classes);
  world.cluster.runDevicePlugins((labels) => devicesOn(labels, manifests.overlays));
  world.cluster.apply(withAssumedClasses(objectsOf(trial)));
  playScenario(scenario, world, clock, (step) => {
    const { namespace, name } = workloadOf(step);
    narrator.say(`Scaling ${namespace}/${name} to ${step.replicas}`);
    world.cluster.scale(namespace, name, step.replicas);
  });
  world.start();
  void clock.sleep(SECOND / 2).then(() => tellPodCounts(world, narrator));

  const end = clock.now() + lengthOf(scenario);
  if (world instanceof FaultyWorld) {
    void clock.sleep(FAULTS_LAST).then(() => narrator.say('The faults have stopped, and dead letters are replayed.'));
    const settled = await world.recover({ lastChangeAt: end });
    return { ...(await readOutcome(world, settled)), faults: world.dice.counts() };
  }
  await clock.advance(end - clock.now());
  // Offerings stay marked for up to an hour after an outage, so pods that wait then may yet run.
  const untilAllRun = scenario.outages.some(({ until }) => until !== undefined);
  const settled = (await world.settle({ untilAllRun })) || (untilAllRun && (await world.settle()));
  return readOutcome(world, settled);
}
