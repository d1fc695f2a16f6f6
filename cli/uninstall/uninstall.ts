import { connectKubeconfig } from '../../shared/adapters/kubernetes/kubeconfig.ts';
import { durationSchema, parseDuration } from '../../shared/api/duration.ts';
import { InputError } from '../../shared/base/errors.ts';
import { nameOf } from '../../shared/base/resource-id.ts';
import { Claims } from '../../shared/state/claims.ts';
import { changeControls } from '../../shared/state/controls.ts';
import { askYesOrNo } from '../confirm.ts';
import { connectDeployment, DEFAULT_SETTINGS_FILE, type DeploymentFlags } from '../connect.ts';
import { type Context, ExitCode } from '../context.ts';
import { RELEASE } from '../deploy/chart.ts';
import { listNodeResources, listVms } from '../deploy/own-resources.ts';
import { type Installation, readInstallation } from '../deploy/record.ts';
import { argv, Shell } from '../deploy/shell.ts';
import { findTarget } from '../deploy/target.ts';
import { countOf } from '../output.ts';
import { type Wait, waitUntilGone } from '../pause/wait-until-gone.ts';
import { quote } from '../quote.ts';
import { deleteFunctionApp, hasFunctionApp, removeRoles } from './azure.ts';
import { releaseCluster } from './release-cluster.ts';
import { type Access, retireNodes } from './retire-nodes.ts';

export interface UninstallFlags extends DeploymentFlags {
  drainNodes?: boolean;
  keepNodes?: boolean;
  timeout: string;
  kubeconfig?: string;
  dryRun?: boolean;
  yes?: boolean;
}

export type Connect = (flags: UninstallFlags, context: Context) => Promise<Access & { close(): Promise<void> }>;

interface Job extends Installation {
  shell: Shell;
  access: Access;
  flags: UninstallFlags;
  context: Context;
}

const connectAsOperator: Connect = async (flags, context) => ({
  ...(await connectDeployment(flags, context)),
  kubernetes: connectKubeconfig(flags.kubeconfig),
});

/** A step that runs no other program, and so is only named in a dry run. */
async function step(shell: Shell, text: string, work: () => Promise<unknown>): Promise<void> {
  shell.step(text);
  if (!shell.isDry) await work();
}

function confirm({ context, access, flags }: Job, nodes: number): Promise<boolean> {
  const fate = flags.keepNodes ? 'stay, with nothing to manage them' : 'be drained and deleted, and not replaced';
  const warning = nodes > 0 ? `${countOf(nodes, 'node')} will ${fate}.\n` : '';
  return askYesOrNo(context, 'uninstall', `${warning}Uninstall Joiner from ${access.options.cluster.name}?`);
}

/** The functions do the work, so this comes before anything of theirs is removed. */
async function settleNodes({ shell, access, flags, outputs }: Job): Promise<void> {
  const keep = flags.keepNodes === true;
  const wait: Wait = {
    patience: parseDuration(flags.timeout),
    report: (text) => shell.note(text),
  };
  await step(shell, 'Pausing launches and disruption', () =>
    changeControls(access, { launchesPaused: true, disruptionPaused: true }),
  );
  await step(shell, keep ? 'Removing nodes that are half made or half gone' : 'Draining and deleting the nodes', () =>
    retireNodes(access, keep, wait),
  );
  if (keep) return;
  const advice = 'The functions collect them every few minutes, or you can delete them.';
  await waitUntilGone(access.clock, wait, { noun: 'Azure resource', advice }, async () => {
    // A VM that Cosmos had lost is adopted again meanwhile, and would then be kept.
    if (!shell.isDry) await retireNodes(access, keep, wait);
    return (await listNodeResources(shell, outputs.settings)).map(nameOf);
  });
}

async function carryOut(job: Job): Promise<void> {
  const { shell, access, flags, context, choices, outputs } = job;
  const { mode, cluster } = access.options;
  shell.step('Reading the installation');
  await shell.requireTools();
  const target = await findTarget(shell, choices, flags.kubeconfig);
  // Reads the kubeconfig while its context is still the one that was checked.
  if (!shell.isDry) await access.kubernetes.serverVersion();
  const hasApp = await hasFunctionApp(shell, outputs);
  const canRetire = hasApp && mode === 'active';
  const nodes = shell.isDry ? 0 : (await new Claims(access).listLive()).length;
  if (nodes > 0 && !canRetire && !flags.keepNodes) {
    const cause = hasApp ? `is in mode ${mode}` : 'has no function app';
    throw new InputError(
      `Joiner ${cause}, so it cannot drain ${countOf(nodes, 'node')}. Deploy it as active, or add --keep-nodes`,
    );
  }
  if (!shell.isDry && !flags.yes && !(await confirm(job, nodes))) {
    context.exitCode = ExitCode.failed;
    return shell.note('Nothing was changed');
  }

  if (canRetire) await settleNodes(job);
  shell.step('Removing the function app and the chart');
  if (hasApp) await deleteFunctionApp(shell, outputs);
  // With the chart go the functions' rights in the cluster, so an instance that lingers can put nothing back.
  await shell.run(target.helm(['uninstall', RELEASE], { 'ignore-not-found': true, wait: true }));
  shell.step('Removing role assignments and custom roles');
  await removeRoles(shell, outputs, !choices.forwarderPrincipal);
  await step(shell, 'Removing finalizers, gates, mirrored NodeClaims and bootstrap tokens', async () => {
    await releaseCluster(access);
    await changeControls(access, { launchesPaused: false, disruptionPaused: false });
  });

  if (shell.isDry) return shell.note('Nothing was run or read');
  const rest = argv('az', 'group delete', {
    subscription: access.options.azure.subscriptionId,
    name: choices.resourceGroup,
  });
  context.stdout.write(
    `Joiner is removed from ${cluster.name}. Its records and logs are billed until you run:\n${quote(rest)}\n`,
  );
  const kept = flags.keepNodes && mode !== 'adoption-only' ? await listVms(shell, outputs.settings) : [];
  if (kept.length === 0) return;
  shell.print('These VMs are billed until you drain their nodes and run:');
  for (const id of kept) shell.print(quote(argv('az', 'vm delete', { ids: id })));
}

export async function uninstall(flags: UninstallFlags, context: Context, connect = connectAsOperator): Promise<void> {
  if (flags.drainNodes && flags.keepNodes) throw new InputError('Give --drain-nodes or --keep-nodes, not both');
  if (!durationSchema.safeParse(flags.timeout).success)
    throw new InputError('--timeout: must be a duration, such as 30m');
  const path = flags.settings ?? DEFAULT_SETTINGS_FILE;
  const installation = await readInstallation(path);
  if (!installation)
    throw new InputError(`There is no ${path}: name the file that joiner deploy wrote with --settings`);
  const access = await connect(flags, context);
  const shell = new Shell(context, access.clock, flags.dryRun);
  try {
    if (access.options.mode === 'active' && !flags.drainNodes && !flags.keepNodes) {
      throw new InputError("Say what becomes of Joiner's nodes, with --drain-nodes or --keep-nodes");
    }
    await carryOut({ ...installation, shell, access, flags, context });
  } finally {
    await access.close();
  }
}
