import { accessSync, constants } from 'node:fs';
import { dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import type { Clock } from '../../shared/base/clock.ts';
import { InputError, LastingError, messageOf } from '../../shared/base/errors.ts';
import { DEFAULT_SETTINGS_FILE } from '../connect.ts';
import type { Context } from '../context.ts';
import { buildZip, readImageSource } from './artefacts.ts';
import { assumedOutputs, buildImage, currentSubscription, deployTemplate, deployZip } from './azure.ts';
import { type Blueprint, chartValues, drawBlueprint } from './blueprint.ts';
import { Chart, readValuesFile } from './chart.ts';
import {
  applyChanges,
  type Changes,
  type Choices,
  type DeployFlags,
  makesNodes,
  readChanges,
  requireChoices,
} from './choices.ts';
import { applyCrds } from './crds.ts';
import { deploymentName, type Outputs, readInstallation, readRecordedChoices, writeInstallation } from './record.ts';
import { findRival } from './rival.ts';
import { Shell } from './shell.ts';
import { settleRules } from './subscription-rules.ts';
import { findTarget, type Target } from './target.ts';

export interface DeploySurroundings {
  clock: Clock;
  /** The package's folder, which holds `dist` and `infra`. */
  root: URL;
}

const EXAMPLE: DeployFlags = {
  cluster: 'CLUSTER',
  clusterResourceGroup: 'GROUP',
  maxVcpus: '400',
  maxHourlyCost: '25',
};

/** All that was found out before the first change. */
interface Survey {
  blueprint: Blueprint;
  target: Target;
  earlier: Choices | undefined;
  hasRival: boolean;
}

/** Azure's record wins over the file, which a colleague's run may have made stale. */
async function settleChoices(
  shell: Shell,
  changes: Changes,
  saved: Choices | undefined,
  path: string,
): Promise<{ choices: Choices; earlier: Choices | undefined }> {
  const known = applyChanges(saved, changes, `in ${path}. For another installation, name another file with --settings`);
  if (!known.settings.CLUSTER_NAME) requireChoices(known);
  await shell.requireTools();
  const subscription = known.settings.AZURE_SUBSCRIPTION_ID ?? (await currentSubscription(shell));
  const resourceGroup = known.resourceGroup ?? `joiner-${known.settings.CLUSTER_NAME}`;
  const earlier = (await readRecordedChoices(shell, subscription, resourceGroup)) ?? saved;
  const advice =
    `for the installation in ${resourceGroup}, and cannot change. For another, use --resource-group. ` +
    `If that one never came up, forget it: az deployment sub delete --name ${deploymentName(resourceGroup)}`;
  const choices = applyChanges(earlier, changes, advice);
  requireChoices(choices);
  const settings = { ...choices.settings, AZURE_SUBSCRIPTION_ID: subscription };
  return { choices: { ...choices, resourceGroup, settings }, earlier };
}

/** Two autoscalers on the same pools would each buy a node for every pod. */
function yieldTo(shell: Shell, rival: string, choices: Choices, changes: Changes): Choices {
  const cause = `${rival} serves this cluster's pools`;
  if (changes.settings.MODE === 'active') throw new InputError(`--mode: ${cause}. Stop it first: see docs/moving.md`);
  shell.note(`${cause}, so Joiner will only observe. See docs/moving.md`);
  return { ...choices, settings: { ...choices.settings, MODE: 'observe' } };
}

async function survey(shell: Shell, flags: DeployFlags, path: string): Promise<Survey> {
  const saved = (await readInstallation(path))?.choices;
  const isExample = shell.isDry && !saved && Object.keys(flags).length === 1;
  if (isExample) shell.note('No cluster is named, so this is an example. See joiner deploy --help');
  const changes = await readChanges(isExample ? EXAMPLE : flags);
  shell.step('Reading the subscription and the cluster');
  let { choices, earlier } = await settleChoices(shell, changes, saved, path);
  const target = await findTarget(shell, choices, flags.kubeconfig);
  const rival = makesNodes(choices) ? await findRival(shell, target) : undefined;
  if (rival) choices = yieldTo(shell, rival, choices, changes);
  if (flags.rotateToken) choices = { ...choices, tokenNumber: (choices.tokenNumber ?? 1) + 1 };
  const blueprint = drawBlueprint(choices, target, shell.isDry);
  if (flags.rotateToken && blueprint.options.cluster.auth === 'entra') {
    throw new InputError('--rotate-token: the functions sign in with Entra, and have no token to rotate');
  }
  return { blueprint, target, earlier, hasRival: rival !== undefined };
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
  if (!choices.alertEmail?.length && !choices.actionGroup?.length)
    yield 'Alerts go to nobody. Add --alert-email or --action-group.';
}

async function install(shell: Shell, found: Survey, root: string, path: string, userValues: object): Promise<Outputs> {
  const { blueprint, target, earlier, hasRival } = found;
  const { choices, options } = blueprint;
  const { architecture = 'amd64', tokenNumber = 1 } = choices;
  const [zip, source] = await Promise.all([buildZip(root), readImageSource(root, architecture)]);
  const folder = join(root, 'infra', 'chart');
  const chart = new Chart(shell, target, folder, userValues);
  const tokens = options.cluster.auth === 'key-vault-token' ? [String(tokenNumber)] : [];
  if (Object.keys(userValues).length > 0)
    await chart.check(chartValues(blueprint, assumedOutputs(blueprint), 'IMAGE', tokens));
  if (earlier?.settings.MODE === 'observe' && options.mode === 'active' && (await chart.isInstalled())) {
    shell.step('Letting the functions write to the cluster, before they try to');
    await chart.upgrade({ mode: options.mode });
  }

  shell.step(`Deploying the Azure resources to ${choices.resourceGroup}, which takes some minutes`);
  const outputs = await deployTemplate(shell, root, blueprint);
  if (!shell.isDry) await writeInstallation(path, { choices, outputs });
  shell.step("Checking each Service Bus subscription's rule");
  await settleRules(shell, outputs);
  if (!choices.image) shell.step("Building the forwarder's image");
  const image = choices.image ?? (await buildImage(shell, outputs, source, architecture));

  shell.step('Installing the CRDs and the chart');
  if (makesNodes(choices)) await applyCrds(shell, target, folder, hasRival);
  // An old token lasts until the functions have restarted, which makes them read the new one.
  const meanwhile = [...new Set([...(await chart.tokens()), ...tokens])];
  await chart.upgrade(chartValues(blueprint, outputs, image, meanwhile));
  for (const token of tokens) await chart.copyTokenToVault(token, outputs);

  shell.step('Deploying the functions');
  await deployZip(shell, outputs, zip);
  if (meanwhile.length > tokens.length) {
    shell.step('Revoking the old token');
    await chart.upgrade(chartValues(blueprint, outputs, image, tokens));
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

export async function deploy(flags: DeployFlags, context: Context, { clock, root }: DeploySurroundings): Promise<void> {
  const shell = new Shell(context, clock, flags.dryRun);
  const path = flags.settings ?? DEFAULT_SETTINGS_FILE;
  if (!shell.isDry) assertWritable(path);
  const userValues = flags.values ? await readValuesFile(flags.values) : {};
  try {
    const found = await survey(shell, flags, path);
    const { blueprint, target } = found;
    const outputs = await install(shell, found, fileURLToPath(root), path, userValues);
    const reminders = [...leftToDo(blueprint, outputs)];
    if (blueprint.forwarderAuth === 'workload-identity') await awaitForwarder(shell, target, reminders);
    if (shell.isDry)
      return shell.note('Nothing was run or read. Names in capitals stand for what a real run finds out');
    const { cluster, mode } = blueprint.options;
    const lines = [`Joiner is installed for ${cluster.name}, in mode ${mode}. Its settings are in ${path}.`];
    context.stdout.write(`${[...lines, ...reminders, 'Check it with joiner doctor.'].join('\n')}\n`);
  } finally {
    shell.close();
  }
}
