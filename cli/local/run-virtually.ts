import type { Writable } from 'node:stream';
import { memoryDeadLetters } from '../../local/service-bus/memory-dead-letters.ts';
import { FAULTS_LAST, FaultyWorld } from '../../local/simulation/faulty-world.ts';
import { VirtualClock } from '../../local/virtual-clock.ts';
import { VirtualWorld } from '../../local/virtual-world.ts';
import { InputError, messageOf } from '../../shared/base/errors.ts';
import { HOUR, SECOND } from '../../shared/base/time.ts';
import { replayDeadLetters } from '../dlq/replay.ts';
import { countOf } from '../output.ts';
import { devicesOn } from './assumptions.ts';
import type { LocalFlags } from './flags.ts';
import { MemorySteps } from './memory-steps.ts';
import { Narrator } from './narrator.ts';
import { objectsOf } from './objects.ts';
import { type Outcome, readOutcome } from './outcome.ts';
import { lengthOf, playScenario } from './scenario.ts';
import { describeStep } from './steps.ts';
import { assumeSecrets, manifestsOf, type Trial, worldSettingsOf } from './trial.ts';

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

/** False when nodes are still coming or going at the end. */
async function runToEnd(world: VirtualWorld, { scenario }: Trial, hasFailed: () => boolean): Promise<boolean> {
  const { clock } = world;
  const { duration } = scenario;
  if (duration !== undefined) {
    await (world instanceof FaultyWorld ? world.runFor(duration) : clock.runUntil(hasFailed, duration));
    return !(await world.isBusy());
  }
  if (world instanceof FaultyWorld) return world.recover({ lastChangeAt: clock.now() + lengthOf(scenario) });
  await clock.runUntil(hasFailed, lengthOf(scenario));
  // Offerings stay marked for up to an hour after an outage, so pods that wait then may yet run.
  const untilAllRun = scenario.outages.some(({ until }) => until !== undefined);
  return (await world.settle({ untilAllRun, savingsWithin: HOUR })) || (untilAllRun && (await world.settle()));
}

/** Runs the trial in virtual time, for its duration or until it settles. */
export async function runVirtually(
  trial: Trial,
  { faults: rate, seed }: Pick<LocalFlags, 'faults' | 'seed'>,
  stderr: Writable,
): Promise<Outcome> {
  const { manifests, scenario } = trial;
  const clock = new VirtualClock();
  const narrator = new Narrator(stderr, clock, trial.catalogue.currency);
  const settings = { ...worldSettingsOf(trial), clock, seed, logTo: narrator };
  const regionalQuota = scenario.quota?.regional;
  const world =
    rate === undefined
      ? new VirtualWorld(settings)
      : new FaultyWorld({ rate, regionalQuota, replayDeadLetters: replayAll }, settings);
  const all = manifestsOf(trial);
  assumeSecrets(
    world.azure,
    all.flatMap(({ classes }) => classes),
  );
  const overlays = all.flatMap((each) => each.overlays);
  world.cluster.runDevicePlugins((labels) => devicesOn(labels, overlays));
  const steps = new MemorySteps(world.cluster);
  steps.apply(objectsOf(manifests));
  const failures: string[] = [];
  playScenario(trial, world, clock, (step) => {
    narrator.sayOften('step', () => describeStep(step));
    if ('action' in step) world.azure[step.verb](step.action);
    else steps.take(step).catch((error: unknown) => failures.push(`${describeStep(step)}: ${messageOf(error)}`));
  });
  world.start();
  void clock.sleep(SECOND / 2).then(() => tellPodCounts(world, narrator));
  if (world instanceof FaultyWorld) {
    void clock.sleep(FAULTS_LAST).then(() => narrator.say('The faults have stopped, and dead letters are replayed.'));
  }

  const settled = await runToEnd(world, trial, () => failures.length > 0);
  if (failures.length > 0) throw new InputError(failures);
  const outcome = await readOutcome(world, settled);
  return world instanceof FaultyWorld ? { ...outcome, faults: world.dice.counts() } : outcome;
}
