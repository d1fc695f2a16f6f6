import { namespaceOf } from '../../api/core/fields.ts';
import { type PodSpec, podSchema, podStateSchema } from '../../api/core/pod.ts';
import { Label } from '../../api/labels.ts';
import { compiled, compiledWhenBusy } from '../../base/compiled.ts';
import { sizeError } from '../../base/size.ts';
import { SECOND } from '../../base/time.ts';
import type { Labels, PodShape, Selector } from '../model/pod-shape.ts';
import { podShapeSchema } from '../model/pod-shape.ts';
import { fitsWithin, maxAmounts, type Resources } from '../model/resources.ts';
import { pinnedNodeOf } from './daemon-pin.ts';
import type { VolumeSeeker } from './free-volumes.ts';
import { ORDINARY_POD_BYTES, placeholderShape, podLimitBeside, problemOf } from './odd-objects.ts';
import { SelectedLabels } from './per-pod-labels.ts';
import { isReleased, isUnready, protectedUntil, type Standing, standingOf } from './pod-state.ts';
import { shapeFieldsOf, withId } from './shape-of.ts';
import { splitPod } from './shared-part.ts';
import { NodeTally, ShapeTally } from './tallies.ts';
import { namedClaims, resolveVolumes, type Storage, type VolumeUse, volumeUses, wantedVolumes } from './volumes.ts';

/** `urgent` bears on what should be bought. `routine` can wait for the next cut. */
export type Change = 'none' | 'routine' | 'urgent';

/** How long a bound pod stays pending while its Node, which comes by another watch, has not been seen. */
const NODE_LAG_LIMIT = 30 * SECOND;

/** What replicas share, held once. */
interface Template {
  text: string;
  shape: PodShape;
  claims?: PodSpec['resourceClaims'];
  pods: number;
  /** Why its shape is only a placeholder. */
  problem?: string;
}

/** What few pods have. */
interface Particulars {
  volumes: VolumeUse[];
  labels: Labels | undefined;
  protectedUntil: number | undefined;
  proposed: boolean;
  /** What it asked for when first seen, if it has since been made smaller in place. */
  firstRequests: Resources | undefined;
}

interface PodRecord {
  template: Template;
  tally: ShapeTally;
  standing: Standing;
  unready: boolean;
  node: NodeTally | undefined;
  /** The node of a daemon pod that the scheduler has refused. */
  refusedBy: NodeTally | undefined;
  createdAt: number;
  particulars: Particulars | undefined;
}

export interface Surroundings {
  storage: Storage;
  devices: { withClaims(shape: PodShape, claims: PodSpec['resourceClaims']): PodShape };
  hasNode(name: string): boolean;
  priorityOf(spec: PodSpec): number;
}

/** Keeps counts by shape and by node true as pods come and go. */
export class PodIndex {
  readonly #around: Surroundings;
  readonly #pods = new Map<string, PodRecord>();
  readonly #templates = new Map<string, Template>();
  readonly #shapes = new Map<string, ShapeTally>();
  readonly #nodes = new Map<string, NodeTally>();
  readonly #podsByClaim = new Map<string, Set<string>>();
  /** By claim: the pods that mount it and are not on their way out. */
  readonly #mounts = new Map<string, number>();
  readonly #awaitingNode = new Map<string, { bound: PodRecord; since: number }>();
  readonly #selected = new SelectedLabels();
  #reshapeAll = false;
  #reshapeClaims = false;

  constructor(around: Surroundings) {
    this.#around = around;
  }

