import { z } from 'zod';

/** Labels and annotations by which a scheduler plugin or a queue starts several pods together. */
const GANG_MARKERS = [
  'scheduling.x-k8s.io/pod-group',
  'pod-group.scheduling.sigs.k8s.io',
  'pod-group.scheduling.sigs.k8s.io/name',
  'scheduling.k8s.io/group-name',
  'scheduling.volcano.sh/group-name',
  'gang.scheduling.koordinator.sh/name',
  'autoscaling.x-k8s.io/consume-provisioning-request',
  'cluster-autoscaler.kubernetes.io/consume-provisioning-request',
  'cluster-autoscaler.kubernetes.io/consume-provisioning-request',
];

/** Volumes that the scheduler does not look at, and the two kinds of claim, which are checked one by one. */
const KNOWN_VOLUME_FIELDS: ReadonlySet<string> = new Set([
  'name',
  'configMap',
  'csi',
  'downwardAPI',
  'emptyDir',
  'hostPath',
  'image',
  'nfs',
  'projected',
  'secret',
  'ephemeral',
  'persistentVolumeClaim',
]);

const fieldsSchema = z.record(z.string(), z.unknown());

const podMarksSchema = z.object({
  metadata: z.object({ labels: fieldsSchema.default({}), annotations: fieldsSchema.default({}) }),
  spec: z.object({
    schedulerName: z.string().default('default-scheduler'),
    resourceClaims: z.array(z.unknown()).default([]),
    volumes: z.array(fieldsSchema).default([]),
    workloadRef: z.unknown().optional(),
    schedulingGroup: z.unknown().optional(),
  }),
});

/** Whether a scheduler must prepare the pod, or it holds something that Joiner cannot judge. */
export function needsScheduler(pod: unknown): boolean {
  const marks = podMarksSchema.safeParse(pod).data;
  if (!marks) return true;
  const { metadata, spec } = marks;
  const isInGang =
    Boolean(spec.workloadRef ?? spec.schedulingGroup) ||
    GANG_MARKERS.some((key) => key in metadata.labels || key in metadata.annotations);
  return (
    spec.schedulerName !== 'default-scheduler' ||
    isInGang ||
    spec.resourceClaims.length > 0 ||
    spec.volumes.flatMap(Object.keys).some((field) => !KNOWN_VOLUME_FIELDS.has(field))
  );
}
