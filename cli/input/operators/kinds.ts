// Where other products keep their pod templates and counts.
import type { Part } from './part.ts';
import { type Context, listSchema, NO_IMAGE, type PodSet, pick, templateAt, withContainer } from './pod-set.ts';
import { sparkPods } from './spark.ts';

interface PodMaker {
  /** Its pods run to completion. */
  finishes?: true;
  pods(spec: Part, context: Context): PodSet[];
}

function rayCluster(spec: Part, { name }: Context): PodSet[] {
  const labels = (type: string, group: string): Record<string, string> => ({
    'ray.io/cluster': name,
    'ray.io/node-type': type,
    'ray.io/group': group,
  });
  const workers = spec.items('workerGroupSpecs').map((group): PodSet => {
    const role = group.text('groupName') ?? `workers-${group.key}`;
    const wanted = Math.max(group.count('replicas') ?? 0, group.count('minReplicas') ?? 0);
    const replicas = group.flag('suspend') ? 0 : Math.min(wanted, group.count('maxReplicas') ?? wanted);
    const count = replicas * (group.count('numOfHosts') ?? 1);
    return { role, count, labels: labels('worker', role), ...templateAt(group.at('template')) };
  });
  const head = templateAt(spec.at('headGroupSpec.template'));
  return [{ role: 'head', count: 1, labels: labels('head', 'headgroup'), ...head }, ...workers];
}

function rayJob(spec: Part, context: Context): PodSet[] {
  const usesAnother = Object.keys(spec.map('clusterSelector') ?? {}).length > 0;
  const submitter = spec.at('submitterPodTemplate');
  return [
    ...(usesAnother ? [] : rayCluster(spec.at('rayClusterSpec'), context)),
    ...(submitter.exists ? [{ role: 'submitter', count: 1, ...templateAt(submitter) }] : []),
  ];
}

function podsOfJob(spec: Part): number {
  const parallelism = spec.count('parallelism') ?? 1;
  return Math.min(parallelism, spec.count('completions') ?? parallelism);
}

function jobSet(spec: Part, { name }: Context): PodSet[] {
  return spec.items('replicatedJobs').map((job) => {
    const role = job.text('name') ?? job.key;
    return {
      role,
      count: (job.count('replicas') ?? 1) * podsOfJob(job.at('template.spec')),
      labels: { 'jobset.sigs.k8s.io/jobset-name': name, 'jobset.sigs.k8s.io/replicatedjob-name': role },
      ...templateAt(job.at('template.spec.template')),
    };
  });
}

function kubeflowJob(field: string): PodMaker {
  const pods = (spec: Part, { name }: Context): PodSet[] =>
    spec.fields(field).map((replica) => ({
      role: replica.key,
      count: replica.count('replicas') ?? 1,
      labels: {
        'training.kubeflow.org/job-name': name,
        'training.kubeflow.org/replica-type': replica.key.toLowerCase(),
      },
      ...templateAt(replica.at('template')),
    }));
  return { finishes: true, pods };
}

function trainJob(spec: Part, context: Context): PodSet[] {
  const [kind, name] = [spec.text('runtimeRef.kind') ?? 'ClusterTrainingRuntime', spec.text('runtimeRef.name') ?? ''];
  const runtime = context.find(kind, name)?.at('spec');
  if (!runtime) context.note(`is planned from its own trainer alone, since the input lacks ${kind} ${name}`);
  const bare: PodSet = { role: 'node', count: 1, template: { spec: { containers: [] } } };
  const resources = spec.map('trainer.resourcesPerNode');
  const count = spec.count('trainer.numNodes') ?? runtime?.count('mlPolicy.numNodes') ?? 1;
  return (runtime ? jobSet(runtime.at('template.spec'), context) : [bare]).map((pods) => {
    if (pods.role !== 'node' || !pods.template) return pods;
    const template = withContainer(pods.template, 'node', (node) => ({ ...node, ...(resources && { resources }) }));
    return { ...pods, count, template };
  });
}

function leaderWorkerSet(spec: Part, { name }: Context): PodSet[] {
  const groups = spec.count('replicas') ?? 1;
  const size = spec.count('leaderWorkerTemplate.size') || 1;
  const labels = { 'leaderworkerset.sigs.k8s.io/name': name };
  const worker = templateAt(spec.at('leaderWorkerTemplate.workerTemplate'));
  const leader = spec.at('leaderWorkerTemplate.leaderTemplate');
  return [
    { role: 'leader', count: groups, labels, ...(leader.exists ? templateAt(leader) : worker) },
    { role: 'worker', count: groups * (size - 1), labels, ...worker },
  ];
}

