import { accessSync, constants } from 'node:fs';
import { dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import type { Clock } from '../../shared/base/clock.ts';
import { InputError, LastingError, messageOf } from '../../shared/base/errors.ts';
import { type Connect, DEFAULT_SETTINGS_FILE, withDeployment } from '../connect.ts';
import type { Context } from '../context.ts';
import type { Deployment } from '../deployment.ts';
import { buildZip, readImageSource } from './artefacts.ts';
import { assumedOutputs, buildImage, deployTemplate, deployZip } from './azure.ts';
import { type Blueprint, chartValues } from './blueprint.ts';
import { Chart, readValuesFile } from './chart.ts';
import { type DeployFlags, makesNodes } from './choices.ts';
import { applyCrds } from './crds.ts';
import { assertExportable, exportInstallation } from './export.ts';
import { atRest } from './leave-active.ts';
import { preview } from './preview.ts';
import { awaitFunctions } from './probe.ts';
import { type Outputs, writeInstallation } from './record.ts';
import { findDropped, revoke, revokeOldSender } from './revoke.ts';
import { Shell, type StartProgram } from './shell.ts';
import { settleRules } from './subscription-rules.ts';
import { type Survey, survey } from './survey.ts';
import type { Target } from './target.ts';
import { differences, mergeValues } from './values.ts';

export interface DeploySurroundings {
  connect: Connect;
  clock: Clock;
  /** The package's folder, which holds `dist` and `infra`. */
  root: URL;
  /** Runs az, helm and kubectl. By default each call is a process. */
  start?: StartProgram;
}

function* leftToDo({ choices, forwarderAuth, options, aks }: Blueprint, outputs: Outputs): Generator<string> {
  if (
    outputs.egressAddress &&
    aks?.apiServerAccessProfile?.authorizedIpRanges?.includes(`${outputs.egressAddress}/32`) !== true
  ) {
    yield `Let ${outputs.egressAddress}/32 reach the API server: it is the functions' address.`;
  }
  if (forwarderAuth === 'user-assigned-msi') {
    yield `Give each VM that the forwarder may run on its identity: az vm identity assign --ids VM --identities ${outputs.forwarderIdentityId}`;
  }
  if (forwarderAuth === 'secret') {
    yield `Keep AZURE_TENANT_ID, AZURE_CLIENT_ID and AZURE_CLIENT_SECRET in the Secret ${options.cluster.namespace}/joiner-forwarder.`;
  }
  if (options.metadata.source === 'talos')
    yield `Keep a talosconfig in ${outputs.settings.KEY_VAULT_URL}secrets/talosconfig.`;
  if (options.otlp?.headersSecret)
    yield `Keep the collector's headers in ${outputs.settings.KEY_VAULT_URL}secrets/${options.otlp.headersSecret}.`;
  if (!choices.alertEmail?.length && !choices.actionGroup?.length)
    yield 'Alerts go to nobody. Add --alert-email or --action-group.';
}

async function install(shell: Shell, found: Survey, root: string, path: string, chart: Chart): Promise<Outputs> {
  const { blueprint, target, earlier, hasRival, group, deployer } = found;
  const { choices, options, architecture, tokens } = blueprint;
  const [zip, source] = await Promise.all([buildZip(root), readImageSource(root, architecture)]);
  if (earlier?.choices.settings.MODE === 'observe' && options.mode === 'active' && (await chart.isInstalled())) {
    shell.step('Letting the functions write to the cluster, before they try to');
    await chart.upgrade({ mode: options.mode });
  }

  const before = earlier?.outputs;
  if (before && group.cosmos) await revoke(shell, before, findDropped(earlier.choices, blueprint, deployer));
  shell.step(`Deploying the Azure resources to ${choices.resourceGroup}, which takes some minutes`);
  const outputs = await deployTemplate(shell, root, found);
  if (!shell.isDry) await writeInstallation(path, { choices, outputs });
  shell.step("Checking each Service Bus subscription's rule");
  await settleRules(shell, outputs);
  if (!choices.image) shell.step("Building the forwarder's image");
  const image = choices.image ?? (await buildImage(shell, outputs, source, architecture));

  shell.step('Installing the CRDs and the chart');
  if (makesNodes(choices)) await applyCrds(shell, target, chart.folder, hasRival);
  // An old token lasts until the functions have restarted, which makes them read the new one.
  const bothTokens = [...new Set([...(await chart.tokens()), ...tokens])];
  // The old forwarder runs on too: new functions read what it sends, and old ones may not read a new one's.
  const meanwhile = mergeValues(
    chartValues({ ...blueprint, tokens: bothTokens }, outputs, image),
    await chart.runningImage(),
  );
  await chart.upgrade(meanwhile);
  for (const token of tokens) await chart.copyTokenToVault(token, outputs);
  if (before) await revokeOldSender(shell, before, outputs);

  shell.step('Deploying the functions');
  await deployZip(shell, outputs, zip);
  const values = chartValues(blueprint, outputs, image);
  if (differences(meanwhile, values).length > 0) {
    shell.step('Upgrading the forwarder, and revoking any old token');
    await chart.upgrade(values);
  }
  return outputs;
}

/** kubectl's own error names neither the cause nor where to look for it. */
async function awaitForwarder(shell: Shell, { kubectl, namespace }: Target, reminders: string[]): Promise<void> {
  shell.step('Waiting for the forwarder, whose new roles can take ten minutes');
  try {
    await shell.run(kubectl('rollout status deployment/joiner-forwarder', { namespace, timeout: '15m' }));
  } catch (error) {
    const advice = 'Joiner is installed, but its forwarder is not ready. See "Silent forwarder" in docs/runbooks.md.';
    throw new LastingError('ForwarderNotReady', [messageOf(error), advice, ...reminders].join('\n'));
  }
}

function assertWritable(path: string): void {
  try {
    accessSync(dirname(path), constants.W_OK);
  } catch {
    throw new InputError(`--settings: ${path} cannot be written, as its folder is missing or read-only`);
  }
}

export async function deploy(
  flags: DeployFlags,
  context: Context,
  { clock, root, connect, start }: DeploySurroundings,
): Promise<void> {
  const shell = new Shell(context, clock, flags.dryRun, start);
  const path = flags.settings ?? DEFAULT_SETTINGS_FILE;
  if (flags.export !== undefined) await assertExportable(flags.export);
  else if (!shell.isDry && !flags.whatIf) assertWritable(path);
  const userValues = flags.values ? await readValuesFile(flags.values) : {};
  try {
    const found = await survey(shell, flags, path);
    const { blueprint, target } = found;
    const folder = fileURLToPath(root);
    const chart = new Chart(shell, target, join(folder, 'infra', 'chart'), userValues);
    if (flags.values) await chart.check(chartValues(blueprint, assumedOutputs(blueprint), 'IMAGE'));
    if (flags.whatIf) return await preview(shell, found, folder, chart);
    if (flags.export !== undefined) return await exportInstallation(shell, found, folder, chart, flags.export);
    const connectNow = (): Promise<Deployment> => connect({ settings: path }, context);
    const installNow = (): Promise<Outputs> => install(shell, found, folder, path, chart);
    const running =
      !shell.isDry && found.leavesActive && flags.keepNodes && found.group.app ? found.earlier : undefined;
    // A colleague may have deployed it, from another machine.
    if (running?.outputs) await writeInstallation(path, { choices: running.choices, outputs: running.outputs });
    const outputs = await (running?.outputs ? atRest(shell, connectNow, installNow) : installNow());
    const reminders = [...leftToDo(blueprint, outputs)];
    if (blueprint.choices.image && flags.image === undefined)
      reminders.push(
        `The forwarder stays on ${blueprint.choices.image}. For a new release, build it again and pass --image.`,
      );
    if (blueprint.forwarderAuth === 'workload-identity') await awaitForwarder(shell, target, reminders);
    shell.step('Waiting until each function answers a message through its subscription');
    if (shell.isDry)
      return shell.note('Nothing was run or read. Names in capitals stand for what a real run finds out');
    await withDeployment(connectNow(), (deployment) => awaitFunctions(deployment, reminders));
    const { cluster, mode } = blueprint.options;
    const next =
      mode === 'active' ? 'With a NodePool applied, prove it with joiner verify.' : 'Check it with joiner doctor.';
    const lines = [`Joiner is installed for ${cluster.name}, in mode ${mode}. Its settings are in ${path}.`];
    context.stdout.write(`${[...lines, ...reminders, next].join('\n')}\n`);
  } finally {
    shell.close();
  }
}