  /** Throws ZodError, having changed nothing, for an unbound pod that fails its schema. */
  set(key: string, object: unknown, now: number, proposed: boolean): Change {
    const pod = compiledWhenBusy(podStateSchema).parse(object);
    const found = standingOf(pod);
    if (!found) return this.remove(key, now);
    const { metadata, spec } = pod;
    const { sharedPart, ownLabels: labels } = splitPod(object);
    const template = this.#templateOf(sharedPart, Boolean(spec.nodeName));
    const marks = { annotations: metadata.annotations, labels: template.shape.labels };
    const standing = found === 'running' && isReleased({ metadata: marks }) ? 'terminating' : found;
    const volumes = volumeUses(spec.volumes, namespaceOf(metadata), metadata.name);
    const until = standing === 'running' ? protectedUntil(pod) : undefined;
    const old = this.#pods.get(key);
    const createdAt = metadata.creationTimestamp ? Date.parse(metadata.creationTimestamp) : (old?.createdAt ?? now);
    const firstRequests = old?.node && old.createdAt === createdAt ? largerBefore(old, template.shape) : undefined;
    const isPlain = volumes.length === 0 && !labels && until === undefined && !firstRequests;
    const particulars = isPlain ? undefined : { volumes, labels, protectedUntil: until, proposed, firstRequests };
    // A gang's members are nominated while they wait for the others.
    const isInLine = proposed || (standing === 'aside' && template.shape.gang !== undefined);
    const unbound = template.shape.role !== 'workload' ? 'aside' : isInLine ? 'refused' : standing;
    const pin = standing === 'refused' && template.shape.role === 'daemon' ? pinnedNodeOf(object) : undefined;
    const record: PodRecord = {
      template,
      tally: this.#tallyOf(template, particulars),
      standing: spec.nodeName ? standing : unbound,
      node: spec.nodeName ? this.nodeTally(spec.nodeName, now) : undefined,
      refusedBy: pin ? this.nodeTally(pin, now) : undefined,
      unready: standing === 'running' && template.shape.role === 'workload' && isUnready(pod),
      createdAt,
      particulars,
    };
    if (isDemand(old) && record.node && !this.#around.hasNode(record.node.name)) {
      this.#awaitingNode.set(key, { bound: record, since: this.#awaitingNode.get(key)?.since ?? now });
      return 'none';
    }
    this.#awaitingNode.delete(key);
    return this.#replace(key, record, now);
  }

  remove(key: string, now: number): Change {
    this.#awaitingNode.delete(key);
    return this.#replace(key, undefined, now);
  }

  problemOf(key: string): string | undefined {
    return this.#pods.get(key)?.template.problem;
  }

