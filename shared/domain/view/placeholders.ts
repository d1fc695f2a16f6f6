// A placeholder is a pod that exists only in plans. It keeps the room of a buffer, or of a request.
import { ACTIVE_CAPACITY, type CapacityBuffer } from '../../api/capacity-buffer.ts';
import { namespaceOf } from '../../api/core/fields.ts';
import { toResources } from '../../api/quantity.ts';
import { beyondFairShare } from '../../base/fair-share.ts';
import { remembered } from '../../base/memo.ts';
import { bytesOf, KIB, shorten } from '../../base/size.ts';
import type { BufferView } from '../model/batch.ts';
import type { PodShape } from '../model/pod-shape.ts';
import { type Resources, totalCount } from '../model/resources.ts';
import { ORDINARY_POD_BYTES, podLimitBeside } from './odd-objects.ts';
import type { Surroundings } from './pod-index.ts';
import { deviceTolerations, effectiveRequests } from './requests.ts';
import { withoutAbsent } from './selectors.ts';
import { withId } from './shape-of.ts';
import type { ShapeTally } from './tallies.ts';
import { type Workload, workloadShape } from './templates.ts';

const LOWEST_PRIORITY = -(2 ** 31);
const MOST_PODS = 100_000;
/** Every plan places all the buffers' pods. */
const MOST_PODS_OF_ALL_BUFFERS = 200_000;
/** No object has a longer name, but a reference to one may. */
export const LONGEST_NAME = 253;
const SCALABLE_KINDS = ['Deployment', 'StatefulSet'];

/** A PodTemplate, a Deployment or a StatefulSet. */
export interface TemplateSource {
  template: Workload['template'];
  generation?: number;
  replicas?: number;
}

const templateBytes = new WeakMap<TemplateSource, number>();

export function tooManyPods(count: number): string | undefined {
  return count > MOST_PODS ? `it asks for room for ${count} pods, and the most is ${MOST_PODS}` : undefined;
}

export function withinPodAllowance(buffers: readonly BufferView[]): BufferView[] {
  const excess = beyondFairShare(buffers, MOST_PODS_OF_ALL_BUFFERS, ({ pods }) => totalCount(pods));
  const message = `all buffers together may ask for room for ${MOST_PODS_OF_ALL_BUFFERS} pods, and it is among the largest`;
  return buffers.map((buffer) =>
    excess.has(buffer) ? { ...buffer, pods: {}, problem: { code: 'ResolutionFailed', message } } : buffer,
  );
}

export class Placeholders {
  readonly made = new Map<string, PodShape>();
  readonly #templates: ReadonlyMap<string, TemplateSource>;
  readonly #tallies: readonly ShapeTally[];
  readonly #around: Surroundings;
  readonly #isAks: boolean;
  #largeBytes = 0;

  constructor(
    templates: ReadonlyMap<string, TemplateSource>,
    tallies: readonly ShapeTally[],
    around: Surroundings,
    isAks: boolean,
  ) {
    this.#templates = templates;
    this.#tallies = tallies;
    this.#around = around;
    this.#isAks = isAks;
  }

  find(kind: string, namespace: string, name: string): TemplateSource | undefined {
    return this.#templates.get(`${kind} ${namespace}/${name}`);
  }

