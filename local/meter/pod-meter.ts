import { Kinds } from '../../shared/api/kinds.ts';
import type { Clock } from '../../shared/base/clock.ts';
import { SECOND } from '../../shared/base/time.ts';
import type { Kubernetes, ObjectRef } from '../../shared/ports/kubernetes.ts';
import { ClusterKinds, controllerOf, entryOf, isActive, isFinished, isHealthy, type Pod } from '../cluster/objects.ts';
import type { Change } from './timeline.ts';

export interface PodFigures {
  /** Workload pods that Joiner ended or replaced, by any means. */
  evictions: number;
  /** Of those, pods with no controller and pods of Jobs. */
  podsLost: number;
  /** Summed over workloads: time with no ready pod because of one of those. */
  secondsDown: number;
  /** From each pod's creation to its binding. */
  podSecondsWaiting: number;
}

interface Workload {
  pods: Set<Followed>;
  ready: number;
  /** Joiner took its last ready pod, and none has been ready since. */
  isHurt: boolean;
  downSince?: number;
}

interface Followed {
  pod: Pod;
  /** These two are as the pod was first seen, since one that its ReplicaSet releases goes on serving. */
  workload: Workload;
  canComeBack: boolean;
  isReady: boolean;
  waitingSince?: number;
  standing?: 'running' | 'waiting';
  /** Joiner has asked the API server to end or to relabel it. */
  isAsked: boolean;
  isCounted: boolean;
}

function keyOf({ namespace, name }: ObjectRef): string {
  return `${namespace}/${name}`;
}

/** A Deployment's ReplicaSets are one workload. */
function workloadKeyOf(pod: Pod): string {
  const { namespace, uid, labels } = pod.metadata;
  const owner = controllerOf(pod);
  if (!owner) return `${uid}`;
  return `${owner.kind} ${namespace}/${owner.name.replace(`-${labels?.['pod-template-hash']}`, '')}`;
}

