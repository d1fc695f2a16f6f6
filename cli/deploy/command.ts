import { type Command, Option } from 'commander';
import { systemClock } from '../../shared/base/clock.ts';
import { addDeploymentFlags, connectDeployment } from '../connect.ts';
import type { Context } from '../context.ts';
import type { DeployFlags } from './choices.ts';
import type { DeploySurroundings } from './deploy.ts';

function repeated(value: string, earlier: string[] = []): string[] {
  return [...earlier, value];
}

const HELP = `
A later run keeps whatever it is not given, so "joiner deploy" alone is the upgrade. An empty value removes one.

Example:
  joiner deploy --cluster shop --cluster-resource-group shop --max-vcpus 400 --max-hourly-cost 25`;

export function register(
  program: Command,
  context: Context,
  // The source and the bundle are both two folders down.
  surroundings: DeploySurroundings = {
    connect: connectDeployment,
    clock: systemClock,
    root: new URL('../..', import.meta.url),
  },
): void {
  const command = program
    .command('deploy')
    .description('install or upgrade Joiner for a cluster, with az, helm and kubectl')
    .addHelpText('after', HELP)
    .optionsGroup('Cluster:')
    .option('--cluster <name>', "the cluster's name (required)")
    .option('--kind <kind>', 'aks (the default), or self-managed for Talos and kubeadm')
    .option('--cluster-resource-group <name>', "the AKS cluster's resource group (required for aks)")
    .option('--subscription <id>', "the nodes' subscription (default: the one that az uses)")
    .option('--kubeconfig <file>', 'a kubeconfig whose current context is the cluster, as an administrator')
    .option('--namespace <name>', "the forwarder's namespace (default: joiner)")
    .optionsGroup('Limits and settings:')
    .option('--max-vcpus <count>', "the ceiling on all nodes' vCPUs (required)")
    .option('--max-hourly-cost <usd>', 'the ceiling on their cost (required)')
    .option('--mode <mode>', 'active (the default), observe or adoption-only')
    .option('--set <NAME=value>', 'any other setting; may be repeated', repeated)
    .option('--values <file>', 'more values for the Helm chart')
    .optionsGroup('Nodes (read from an AKS cluster):')
    .option('--location <region>', "the nodes' region")
    .option('--node-resource-group <name>', 'where VMs are created')
    .option('--subnet <id>', "the nodes' subnet")
    .option('--ssh-public-key <file>', "the VMs' administrator key")
    .option(
      '--grant <id>',
      'a network resource, identity, image, encryption set or reservation group that a node class names',
      repeated,
    )
    .option('--read-vms-in <group>', 'another resource group whose Nodes Joiner keeps up to date', repeated)
    .optionsGroup('Azure:')
    .option('--resource-group <name>', "Joiner's own resource group (default: joiner-CLUSTER)")
    .option('--joiner-location <region>', "the region of Joiner's own resources (default: the nodes')")
    .option('--cosmos-location <region>', "the region of its Cosmos DB account alone (default: Joiner's)")
    .option('--tag <NAME=value>', "a tag for Joiner's own resources; may be repeated", repeated)
    .option('--operator <object-id>', 'who else may use the joiner command; may be repeated', repeated)
    .option('--alert-email <address>', 'where alerts go; may be repeated', repeated)
    .option('--action-group <id>', 'an action group that alerts also go to; may be repeated', repeated)
    .option('--pending-alert-minutes <count>', 'how long a pod may wait before the alert (default: 15)')
    .option('--functions-subnet <id>', 'a delegated subnet, for a private API server or Talos nodes')
    .option('--fixed-egress', 'give the functions one outbound address, for authorised IP ranges')
    .option('--no-fixed-egress', 'stop using it')
    .option('--scale-to-zero', 'keep no instance ready: cheaper, but a pod may wait minutes longer for its node')
    .option('--no-scale-to-zero', 'keep plan-nodes, create-vm and sync-node ready (the default)')
    .option('--always-ready <function>', 'keep this one ready as well; may be repeated', repeated)
    .optionsGroup('Forwarder:')
    .option('--image <reference>', 'an image that you built, in place of one built in a new registry')
    .option('--architecture <name>', 'of the nodes that it runs on: amd64 (the default) or arm64')
    .option('--oidc-issuer <url>', "a self-managed cluster's public issuer, for workload identity")
    .option('--forwarder-principal <object-id>', 'sign in as this service principal, from the Secret joiner-forwarder')
    .option('--forwarder-vm-identity', 'sign in as an identity of its VMs, which any pod on them can use too')
    .optionsGroup('Options:')
    .option('--rotate-token', "replace the functions' token, on a cluster without Entra")
    .option(
      '--keep-nodes',
      'leave the active mode with nodes untended, or upgrade on a cluster that can get no new one',
    )
    .option('--dry-run', 'print each command, and run none')
    .addOption(new Option('--what-if', 'read Azure and the cluster, and show what would change').conflicts('dryRun'))
    .addOption(
      new Option('--export <folder>', 'write all that would be deployed, for a pipeline or GitOps').conflicts([
        'dryRun',
        'whatIf',
        'rotateToken',
      ]),
    );
  addDeploymentFlags(command).action(async (flags: DeployFlags) => {
    const { deploy } = await import('./deploy.ts');
    await deploy(flags, context, surroundings);
  });
}
