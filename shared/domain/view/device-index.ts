import { isDeepStrictEqual } from 'node:util';
import {
  type Device,
  type DeviceClaimSpec,
  deviceClassSchema,
  resourceClaimTemplateSchema,
} from '../../api/core/devices.ts';
import { ForeignKinds } from '../../api/foreign-kinds.ts';
import { Label } from '../../api/labels.ts';
import { remembered } from '../../base/memo.ts';
import { type OrRefusal, refuse } from '../../base/refusal.ts';
import { addClaim, type GpuNeed, type PodClaim } from '../devices/gpu-claims.ts';
import { DRIVER_ATTRIBUTES, PREDICTED_GPUS } from '../devices/gpu-models.ts';
import { PublishedGpus } from '../devices/published-gpus.ts';
import type { ClusterView, NodeView } from '../model/cluster-view.ts';
import { CLAIMED_GPU, PLUGIN_GPU } from '../model/gpus.ts';
import type { PodShape } from '../model/pod-shape.ts';
import { addAmounts, requestsOf } from '../model/resources.ts';
import type { NodeFacts } from './object-facts.ts';
import { withId } from './shape-of.ts';

const MOST_NEEDS_KEPT = 1000;

function store<T>(map: Map<string, T>, key: string, value: T | undefined): boolean {
  if (isDeepStrictEqual(map.get(key), value)) return false;
  if (value === undefined) map.delete(key);
  else map.set(key, value);
  return true;
}

/** What the view keeps of dynamic resource allocation. */
export class DeviceIndex {
  readonly #templates = new Map<string, DeviceClaimSpec>();
  readonly #classes = new Map<string, string[]>();
  readonly #published = new PublishedGpus();
  /** By size. It outlives the node, or a size that was mispredicted would be bought again. */
  readonly #seen = new Map<string, Device>();
  readonly #needs = new Map<string, OrRefusal<GpuNeed>>();
  readonly #nodeViews = new WeakMap<NodeView, NodeView>();
  readonly #nodes: ReadonlyMap<string, NodeFacts>;
  readonly #onChange: () => void;
  #gpus = PREDICTED_GPUS;

  /** `onChange` is called when pods' claims may come to something else. */
  constructor(nodes: ReadonlyMap<string, NodeFacts>, onChange: () => void) {
    this.#nodes = nodes;
    this.#onChange = onChange;
  }

  /** True when something changed. Other kinds are ignored, and an undefined object is a removal. */
  update(kind: string, key: string, object: unknown): boolean {
    if (kind === ForeignKinds.resourceSlice.kind) {
      const node = this.#published.update(key, object);
      if (node !== undefined) this.learnFrom(node);
      return node !== undefined;
    }
    let hasChanged = false;
    if (kind === ForeignKinds.resourceClaimTemplate.kind) {
      hasChanged = store(this.#templates, key, resourceClaimTemplateSchema.optional().parse(object)?.spec.spec);
    } else if (kind === ForeignKinds.deviceClass.kind) {
      const deviceClass = deviceClassSchema.optional().parse(object);
      const expressions = deviceClass && (deviceClass.spec?.selectors ?? []).map(({ cel }) => cel.expression);
      hasChanged = store(this.#classes, key, expressions);
    }
    if (hasChanged) this.#forgetNeeds();
    return hasChanged;
  }

  /** Takes a node's GPUs for those of every size of their model, and its driver for that of all, until they are seen. */
  learnFrom(node: string): void {
    const gpu = this.#published.on(node)?.gpu;
    const size = gpu && this.#nodes.get(node)?.labels[Label.instanceType];
    if (!size || !store(this.#seen, size, gpu)) return;
    const driver = Object.entries(gpu.attributes ?? {}).filter(([name]) => DRIVER_ATTRIBUTES.includes(name));
    const models = new Map<Device, Device>();
    for (const [each, seen] of this.#seen) models.set(PREDICTED_GPUS.get(each) ?? seen, seen);
    const predicted = [...PREDICTED_GPUS].map(([each, model]): [string, Device] => [
      each,
      remembered(models, model, () => ({
        ...model,
        attributes: { ...model.attributes, ...Object.fromEntries(driver) },
      })),
    ]);
    this.#gpus = new Map([...predicted, ...this.#seen]);
    this.#forgetNeeds();
  }

  withClaims(shape: PodShape, claims: readonly PodClaim[] | undefined): PodShape {
    if (!claims?.length || shape.role !== 'workload') return shape;
    if (this.#needs.size > MOST_NEEDS_KEPT) this.#needs.clear();
    const { namespace, requests, blocked } = shape;
    const { value: need, refusal } = remembered(this.#needs, JSON.stringify([namespace, claims]), () =>
      this.#needOf(namespace, claims),
    );
    const names = claims.map(({ name }) => name).join(', ');
    if (refusal) return withId({ ...shape, gpus: { claims: names, sizes: [] }, blocked: blocked ?? refusal.message });
    if (need.count === 0) return shape;
    const gpus = { claims: names, sizes: need.sizes };
    return withId({ ...shape, gpus, requests: { ...requests, [CLAIMED_GPU]: need.count } });
  }

  /** The node with its published GPUs. Beside a pod whose claim cannot be counted, none is taken to be free. */
  withGpus(node: NodeView, shapes: ClusterView['shapes']): NodeView {
    const published = this.#published.on(node.name)?.count;
    if (!published) return node;
    const pods = addAmounts(node.pods, node.terminatingPods ?? {});
    const isInDoubt = Object.keys(pods).some((id) => shapes[id]?.gpus?.sizes.length === 0);
    const count = isInDoubt ? (requestsOf(pods, shapes)[CLAIMED_GPU] ?? 0) : published;
    const known = this.#nodeViews.get(node);
    if (known?.allocatable[CLAIMED_GPU] === count) return known;
    // A pool's limit on GPUs holds however they are handed out.
    const capacity = { [PLUGIN_GPU]: published, ...node.capacity };
    const view = { ...node, capacity, allocatable: { ...node.allocatable, [CLAIMED_GPU]: count } };
    this.#nodeViews.set(node, view);
    return view;
  }

  #needOf(namespace: string, claims: readonly PodClaim[]): OrRefusal<GpuNeed> {
    const sources = { templates: this.#templates, classes: this.#classes, gpus: this.#gpus };
    let need: GpuNeed = { count: 0, sizes: [...this.#gpus.keys()].sort(), work: 0 };
    for (const claim of claims) {
      const { value, refusal } = addClaim(need, claim, namespace, sources);
      if (refusal) return refuse(refusal.code, `its resource claim ${claim.name} ${refusal.message}`);
      need = value;
    }
    return { value: need };
  }

  #forgetNeeds(): void {
    this.#needs.clear();
    this.#onChange();
  }
}
