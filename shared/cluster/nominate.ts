import pLimit from 'p-limit';
import { Kinds } from '../api/kinds.ts';
import { Annotation } from '../api/labels.ts';
import { ConflictError } from '../base/errors.ts';
import { inParallel } from '../base/parallel.ts';
import type { Random } from '../base/random.ts';
import type { PodShape } from '../domain/model/pod-shape.ts';
import type { ShapeCounts } from '../domain/model/resources.ts';
import type { KubeObject, Kubernetes } from '../ports/kubernetes.ts';
import type { Services } from '../services/services.ts';
import { type PodPointer, pendingPods } from './pending-pods.ts';

const PARALLEL_LISTS = 8;
/** For the whole process. First come, first served, so that one node's writes stay together. */
const PARALLEL_WRITES = 32;
/** Other instances want the same pods, so each node looks at more than it needs and starts at a random one. */
const SPARE_FACTOR = 2;
const SPARE_PODS = 8;
const ROUNDS = 3;

export interface NominationProgress {
  /** No write starts after it aborts. */
  signal?: AbortSignal;
  onNominated?(): void;
}

/** The searches for one shape that overlap in time, and the versions of pods that they have drawn. */
interface Rivals {
  searches: Set<Search>;
  drawn: Set<string>;
}

/** What the nodes that one process opens together share. */
class Traffic {
  readonly lists = pLimit(PARALLEL_LISTS);
  readonly writes = pLimit(PARALLEL_WRITES);
  readonly rivalsByShape = new Map<string, Rivals>();
}
const trafficTo = new WeakMap<Kubernetes, Traffic>();

/** False when the pod has changed since it was read: it may have been bound, or nominated by preemption. */
export async function nominatePod(kubernetes: Kubernetes, pod: PodPointer, node: string): Promise<boolean> {
  const patch = {
    metadata: { resourceVersion: pod.resourceVersion, annotations: { [Annotation.nominatedTo]: node } },
    status: { nominatedNodeName: node },
  };
  try {
    return (await kubernetes.patch(Kinds.pod, pod, patch, 'status')) !== undefined;
  } catch (error) {
    if (error instanceof ConflictError) return false;
    throw error;
  }
}

function versionOf({ name, resourceVersion }: Pick<PodPointer, 'name' | 'resourceVersion'>): string {
  return `${name} ${resourceVersion}`;
}

/** Draws pending pods of one shape, and none that another search in this process has drawn. */
class Search {
  readonly #pods: AsyncGenerator<PodPointer, undefined>;
  readonly #traffic: Traffic;
  readonly #rivals: Rivals;
  #hasLostPod = false;

  constructor(
    { kubernetes, random }: Pick<Services, 'kubernetes' | 'random'>,
    traffic: Traffic,
    readonly shape: PodShape,
    public count: number,
  ) {
    this.#traffic = traffic;
    this.#rivals = traffic.rivalsByShape.get(shape.id) ?? { searches: new Set(), drawn: new Set() };
    traffic.rivalsByShape.set(shape.id, this.#rivals);
    const spokenFor = [...this.#rivals.searches].reduce((sum, rival) => sum + rival.count, 0);
    this.#rivals.searches.add(this);
    const pageSize = spokenFor + count * SPARE_FACTOR + SPARE_PODS;
    this.#pods = pendingPods(kubernetes, shape, pageSize, (page) => this.#undrawn(page, random));
  }

  /** It fell short, and a fresh list may show more: a pod that changed under it is most often still pending. */
  get isWorthRepeating(): boolean {
    return this.count > 0 && this.#hasLostPod;
  }

  async draw(count: number): Promise<PodPointer[]> {
    const pods: PodPointer[] = [];
    while (pods.length < count) {
      const { value: pod } = await this.#pods.next();
      if (!pod) break;
      if (this.#rivals.drawn.has(versionOf(pod))) continue;
      this.#rivals.drawn.add(versionOf(pod));
      pods.push(pod);
    }
    return pods;
  }

  async drawInstead(): Promise<PodPointer | undefined> {
    this.#hasLostPod = true;
    return (await this.draw(1))[0];
  }

  /** For a pod that was drawn and not written to. */
  putBack(pod: PodPointer): void {
    this.#rivals.drawn.delete(versionOf(pod));
  }

  end(): void {
    this.#rivals.searches.delete(this);
    if (this.#rivals.searches.size === 0) this.#traffic.rivalsByShape.delete(this.shape.id);
  }

  *#undrawn(page: KubeObject[], random: Random): Iterable<KubeObject> {
    const start = page.length > this.count ? random.below(page.length) : 0;
    for (const item of [...page.slice(start), ...page.slice(0, start)]) {
      if (!this.#rivals.drawn.has(versionOf(item.metadata))) yield item;
    }
  }
}

/**
 * Asks the scheduler to try `node` first for this many pending pods of each shape, and returns how many it asked for.
 * Open the node straight afterwards: an attempt that fails meanwhile erases a nomination.
 */
export async function nominatePods(
  services: Pick<Services, 'kubernetes' | 'random'>,
  node: string,
  pods: ShapeCounts,
  shapes: Readonly<Record<string, PodShape>>,
  { signal, onNominated }: NominationProgress = {},
): Promise<number> {
  const { kubernetes } = services;
  const traffic = trafficTo.get(kubernetes) ?? new Traffic();
  trafficTo.set(kubernetes, traffic);
  let nominated = 0;

  async function fillPlace(search: Search, first: PodPointer): Promise<void> {
    for (let pod: PodPointer | undefined = first; pod; pod = await search.drawInstead()) {
      if (signal?.aborted) return search.putBack(pod);
      if (!(await nominatePod(kubernetes, pod, node))) continue;
      search.count--;
      nominated++;
      onNominated?.();
      return;
    }
  }

  async function placesOf(search: Search): Promise<(() => Promise<void>)[]> {
    const drawn = await traffic.lists(() => (signal?.aborted ? [] : search.draw(search.count)));
    return drawn.map((pod) => () => fillPlace(search, pod));
  }

  let wants = Object.entries(pods).flatMap(([id, count]) => (shapes[id] && count ? { shape: shapes[id], count } : []));
  for (let round = 0; round < ROUNDS && wants.length > 0; round++) {
    const searches = wants.map(({ shape, count }) => new Search(services, traffic, shape, count));
    try {
      // Every list comes before any write, to keep the first nomination close to the opening.
      const places = (await inParallel(searches, Infinity, placesOf)).flat();
      await inParallel(places, Infinity, (fill) => traffic.writes(fill));
    } finally {
      for (const search of searches) search.end();
    }
    wants = searches.filter((search) => search.isWorthRepeating);
  }
  return nominated;
}
