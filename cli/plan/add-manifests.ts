import { qualifiedName } from '../../shared/api/core/fields.ts';
import { ForeignKinds } from '../../shared/api/foreign-kinds.ts';
import { ATOMIC_SCALE_UP } from '../../shared/api/gangs.ts';
import { Kinds } from '../../shared/api/kinds.ts';
import type { ViewBuilder } from '../../shared/domain/view/view-builder.ts';
import type { KubeObject } from '../../shared/ports/kubernetes.ts';
import { kindOf } from '../input/known-kinds.ts';
import { titleOf } from '../input/object-set.ts';
import type { Manifests } from '../input/read-manifests.ts';
import type { Workload } from '../input/workloads.ts';

interface Names {
  pods: Set<string>;
  claims: Set<string>;
}

/** The pods of a StatefulSet whose claims exist already. Each must follow its own disks, so no template fits them. */
function podsWithClaims(workload: Workload, names: Names): KubeObject[] {
  const { namespace, count, template, claimTemplates } = workload;
  if (!claimTemplates || names.claims.size === 0) return [];
  const pods: KubeObject[] = [];
  for (let ordinal = claimTemplates.firstOrdinal, left = count; left > 0; ordinal++) {
    const name = `${workload.name}-${ordinal}`;
    if (names.pods.has(`${namespace}/${name}`)) continue;
    left--;
    const own = claimTemplates.templates.map(({ metadata }) => ({
      name: metadata?.name,
      persistentVolumeClaim: { claimName: `${metadata?.name}-${name}` },
    }));
    if (!own.every((volume) => names.claims.has(`${namespace}/${volume.persistentVolumeClaim.claimName}`))) continue;
    const others = (template.spec.volumes ?? []).filter((volume) => !own.some((claim) => claim.name === volume.name));
    const ownerReferences = [{ apiVersion: 'apps/v1', kind: workload.kind, name: workload.name, controller: true }];
    pods.push({
      metadata: { ...template.metadata, name, namespace, ownerReferences },
      spec: { ...template.spec, volumes: [...others, ...own] },
    });
  }
  return pods;
}

/** Kueue's admission check asks for all of a Job's pods at once, as it does in `joiner local`. */
function addRequestFor(builder: ViewBuilder, { namespace, name, template, count }: Workload, now: number): void {
  const metadata = { namespace, name: `job-${name}` };
  const podSets = [{ podTemplateRef: { name: metadata.name }, count }];
  const podTemplate: KubeObject = { metadata, template };
  const request: KubeObject = { metadata, spec: { provisioningClassName: ATOMIC_SCALE_UP, podSets } };
  builder.set(ForeignKinds.podTemplate, podTemplate, now);
  builder.set(ForeignKinds.provisioningRequest, request, now);
}

/** Workloads go in as templates with counts, so that 100,000 replicas cost no more than one. */
export function addManifests(builder: ViewBuilder, { objects, services, workloads }: Manifests, now: number): void {
  const names: Names = { pods: new Set(), claims: new Set() };
  const hasClaims = workloads.some(({ claimTemplates }) => claimTemplates);
  for (const object of [...objects, ...services]) {
    if (hasClaims && object.kind === Kinds.pod.kind) names.pods.add(qualifiedName(object.metadata));
    if (object.kind === Kinds.persistentVolumeClaim.kind) names.claims.add(qualifiedName(object.metadata));
    builder.set(kindOf(object), object, now, { pending: true });
  }
  const isScalable = ({ kind }: KubeObject): boolean =>
    kind === Kinds.deployment.kind || kind === Kinds.statefulSet.kind;
  const scalables = new Map(
    objects.filter(isScalable).map((object) => [titleOf(object.kind ?? '', object.metadata), object]),
  );
  for (const workload of workloads) {
    const { kind, namespace, name, template, count, claimTemplates } = workload;
    if (workload.isQueued && count > 1) {
      addRequestFor(builder, workload, now);
      continue;
    }
    const scalable = scalables.get(titleOf(kind, workload));
    // A buffer's percentage is of all its replicas, and the object now counts only those that are still to be made.
    const spec = scalable?.spec as { replicas?: number } | undefined;
    const replicas = count + workload.runningPods.length;
    if (scalable && spec?.replicas !== replicas)
      builder.set(kindOf(scalable), { ...scalable, spec: { ...spec, replicas } } as KubeObject, now, { pending: true });
    const pods = podsWithClaims(workload, names);
    for (const pod of pods) builder.set(Kinds.pod, pod, now, { pending: true });
    builder.addTemplate({
      kind,
      namespace,
      name,
      template,
      parsedTemplate: workload.parsedTemplate,
      replicas: count - pods.length,
      volumeClaimTemplates: claimTemplates?.templates,
    });
  }
}