function rollout(spec: Part, context: Context): PodSet[] {
  const count = spec.count('replicas') ?? 1;
  const name = spec.text('workloadRef.name');
  if (name === undefined) return [{ count, ...templateAt(spec.at('template')) }];
  const kind = spec.text('workloadRef.kind') ?? 'Deployment';
  const workload = context.find(kind, name);
  if (!workload) context.note(`is left out, since the input lacks ${kind} ${name}, which holds its pod template`);
  return workload ? [{ count, ...templateAt(workload.at('spec.template')) }] : [];
}

function scaledJob(spec: Part, context: Context): PodSet[] {
  const jobs = spec.count('minReplicaCount') ?? 0;
  if (jobs === 0) context.note('counts for no pods, since its minReplicaCount is 0');
  return [{ count: jobs * podsOfJob(spec.at('jobTargetRef')), ...templateAt(spec.at('jobTargetRef.template')) }];
}

const PLACEMENT = ['nodeSelector', 'affinity', 'tolerations', 'topologySpreadConstraints', 'priorityClassName'];

function monitoringServer(server: string): PodMaker {
  const pods = (spec: Part, { name }: Context): PodSet[] => {
    const containers = new Map<unknown, Record<string, unknown>>([
      [server, { name: server, image: NO_IMAGE, ...pick(spec, ['resources']) }],
    ]);
    // A container of a generated one's name is a patch to it.
    for (const patch of spec.at('containers').read(listSchema) ?? []) {
      containers.set(patch.name, { image: NO_IMAGE, ...containers.get(patch.name), ...patch });
    }
    return [
      {
        role: server,
        count: (spec.count('replicas') ?? 1) * (spec.count('shards') ?? 1),
        labels: { [server]: name, 'app.kubernetes.io/name': server, 'app.kubernetes.io/instance': name },
        claimTemplate: spec.map('storage.volumeClaimTemplate'),
        template: {
          metadata: spec.map('podMetadata'),
          spec: { ...pick(spec, PLACEMENT), containers: [...containers.values()] },
        },
      },
    ];
  };
  return { pods };
}

/** By `Kind.group`, in any version. */
export const POD_MAKERS: Readonly<Record<string, PodMaker>> = {
  'RayCluster.ray.io': { pods: rayCluster },
  'RayService.ray.io': { pods: (spec, context) => rayCluster(spec.at('rayClusterConfig'), context) },
  'RayJob.ray.io': { finishes: true, pods: rayJob },
  'SparkApplication.sparkoperator.k8s.io': { finishes: true, pods: sparkPods },
  'JobSet.jobset.x-k8s.io': { finishes: true, pods: jobSet },
  'PyTorchJob.kubeflow.org': kubeflowJob('pytorchReplicaSpecs'),
  'TFJob.kubeflow.org': kubeflowJob('tfReplicaSpecs'),
  'MPIJob.kubeflow.org': kubeflowJob('mpiReplicaSpecs'),
  'TrainJob.trainer.kubeflow.org': { finishes: true, pods: trainJob },
  'LeaderWorkerSet.leaderworkerset.x-k8s.io': { pods: leaderWorkerSet },
  'Rollout.argoproj.io': { pods: rollout },
  'ScaledJob.keda.sh': { finishes: true, pods: scaledJob },
  'Prometheus.monitoring.coreos.com': monitoringServer('prometheus'),
  'Alertmanager.monitoring.coreos.com': monitoringServer('alertmanager'),
};

export const SCALED_OBJECT = 'ScaledObject.keda.sh';
export const WORKSPACE = 'Workspace.kaito.sh';
/** Read only through the TrainJobs that name them. */
const RUNTIMES = ['TrainingRuntime.trainer.kubeflow.org', 'ClusterTrainingRuntime.trainer.kubeflow.org'];

export function isOperatorKind(type: string): boolean {
  return Object.hasOwn(POD_MAKERS, type) || [SCALED_OBJECT, WORKSPACE, ...RUNTIMES].includes(type);
}
