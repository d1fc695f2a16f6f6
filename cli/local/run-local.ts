import { systemClock } from '../../shared/base/clock.ts';
import { InputError } from '../../shared/base/errors.ts';
import { itemsInEffect } from '../../shared/domain/catalogue/prices.ts';
import { type Context, ExitCode } from '../context.ts';
import { readCatalogue } from '../input/read-catalogue.ts';
import { readManifests } from '../input/read-manifests.ts';
import { readSettings } from '../input/settings.ts';
import { writeJson, writeNotices } from '../output.ts';
import type { LocalFlags } from './flags.ts';
import { renderOutcome } from './outcome.ts';
import { runVirtually } from './run-virtually.ts';
import { readScenario } from './scenario.ts';
import { clusterInMemory, serve } from './serve.ts';
import { readSteps } from './steps.ts';
import { openTestCluster } from './test-cluster.ts';
import { manifestsOf } from './trial.ts';

export async function runLocal(flags: LocalFlags, context: Context): Promise<void> {
  if (!flags.filename && flags.kubeconfig === undefined) {
    throw new InputError('There is nothing to run. Give manifests with -f, or a test cluster with --kubeconfig');
  }
  const { stdin, stdout, stderr } = context;
  const settings = readSettings(flags.set);
  const scenario = await readScenario(flags.scenario);
  const listed = await readCatalogue(flags, { stdin });
  // Virtual time starts on a day of its own, and the prices are to be today's.
  const catalogue = { ...listed, prices: itemsInEffect(listed.prices, listed.location, systemClock.now()) };
  const cluster = flags.kubeconfig === undefined ? undefined : await openTestCluster(flags.kubeconfig);
  const manifests = await readManifests(flags.filename ?? [], { stdin, beside: cluster });
  const trial = { manifests, catalogue, scenario, settings, steps: await readSteps(scenario, manifests, cluster) };
  const notices = [...new Set(manifestsOf(trial).flatMap(({ notices }) => notices)), ...catalogue.notices];
  writeNotices(stderr, notices);

  const served = cluster ?? (flags.serve ? clusterInMemory(trial) : undefined);
  const outcome = served
    ? await serve(served, trial, flags.serve === true, context)
    : await runVirtually(trial, flags, stderr);
  writeNotices(stderr, outcome.notices);
  if (flags.output === 'json') writeJson(stdout, { ...outcome, currency: catalogue.currency });
  else if (flags.output === 'html') {
    const { localPage } = await import('../html/local-page.ts');
    stdout.write(localPage(outcome, catalogue.currency, [...notices, ...outcome.notices]));
  } else stdout.write(renderOutcome(outcome, catalogue.currency));
  // A run of a fixed length may end at any moment, so pods whose node is on its way are no failure.
  const isTimed = scenario.duration !== undefined;
  if (outcome.deadLetters > 0 || (!outcome.settled && !isTimed)) context.exitCode = ExitCode.failed;
  else if (outcome.pods.pending > 0 && (!isTimed || outcome.unschedulable.length > 0))
    context.exitCode = ExitCode.unplaced;
}
