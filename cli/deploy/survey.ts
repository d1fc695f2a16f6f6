import storedFormat from '../../infra/stored-format.json' with { type: 'json' };
import { InputError } from '../../shared/base/errors.ts';
import { unsupportedCluster } from '../../shared/domain/catalogue/unsupported-cluster.ts';
import { countOf } from '../output.ts';
import { currentSubscription, type Order, signedInPrincipal } from './azure.ts';
import { type Blueprint, drawBlueprint } from './blueprint.ts';
import {
  applyChanges,
  type Changes,
  type Choices,
  type DeployFlags,
  makesNodes,
  readChanges,
  requireChoices,
} from './choices.ts';
import { listVms, type OwnGroup, readOwnGroup } from './own-resources.ts';
import { deploymentName, type Earlier, readInstallation, readRecord } from './record.ts';
import { checkRegions } from './regions.ts';
import { findDropped } from './revoke.ts';
import { findRival } from './rival.ts';
import type { Shell } from './shell.ts';
import { findTarget, type Target } from './target.ts';

const EXAMPLE: DeployFlags = {
  cluster: 'CLUSTER',
  clusterResourceGroup: 'GROUP',
  maxVcpus: '400',
  maxHourlyCost: '25',
};

/** All that was found out before the first change. */
export interface Survey extends Order {
  target: Target;
  earlier: Earlier | undefined;
  hasRival: boolean;
  /** Its functions act now, and are to stop. */
  leavesActive: boolean;
}

/** Azure's record wins over the file, which a colleague's run may have made stale. */
async function settleChoices(
  shell: Shell,
  changes: Changes,
  saved: Earlier | undefined,
  path: string,
): Promise<{ choices: Choices; earlier: Earlier | undefined }> {
  const known = applyChanges(
    saved?.choices,
    changes,
    `in ${path}. For another installation, name another file with --settings`,
  );
  if (!known.settings.CLUSTER_NAME) requireChoices(known);
  await shell.requireTools();
  const subscription = known.settings.AZURE_SUBSCRIPTION_ID ?? (await currentSubscription(shell));
  const resourceGroup = known.resourceGroup ?? `joiner-${known.settings.CLUSTER_NAME}`;
  const record = await readRecord(shell, subscription, resourceGroup);
  const earlier = record ? { choices: record.choices, outputs: record.outputs ?? saved?.outputs } : saved;
  const advice =
    `for the installation in ${resourceGroup}, and cannot change. For another, use --resource-group. ` +
    `If that one never came up, forget it: az deployment sub delete --name ${deploymentName(resourceGroup)}`;
  const choices = applyChanges(earlier?.choices, changes, advice);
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

/** The template tags the Cosmos account with the newest format that may be in it, or on the topic. */
function assertReadable({ cosmos }: OwnGroup): void {
  const stored = Number(cosmos?.tags?.[storedFormat.tag] ?? 1);
  if (stored <= storedFormat.number) return;
  throw new InputError(
    `A later release has stored format ${stored} here, and this one reads up to ${storedFormat.number}. ` +
      'It would dead-letter its work and leave nodes untended. See "Rolling back" in docs/deploy.md',
  );
}

/** Outside the active mode nothing repairs, drains or deletes a node, and its finalizer stays. */
async function assertNoNodeAbandoned(shell: Shell, earlier: Choices, blueprint: Blueprint): Promise<void> {
  const { options, settings, aks } = blueprint;
  const group = earlier.settings.AZURE_NODE_RESOURCE_GROUP ?? aks?.nodeResourceGroup;
  const vms = await listVms(shell, { ...settings, AZURE_NODE_RESOURCE_GROUP: group });
  if (vms.length === 0) return;
  throw new InputError(
    `In mode ${options.mode}, nothing would repair or delete Joiner's ${countOf(vms.length, 'VM')}. ` +
      'To stop it acting for a while, use joiner pause. To leave them untended, add --keep-nodes',
  );
}

/** An installation that is there already still needs upgrades and revocations, since it tends its nodes. */
function assertSupported(
  shell: Shell,
  { choices, aks, options }: Blueprint,
  { app }: OwnGroup,
  keepNodes = false,
): void {
  const problems = aks && makesNodes(choices) ? unsupportedCluster(aks, options).map(({ message }) => message) : [];
  if (problems.length === 0) return;
  if (!app) throw new InputError(problems);
  const effect = 'Joiner will tend its nodes and make no new one';
  if (!keepNodes) throw new InputError([...problems, `To upgrade all the same, add --keep-nodes: ${effect}`]);
  shell.note([...problems, effect].join('. '));
}

export async function survey(shell: Shell, flags: DeployFlags, path: string): Promise<Survey> {
  const saved = await readInstallation(path);
  const isExample = shell.isDry && !saved && Object.keys(flags).length === 1;
  if (isExample) shell.note('No cluster is named, so this is an example. See joiner deploy --help');
  const changes = await readChanges(isExample ? EXAMPLE : flags);
  shell.step('Reading the subscription and the cluster');
  let { choices, earlier } = await settleChoices(shell, changes, saved, path);
  const target = await findTarget(shell, choices, flags.kubeconfig);
  const rival = makesNodes(choices) ? await findRival(shell, target) : undefined;
  if (rival) choices = yieldTo(shell, rival, choices, changes);
  let blueprint = drawBlueprint(choices, target, shell.isDry);
  if (flags.rotateToken && blueprint.options.cluster.auth === 'entra') {
    throw new InputError('--rotate-token: the functions sign in with Entra, and have no token to rotate');
  }
  const { subscriptionId } = blueprint.options.azure;
  const group = await readOwnGroup(shell, subscriptionId, choices.resourceGroup);
  assertSupported(shell, blueprint, group, flags.keepNodes);
  assertReadable(group);
  await checkRegions(shell, blueprint, group);
  const leavesActive =
    Boolean(earlier) &&
    (earlier?.choices.settings.MODE ?? 'active') === 'active' &&
    blueprint.options.mode !== 'active';
  if (earlier && leavesActive && !flags.keepNodes) await assertNoNodeAbandoned(shell, earlier.choices, blueprint);
  const deployer = await signedInPrincipal(shell, subscriptionId);
  // An operator who is dropped could read the token, which never expires.
  const dropsOperator = findDropped(earlier?.choices, blueprint, deployer).operators.length > 0;
  if (flags.rotateToken || (dropsOperator && blueprint.tokens.length > 0 && flags.export === undefined)) {
    blueprint = drawBlueprint({ ...choices, tokenNumber: (choices.tokenNumber ?? 1) + 1 }, target, shell.isDry);
  }
  return { blueprint, target, earlier, hasRival: rival !== undefined, leavesActive, group, deployer };
}
