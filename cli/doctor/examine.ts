import { InputError } from '../../shared/base/errors.ts';
import { readControls } from '../../shared/state/controls.ts';
import { Cuts } from '../../shared/state/cuts.ts';
import {
  type Check,
  check,
  type Finding,
  FORWARDER_SILENCE,
  failed,
  type HealthReport,
  healthReportSchema,
  keySettings,
  ok,
  skipped,
  warning,
} from '../../shared/telemetry/health.ts';
import { withDeployment } from '../connect.ts';
import type { Deployment } from '../deployment.ts';
import { countOf } from '../output.ts';
import { formatDuration } from '../status/words.ts';
import { APP_FIX, AS_OPERATOR, askApp } from './ask-app.ts';
import { checkRules, probeFunctions } from './probe.ts';

const FRESH_SETTINGS = 'Use the settings file that the last joiner deploy wrote.';

export async function checkForwarder(deployment: Deployment): Promise<Finding> {
  const { mode, cluster } = deployment.options;
  if (mode === 'adoption-only') return skipped('In this mode it sends no view of the cluster.');
  const head = await new Cuts(deployment).head();
  const fix = `Run kubectl logs --namespace ${cluster.namespace} deployment/joiner-forwarder, and see the runbook.`;
  if (!head) return failed('Nothing from the forwarder has been stored.', fix);
  const age = deployment.clock.now() - head.takenAt;
  const detail = `Its last report is ${formatDuration(age)} old.`;
  return age > FORWARDER_SILENCE ? failed(detail, fix) : ok(detail);
}

async function checkDeadLetters({ deadLetters }: Deployment): Promise<Finding> {
  const held = (await deadLetters.depths()).filter((queue) => queue.deadLetters > 0);
  if (held.length === 0) return ok('There are none.');
  const counts = held.map((queue) => `${queue.subscription} has ${countOf(queue.deadLetters, 'dead letter')}`);
  return failed(`${counts.join(', ')}.`, 'Run joiner dlq list, fix the cause, and run joiner dlq replay.');
}

async function checkBrake(deployment: Deployment): Promise<Finding> {
  const { launchesPaused, disruptionPaused } = await readControls(deployment);
  const paused = [launchesPaused && 'launches', disruptionPaused && 'disruption'].filter(Boolean);
  return paused.length > 0
    ? warning(`Paused: ${paused.join(' and ')}.`, 'Run joiner resume.')
    : ok('Nothing is paused.');
}

function compareOptions({ options }: Deployment, report: HealthReport | undefined): Finding {
  if (!report) return ok('The settings here are valid.');
  const differences = Object.entries(keySettings(options))
    .filter(([name, value]) => report.settings[name] !== value)
    .map(([name, value]) => `${name} is ${value} here, and ${report.settings[name]} in the function app.`);
  if (differences.length === 0)
    return ok(`The settings are valid, here and in the function app (${options.mode} mode).`);
  const isOtherCluster = report.settings.CLUSTER_NAME !== options.cluster.name;
  return (isOtherCluster ? failed : warning)(differences.join('\n'), FRESH_SETTINGS);
}

async function checkAll(deployment: Deployment): Promise<Check[]> {
  let report: HealthReport | undefined;
  const own = await Promise.all([
    check('subscription-rules', AS_OPERATOR, () => checkRules(deployment)),
    check('forwarder', AS_OPERATOR, () => checkForwarder(deployment)),
    check('dead-letters', AS_OPERATOR, () => checkDeadLetters(deployment)),
    check('brake', AS_OPERATOR, () => checkBrake(deployment)),
    check('function-app', APP_FIX, async () => {
      report = await askApp(deployment, { checks: 'all' }, healthReportSchema);
      return ok('It answers, and ran the checks from cosmos on as itself.');
    }),
  ]);
  // With either of these broken, the probe would only wait out its time.
  const lacking = own.find(
    ({ name, status }) => ['subscription-rules', 'function-app'].includes(name) && status !== 'ok',
  );
  const probe = await check('probe', AS_OPERATOR, async () =>
    lacking ? skipped(`It needs the check "${lacking.name}" to pass.`) : probeFunctions(deployment),
  );
  return [{ name: 'options', ...compareOptions(deployment, report) }, ...own, probe, ...(report?.checks ?? [])];
}

export async function examine(connecting: Promise<Deployment>): Promise<Check[]> {
  try {
    return await withDeployment(connecting, checkAll);
  } catch (error) {
    if (!(error instanceof InputError)) throw error;
    return [{ name: 'options', ...failed(error.message, `Correct each setting. ${FRESH_SETTINGS}`) }];
  }
}