  /** Call when a claim, or the volume behind it, has changed. */
  reshapeUsersOf(claim: string, now: number): Change {
    const changes = [...(this.#podsByClaim.get(claim) ?? [])].map((key) => this.#reshape(key, now));
    return mostPressing(changes);
  }

  /** The unbound pods whose claims must take free volumes, the oldest first. */
  volumeSeekers(): VolumeSeeker[] {
    const { storage } = this.#around;
    const keys = new Set<string>();
    for (const [claim, pods] of this.#podsByClaim) {
      if (!storage.claims.get(claim)?.volumeName) for (const key of pods) keys.add(key);
    }
    return [...keys]
      .sort()
      .flatMap((key) => this.#pods.get(key) ?? [])
      .filter(({ node, template }) => !node && !template.shape.blocked)
      .sort((a, b) => a.createdAt - b.createdAt)
      .map(({ template, particulars }) => ({
        rules: template.shape,
        wanted: wantedVolumes(particulars?.volumes ?? [], storage, particulars?.proposed ?? false),
      }))
      .filter(({ wanted }) => wanted.length > 0);
  }

  isShared(claim: string): boolean {
    return (this.#mounts.get(claim) ?? 0) > 1;
  }

  /** Counts pods, or a template's replicas, into the claims that they mount. Gives those that this shares or unshares. */
  countMounts(uses: readonly VolumeUse[] | undefined, pods: number): string[] {
    return [...namedClaims(uses)].filter((claim) => {
      const before = this.#mounts.get(claim) ?? 0;
      if (before + pods === 0) this.#mounts.delete(claim);
      else this.#mounts.set(claim, before + pods);
      return before > 1 !== this.isShared(claim);
    });
  }

  /** Call when a storage class or a free volume has changed. */
  noteStorageChange(): void {
    this.#reshapeAll = true;
  }

  /** Call when a resource claim may come to other GPUs. */
  noteDeviceChange(): void {
    this.#reshapeClaims = true;
  }

  noteSelector(selector: Selector | undefined): void {
    if (this.#selected.note(selector)) this.#reshapeAll = true;
  }

  nodeTally(name: string, now: number): NodeTally {
    const tally = this.#nodes.get(name) ?? new NodeTally(name, now);
    this.#nodes.set(name, tally);
    return tally;
  }

  /** Finishes the work that was put off, and gives the shapes that have pods. */
  settle(now: number): Iterable<ShapeTally> {
    for (const [key, { bound, since }] of this.#awaitingNode) {
      const name = bound.node?.name ?? '';
      if (!this.#around.hasNode(name) && now - since < NODE_LAG_LIMIT) continue;
      this.#awaitingNode.delete(key);
      const tally = this.#tallyOf(bound.template, bound.particulars);
      this.#replace(key, { ...bound, tally, node: this.nodeTally(name, now) }, now);
    }
    if (this.#reshapeAll) for (const [key, { particulars }] of this.#pods) if (particulars) this.#reshape(key, now);
    if (this.#reshapeClaims) for (const [key, { template }] of this.#pods) if (template.claims) this.#reshape(key, now);
    this.#reshapeAll = false;
    this.#reshapeClaims = false;
    for (const [name, node] of this.#nodes) if (node.isEmpty && !this.#around.hasNode(name)) this.#nodes.delete(name);
    return this.#shapes.values();
  }

  #templateOf(sharedPart: unknown, isBound: boolean): Template {
    const text = JSON.stringify(sharedPart);
    const known = this.#templates.get(text);
    if (known) return known;
    const tooLarge = text.length > ORDINARY_POD_BYTES && sizeError(sharedPart, podLimitBeside(this.#largeBytes()));
    try {
      if (tooLarge) throw tooLarge;
      return { text, ...this.#readShape(sharedPart), pods: 0 };
    } catch (error) {
      if (!isBound && !tooLarge) throw error;
      const problem = problemOf(error);
      return { text, shape: placeholderShape(sharedPart, problem), pods: 0, problem };
    }
  }

  #largeBytes(): number {
    const large = [...this.#templates.values()].filter(
      ({ text, problem }) => !problem && text.length > ORDINARY_POD_BYTES,
    );
    return large.reduce((sum, { text }) => sum + text.length, 0);
  }

  #readShape(sharedPart: unknown): Pick<Template, 'shape' | 'claims'> {
    const pod = podSchema.parse(sharedPart);
    const shape = withId({ ...shapeFieldsOf(pod), priority: this.#around.priorityOf(pod.spec) });
    // The functions would refuse the whole cut for it.
    compiled(podShapeSchema).parse(shape);
    for (const rules of [shape.spread, shape.affinity, shape.antiAffinity]) {
      for (const { selector } of rules ?? []) this.noteSelector(selector);
    }
    return { shape: this.#shapes.get(shape.id)?.shape ?? shape, claims: pod.spec.resourceClaims };
  }

  #tallyOf({ shape: shared, claims }: Template, particulars: Particulars | undefined): ShapeTally {
    const labels = this.#selected.pick(particulars?.labels);
    let shape = shared;
    if (particulars && (labels || particulars.volumes.length > 0)) {
      const isOfDeployment = Object.hasOwn(shared.labels, Label.podTemplateHash);
      const volumes = resolveVolumes(particulars.volumes, this.#around.storage, particulars.proposed, isOfDeployment);
      const blocked = shared.blocked ?? volumes.blocked;
      shape = withId({ ...shared, ...volumes, blocked, labels: { ...shared.labels, ...labels } });
    }
    shape = this.#around.devices.withClaims(shape, claims);
    const first = particulars?.firstRequests;
    const successor = first && withId({ ...shape, requests: maxAmounts(first, shape.requests) });
    if (successor) shape = withId({ ...shape, successor: successor.id });
    return this.#shapes.get(shape.id) ?? new ShapeTally(shape, successor);
  }

  #reshape(key: string, now: number): Change {
    const old = this.#pods.get(key);
    return old ? this.#replace(key, { ...old, tally: this.#tallyOf(old.template, old.particulars) }, now) : 'none';
  }

  #replace(key: string, next: PodRecord | undefined, now: number): Change {
    const mounted = (record: PodRecord | undefined): VolumeUse[] | undefined =>
      record?.standing === 'terminating' ? undefined : record?.particulars?.volumes;
    const [before, after] = [mounted(this.#pods.get(key)), mounted(next)];
    const change = this.#swap(key, next, now);
    if (before === after) return change;
    const [unshared, shared] = [this.countMounts(before, -1), this.countMounts(after, 1)];
    const flipped = [...unshared, ...shared].filter((claim) => unshared.includes(claim) !== shared.includes(claim));
    return mostPressing([change, ...flipped.map((claim) => this.reshapeUsersOf(claim, now))]);
  }

  #swap(key: string, next: PodRecord | undefined, now: number): Change {
    const old = this.#pods.get(key);
    if (old) this.#hold(key, old, -1);
    if (next) this.#hold(key, next, 1);
    if (old?.template.pods === 0) this.#templates.delete(old.template.text);
    if (next) this.#pods.set(key, next);
    else this.#pods.delete(key);
    if (looksTheSame(old, next)) return 'none';

    const wasDemand = isDemand(old);
    if (old) this.#count(key, old, -1);
    if (next) this.#count(key, next, 1);
    if (old?.tally.pods === 0) this.#shapes.delete(old.tally.shape.id);
    const [from, to] = [workplaceOf(old), workplaceOf(next)];
    if (from !== to) {
      from?.noteDeparture(key, now);
      to?.noteArrival(key, next?.createdAt ?? now, now);
    }
    if (wasDemand || isDemand(next)) return 'urgent';
    if ((next ?? old)?.tally.shape.scheduler) return 'routine';
    return old?.node || next?.node || old?.refusedBy || next?.refusedBy ? 'routine' : 'none';
  }

  /** What a pod keeps alive, which no view shows. */
  #hold(key: string, { template, particulars }: PodRecord, step: 1 | -1): void {
    template.pods += step;
    if (step === 1 && template.pods === 1) this.#templates.set(template.text, template);
    for (const { claim } of particulars?.volumes ?? []) if (claim) this.#link(claim, key, step === 1);
  }

  #count(
    key: string,
    { tally, standing, unready, node, refusedBy, createdAt, particulars }: PodRecord,
    step: 1 | -1,
  ): void {
    tally.pods += step;
    if (step === 1) {
      this.#shapes.set(tally.shape.id, tally);
      tally.newestAt = Math.max(tally.newestAt, createdAt);
    }
    if (node && standing === 'running') tally.running += step;
    if (node) node.count(tally.shape.id, standing === 'terminating', step);
    else if (standing !== 'aside') tally.countUnbound(standing === 'refused', createdAt, step);
    if (unready) node?.countUnready(tally.shape.id, step);
    refusedBy?.awaitDaemon(key, step === 1 ? { workload: tally.shape.workload, since: createdAt } : undefined);
    const until = particulars?.protectedUntil;
    if (until !== undefined) node?.protect(key, step === 1 ? until : undefined);
  }

  #link(claim: string, pod: string, linked: boolean): void {
    const pods = this.#podsByClaim.get(claim) ?? new Set();
    if (linked) pods.add(pod);
    else pods.delete(pod);
    if (pods.size > 0) this.#podsByClaim.set(claim, pods);
    else this.#podsByClaim.delete(claim);
  }
}

/** The node on which a workload pod runs. */
function workplaceOf(record: PodRecord | undefined): NodeTally | undefined {
  return record?.standing === 'running' && record.tally.shape.role === 'workload' ? record.node : undefined;
}

/** A controller's next pod starts as this one did, whatever it was resized to. */
function largerBefore(old: PodRecord, shape: PodShape): Resources | undefined {
  const first = old.particulars?.firstRequests ?? old.template.shape.requests;
  if (first === shape.requests || shape.role !== 'workload') return undefined;
  return fitsWithin(first, shape.requests) ? undefined : first;
}

export function mostPressing(changes: readonly Change[]): Change {
  if (changes.includes('urgent')) return 'urgent';
  return changes.includes('routine') ? 'routine' : 'none';
}

function isDemand(record: PodRecord | undefined): boolean {
  return record !== undefined && !record.node && record.standing !== 'aside' && record.tally.isPending;
}

function looksTheSame(old: PodRecord | undefined, next: PodRecord | undefined): boolean {
  return (
    old?.tally === next?.tally &&
    old?.standing === next?.standing &&
    old?.unready === next?.unready &&
    old?.node === next?.node &&
    old?.refusedBy === next?.refusedBy &&
    old?.createdAt === next?.createdAt &&
    old?.particulars?.protectedUntil === next?.particulars?.protectedUntil
  );
}
