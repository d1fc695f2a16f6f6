// The scheduler gives its default constraints to a pod that has none, with a selector that it makes from the pod's
// ReplicaSet, StatefulSet or ReplicationController and from the Services that select it.
import { z } from 'zod';
import type { TopologySpread } from '../../api/core/affinity.ts';
import { identitySchema, labelsSchema, namespaceOf, optional } from '../../api/core/fields.ts';
import { Label } from '../../api/labels.ts';
import { remembered } from '../../base/memo.ts';
import type { ClusterView, ServiceView } from '../model/cluster-view.ts';
import type { Labels, PodShape } from '../model/pod-shape.ts';
import { labelOf } from '../model/rules.ts';
import { toSpread } from './selectors.ts';

/** A StatefulSet spreads over all its revisions. */
const REVISION_LABEL = 'controller-revision-hash';

export const serviceSchema = z.object({
  metadata: identitySchema,
  spec: optional(z.object({ selector: optional(labelsSchema) })),
});

export function readService(object: unknown): ServiceView | undefined {
  const { metadata, spec } = serviceSchema.parse(object);
  const selector = spec?.selector ?? {};
  return Object.keys(selector).length > 0
    ? { namespace: namespaceOf(metadata), name: metadata.name, selector }
    : undefined;
}

function isReplica({ role, uncontrolled, finishes, customOwner }: PodShape): boolean {
  return role === 'workload' && !uncontrolled && !finishes && !customOwner;
}

function selects({ namespace, selector }: ServiceView, shape: PodShape): boolean {
  return (
    namespace === shape.namespace &&
    Object.entries(selector).every(([key, value]) => labelOf(shape.labels, key) === value)
  );
}

/** Only Services that select pods of no such owner can change a plan, so a view holds no others. */
export class ServiceIndex {
  #services: ServiceView[] | undefined;
  #byShape = new WeakMap<PodShape, ServiceView[]>();

  noteChange(): void {
    this.#services = undefined;
    this.#byShape = new WeakMap();
  }

  selecting(shapes: ClusterView['shapes'], list: () => ServiceView[]): ServiceView[] {
    this.#services ??= list();
    const services = this.#services;
    if (services.length === 0) return [];
    const others = Object.values(shapes).filter((shape) => shape.role === 'workload' && !isReplica(shape));
    const used = new Set(
      others.flatMap((shape) =>
        remembered(this.#byShape, shape, () => services.filter((service) => selects(service, shape))),
      ),
    );
    return services.filter((service) => used.has(service));
  }
}

/** Owners' selectors are not in the view. The labels that all of a workload's pods share select the same pods. */
function commonLabels(shapes: readonly PodShape[]): Map<string, Labels> {
  const common = new Map<string, Labels>();
  for (const { workload, labels } of shapes.filter(isReplica)) {
    const shared = Object.entries(common.get(workload) ?? labels).filter(
      ([key, value]) => key !== REVISION_LABEL && labelOf(labels, key) === value,
    );
    common.set(workload, Object.fromEntries(shared));
  }
  return common;
}

/** Shapes keep their ids, so that a change to the option upsets no claim. */
export function withDefaultSpread(view: ClusterView, constraints: readonly TopologySpread[]): ClusterView {
  if (constraints.length === 0) return view;
  const common = commonLabels(Object.values(view.shapes));
  const labelsOf = (shape: PodShape): Labels => {
    if (!isReplica(shape)) {
      const services = (view.services ?? []).filter((service) => selects(service, shape));
      return Object.fromEntries(services.flatMap(({ selector }) => Object.entries(selector)));
    }
    const revision = labelOf(shape.labels, Label.podTemplateHash);
    return { ...common.get(shape.workload), ...(revision && { [Label.podTemplateHash]: revision }) };
  };
  const spreading = (shape: PodShape): PodShape => {
    const matchLabels = shape.spread || shape.role !== 'workload' ? {} : labelsOf(shape);
    if (Object.keys(matchLabels).length === 0) return shape;
    const spread = constraints.map((constraint) =>
      toSpread({ ...constraint, labelSelector: { matchLabels } }, shape.labels),
    );
    return { ...shape, spread, hasDefaultSpread: true };
  };
  return {
    ...view,
    shapes: Object.fromEntries(Object.entries(view.shapes).map(([id, shape]) => [id, spreading(shape)])),
  };
}