/** What became of the workloads' pods, from a watch and from the requests that reach the API server. */
export class PodMeter {
  readonly changes: Change[] = [];
  readonly #clock: Clock;
  readonly #pods = new Map<string, Followed>();
  readonly #workloads = new Map<string, Workload>();
  readonly #stoppedNodes = new Set<string | undefined>();
  readonly #totals = { evictions: 0, podsLost: 0, down: 0, waiting: 0 };

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  figures(): PodFigures {
    const now = this.#clock.now();
    let { down, waiting } = this.#totals;
    for (const { downSince = now } of this.#workloads.values()) down += now - downSince;
    for (const { waitingSince = now } of this.#pods.values()) waiting += now - waitingSince;
    const { evictions, podsLost } = this.#totals;
    return {
      evictions,
      podsLost,
      secondsDown: Math.ceil(down / SECOND),
      podSecondsWaiting: Math.round(waiting / SECOND),
    };
  }

  /** The client to give Joiner. As an audit log would, it tells which changes to pods were Joiner's. */
  audit(kubernetes: Kubernetes): Kubernetes {
    const ask = (ref: ObjectRef, isAsked: boolean): void => {
      const followed = this.#pods.get(keyOf(ref));
      if (followed) followed.isAsked = isAsked;
    };
    const audited: Pick<Kubernetes, 'evict' | 'delete' | 'patch'> = {
      evict: async (ref, ...rest) => {
        ask(ref, true);
        const answer = await kubernetes.evict(ref, ...rest);
        if (answer === 'blocked') ask(ref, false);
        return answer;
      },
      delete: (kind, ref, ...rest) => {
        if (kind.kind === Kinds.pod.kind) ask(ref, true);
        return kubernetes.delete(kind, ref, ...rest);
      },
      patch: (kind, ref, patch, ...rest) => {
        const { labels = {} } = (patch as Partial<Pod>).metadata ?? {};
        if (kind.kind === Kinds.pod.kind && 'pod-template-hash' in labels) ask(ref, true);
        return kubernetes.patch(kind, ref, patch, ...rest);
      },
    };
    return new Proxy(kubernetes, {
      get: (target, name) => Reflect.get(audited, name) ?? Reflect.get(target, name)?.bind(target),
    });
  }

  notePod(pod: Pod, isGone: boolean): void {
    const kind = controllerOf(pod)?.kind;
    if (kind === Kinds.daemonSet.kind || kind === Kinds.node.kind) return;
    const followed = this.#follow(pod);
    const before = followed.pod;
    followed.pod = pod;
    const isOver = isGone || !isActive(pod);
    const hasEnded = isActive(before) && isOver && !isFinished(pod);
    const isReleased = controllerOf(before) && !controllerOf(pod);
    if (followed.isAsked && (hasEnded || isReleased)) this.#count(followed);
    if (!controllerOf(before) && controllerOf(pod)) Object.assign(followed, { isAsked: false, isCounted: false });
    if (isOver || pod.spec.nodeName) this.#endWait(followed);
    const standing = pod.spec.nodeName ? 'running' : 'waiting';
    this.#setStanding(followed, isOver ? undefined : standing);
    if (isGone || isFinished(pod)) followed.workload.pods.delete(followed);
    if (isGone) this.#pods.delete(keyOf(pod.metadata));
    this.#setReady(followed, !isGone && isHealthy(pod) && !this.#stoppedNodes.has(pod.spec.nodeName));
  }

  /** The pods on a node end with its VM. When Joiner deleted it, they count. */
  noteVmStopped(nodeName: string, byJoiner: boolean): void {
    const residents = [...this.#pods.values()].filter(({ pod }) => pod.spec.nodeName === nodeName && isActive(pod));
    for (const followed of residents) {
      if (byJoiner) this.#count(followed);
      this.#setReady(followed, false);
    }
    this.#stoppedNodes.add(nodeName);
  }

  noteVmStarted(nodeName: string): void {
    this.#stoppedNodes.delete(nodeName);
  }

  #follow(pod: Pod): Followed {
    const key = keyOf(pod.metadata);
    const known = this.#pods.get(key);
    if (known && known.pod.metadata.uid === pod.metadata.uid) return known;
    if (known) this.notePod(known.pod, true);
    const kind = controllerOf(pod)?.kind;
    const workload = entryOf(this.#workloads, workloadKeyOf(pod), () => ({
      pods: new Set<Followed>(),
      ready: 0,
      isHurt: false,
    }));
    const canComeBack = kind !== undefined && kind !== ClusterKinds.job.kind;
    const waitingSince = this.#clock.now();
    const followed = { pod, workload, canComeBack, waitingSince, isReady: false, isAsked: false, isCounted: false };
    workload.pods.add(followed);
    this.#pods.set(key, followed);
    return followed;
  }

  /** Clearing away the pods of a VM that had died ends nothing. */
  #count(followed: Followed): void {
    if (followed.isCounted || this.#stoppedNodes.has(followed.pod.spec.nodeName)) return;
    followed.isCounted = true;
    this.#totals.evictions++;
    this.changes.push({ at: this.#clock.now(), figure: 'evictions', by: 1 });
    if (!followed.canComeBack) this.#totals.podsLost++;
  }

  #setStanding(followed: Followed, standing: Followed['standing']): void {
    if (followed.standing === standing) return;
    const at = this.#clock.now();
    if (followed.standing) this.changes.push({ at, figure: followed.standing, by: -1 });
    if (standing) this.changes.push({ at, figure: standing, by: 1 });
    followed.standing = standing;
  }

  #endWait(followed: Followed): void {
    const now = this.#clock.now();
    this.#totals.waiting += now - (followed.waitingSince ?? now);
    followed.waitingSince = undefined;
  }

  #setReady(followed: Followed, isReady: boolean): void {
    const { workload } = followed;
    const now = this.#clock.now();
    workload.ready += Number(isReady) - Number(followed.isReady);
    if (followed.isReady && !isReady) workload.isHurt = followed.isCounted;
    followed.isReady = isReady;
    // One that is scaled to nothing while it is down is down no longer.
    const isDropped = !followed.isCounted && !workload.pods.has(followed) && workload.pods.size === 0;
    if (workload.ready > 0 || isDropped) workload.isHurt = false;
    this.#totals.down += now - (workload.downSince ?? now);
    workload.downSince = workload.isHurt && workload.pods.size > 0 ? now : undefined;
  }
}