  /**
   * Each object that names a template gets its own copy in the view, so large ones share an allowance, as large pods do.
   * Takes one object's part of it, or says why it cannot.
   */
  takeAllowance(sources: readonly TemplateSource[]): string | undefined {
    const bytes = sources.reduce((sum, each) => sum + remembered(templateBytes, each, () => bytesOf(each.template)), 0);
    const limit = podLimitBeside(this.#largeBytes);
    if (bytes > limit)
      return `its pod templates have ${Math.ceil(bytes / KIB)} KiB that Joiner reads, and may have ${Math.floor(limit / KIB)}`;
    if (bytes > ORDINARY_POD_BYTES) this.#largeBytes += bytes;
    return undefined;
  }

  /** A live pod's requests show what admission adds to the template, such as a sidecar. */
  newestRequestsOf(workload: string): Resources | undefined {
    const own = this.#tallies.filter(({ shape }) => shape.workload === workload && shape.role === 'workload');
    const [newest] = own.sort((a, b) => b.newestAt - a.newestAt);
    return (newest?.successor ?? newest?.shape)?.requests;
  }

  make(
    owner: { namespace: string; name: string },
    { metadata, spec }: Workload['template'],
    fields: Partial<PodShape>,
  ): PodShape {
    // Admission changes the pods that will come, and never their template.
    const added = this.#isAks ? deviceTolerations(Object.keys(effectiveRequests(spec))) : [];
    const tolerations = [...(spec.tolerations ?? []), ...added];
    const template = { metadata, spec: { ...spec, tolerations, schedulingGates: undefined, schedulerName: undefined } };
    const shape = withId({
      ...workloadShape({ ...owner, template, replicas: 0 }, this.#around),
      ...fields,
      placeholder: true,
    });
    this.made.set(shape.id, shape);
    return shape;
  }
}

function countOf(
  { replicas, percentage, limits }: CapacityBuffer['spec'],
  source: TemplateSource,
  each: Resources,
): number | undefined {
  const share = percentage === undefined ? undefined : Math.ceil((percentage * (source.replicas ?? 0)) / 100);
  const asked = [replicas, share].filter((count) => count !== undefined);
  const fitting = Object.entries(toResources(limits)).flatMap(([name, limit]) => {
    const amount = each[name];
    return amount ? Math.floor(limit / amount) : [];
  });
  if (asked.length + fitting.length === 0) return undefined;
  return Math.min(asked.length > 0 ? Math.max(...asked) : Infinity, ...fitting);
}

/** Undefined for one that is going, or whose strategy is another controller's. */
export function bufferView({ metadata, spec }: CapacityBuffer, placeholders: Placeholders): BufferView | undefined {
  if (metadata.deletionTimestamp || (spec.provisioningStrategy ?? ACTIVE_CAPACITY) !== ACTIVE_CAPACITY)
    return undefined;
  const owner = { namespace: namespaceOf(metadata), name: metadata.name };
  const view = withoutAbsent({ ...owner, uid: metadata.uid, generation: metadata.generation, pods: {} });
  const failing = (code: string, message: string): BufferView => ({ ...view, problem: { code, message } });
  const { scalableRef } = spec;
  const { kind, name } = scalableRef ?? { kind: 'PodTemplate', name: spec.podTemplateRef?.name ?? '' };
  if (scalableRef && !(SCALABLE_KINDS.includes(kind) && (scalableRef.apiGroup || 'apps') === 'apps'))
    return failing(
      'ResolutionFailed',
      'scalableRef must name a Deployment or a StatefulSet. For anything else, use podTemplateRef',
    );
  const source = placeholders.find(kind, owner.namespace, name);
  if (!source)
    return failing(
      scalableRef ? 'ScalableRefNotFound' : 'PodTemplateNotFound',
      `there is no ${kind} ${owner.namespace}/${shorten(name, LONGEST_NAME)}`,
    );
  const tooLarge = placeholders.takeAllowance([source]);
  if (tooLarge) return failing('ResolutionFailed', tooLarge);

  // Claims belong to the pods that exist.
  const volumes = source.template.spec.volumes?.filter(({ persistentVolumeClaim }) => !persistentVolumeClaim);
  const requests = scalableRef && placeholders.newestRequestsOf(`${owner.namespace}/${name}`);
  const template = { ...source.template, spec: { ...source.template.spec, volumes } };
  const shape = placeholders.make(owner, template, {
    workload: `CapacityBuffer ${owner.namespace}/${owner.name}`,
    priority: LOWEST_PRIORITY,
    gang: undefined,
    ...(requests && { requests }),
  });
  const count = countOf(spec, source, shape.requests);
  if (count === undefined)
    return failing('ResolutionFailed', 'it needs replicas, a percentage, or limits on something that the pod requests');
  const tooMany = tooManyPods(count);
  if (tooMany) return failing('ResolutionFailed', tooMany);
  return {
    ...view,
    pods: count > 0 ? { [shape.id]: count } : {},
    ...(!scalableRef && { template: withoutAbsent({ name, generation: source.generation }) }),
  };
}
