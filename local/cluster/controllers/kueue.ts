// Kueue as it is with ample quota and one admission check: each queued Job waits for a ProvisioningRequest.
import type { Condition } from '../../../shared/api/core/meta.ts';
import { ForeignKinds } from '../../../shared/api/foreign-kinds.ts';
import { ATOMIC_SCALE_UP, QUEUE_LABEL } from '../../../shared/api/gangs.ts';
import { apiVersionOf, type ResourceKind } from '../../../shared/api/kinds.ts';
import { ClusterKinds, controllerOf, type Stored, type Workload } from '../objects.ts';
import type { Context } from './context.ts';

type Request = Stored<unknown, { conditions?: Condition[] }>;

function reconcile({ store }: Context, job: Workload): void {
  const { name, namespace, uid } = job.metadata;
  const { parallelism = 1, completions = parallelism, template } = job.spec;
  const ref = { name: `job-${name}`, namespace };
  const request = store.get<Request>(ForeignKinds.provisioningRequest, ref);
  if (!request) {
    const metadata = {
      ...ref,
      ownerReferences: [{ apiVersion: 'batch/v1', kind: 'Job', name, uid, controller: true }],
    };
    const create = (kind: ResourceKind, fields: object): unknown =>
      store.get(kind, ref) ??
      store.insert(kind, { apiVersion: apiVersionOf(kind), kind: kind.kind, metadata, spec: undefined, ...fields });
    create(ForeignKinds.podTemplate, { template });
    const podSets = [{ podTemplateRef: { name: ref.name }, count: Math.max(1, Math.min(parallelism, completions)) }];
    create(ForeignKinds.provisioningRequest, { spec: { provisioningClassName: ATOMIC_SCALE_UP, podSets } });
  } else if (request.status?.conditions?.some(({ type, status }) => type === 'Provisioned' && status === 'True')) {
    const annotations = {
      'autoscaling.x-k8s.io/consume-provisioning-request': ref.name,
      'autoscaling.x-k8s.io/provisioning-class-name': ATOMIC_SCALE_UP,
    };
    store.merge(ClusterKinds.job, job, { spec: { suspend: false, template: { metadata: { annotations } } } });
  }
}

function isQueued({ metadata, spec }: Workload): boolean {
  return Boolean(spec.suspend) && metadata.labels?.[QUEUE_LABEL] !== undefined;
}

export function controlQueuedJobs(context: Context): void {
  const { store, queue } = context;
  const look = (name = '', namespace: string | undefined): void =>
    queue.add(`kueue ${namespace}/${name}`, () => {
      const job = store.get<Workload>(ClusterKinds.job, { name, namespace });
      if (job && isQueued(job)) reconcile(context, job);
    });
  store.listen<Workload>(ClusterKinds.job, (before, job) => {
    if (job && isQueued(job)) look(job.metadata.name, job.metadata.namespace);
    if (job || before?.metadata.labels?.[QUEUE_LABEL] === undefined) return;
    for (const kind of [ForeignKinds.provisioningRequest, ForeignKinds.podTemplate]) {
      for (const owned of store.ownedBy(kind, before)) store.delete(kind, owned);
    }
  });
  store.listen<Request>(ForeignKinds.provisioningRequest, (_, request) => {
    if (request) look(controllerOf(request)?.name, request.metadata.namespace);
  });
}
