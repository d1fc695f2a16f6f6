import { register as local } from '../../../cli/local/command.ts';
import { register as plan } from '../../../cli/plan/command.ts';
import { register as report } from '../../../cli/report/command.ts';
import { fileOf, joiner, node, nodeClass, nodePool, price, replica, sku } from '../input/harness.ts';

const SIZES = [2, 4, 8];

/** A D-series node with 4 GiB for each vCPU, all of it allocatable. */
export function sized(name, vcpus = 8, labels = {}) {
  const made = node(name, vcpus, { 'node.kubernetes.io/instance-type': `Standard_D${vcpus}s_v5`, ...labels });
  made.status.capacity.memory = `${vcpus * 4}Gi`;
  made.status.allocatable.memory = `${vcpus * 4}Gi`;
  return made;
}

export function podOf(workload, index, on, { cpu = 1, memory = '4Gi', spec = {}, ...metadata } = {}) {
  const made = replica(workload, index, on, { cpu, memory });
  const labels = { ...made.metadata.labels, app: workload, ...metadata.labels };
  return { ...made, metadata: { ...made.metadata, ...metadata, labels }, spec: { ...made.spec, ...spec } };
}

export const commitment = (name, spec) => ({
  apiVersion: 'joiner.dev/v1alpha1',
  kind: 'Commitment',
  metadata: { name },
  spec,
});

export const autoscaler = (name, maxReplicas) => ({
  apiVersion: 'autoscaling/v2',
  kind: 'HorizontalPodAutoscaler',
  metadata: { name },
  spec: { scaleTargetRef: { kind: 'Deployment', name }, maxReplicas },
});

/** Runs a command on the objects, with sizes of 2, 4 and 8 vCPUs at five cents a vCPU. */
export function run(command, objects, flags = [], prices = SIZES.map((vcpus) => price(vcpus))) {
  const skus = fileOf(
    'skus.json',
    SIZES.map((vcpus) => sku(vcpus)),
  );
  const catalogue = ['--skus', skus, '--prices', fileOf('prices.json', { Items: prices })];
  return joiner(
    [command, '-f', '-', ...catalogue, ...flags],
    [nodePool(), nodeClass(), ...objects],
    [plan, report, local],
  );
}

export async function reportOf(objects, flags = [], prices = undefined) {
  const result = await run('report', objects, ['-o', 'json', ...flags], prices);
  if (result.code !== 0) throw new Error(result.stderr);
  return result.json();
}
