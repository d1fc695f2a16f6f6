import type { Node } from '../../api/core/node.ts';
import type { Pod } from '../../api/core/pod.ts';
import { TransientError } from '../../base/errors.ts';
import { SECOND } from '../../base/time.ts';
import { needsScheduler } from '../../domain/binding/needs-scheduler.ts';
import type { NodeRoom } from '../../domain/binding/node-room.ts';
import { dependsOnOtherNodes } from '../../domain/binding/pod-rules.ts';
import type { ClusterView } from '../../domain/model/cluster-view.ts';
import type { PodShape } from '../../domain/model/pod-shape.ts';
import { liveShapeOf } from '../../domain/view/shape-of.ts';
import type { Services } from '../../services/services.ts';
import { podsOn, pointerTo } from '../evict.ts';
import type { PendingPod } from '../pending-pods.ts';
import { trafficTo } from './draw-pods.ts';
import type { BindingLease } from './lease.ts';
import { VolumeChecks } from './volume-checks.ts';

const RETRY_PAUSES = [SECOND / 4, SECOND, 2 * SECOND];

/** `left` keeps the pod's room for the scheduler. After `passed over`, another pod may have it. */
export type Outcome = 'bound' | 'left' | 'passed over' | 'late';

interface Site {
  lease: BindingLease;
  node: Node;
  room: NodeRoom;
  present: readonly Pod[];
  view: ClusterView;
}

/** Checks one live pod at a time against one closed node, and binds it. */
export class NodeBinder {
  readonly bound: Pod[] = [];
  readonly #services: Pick<Services, 'kubernetes' | 'clock'>;
  readonly #site: Site;
  readonly #volumes: VolumeChecks;

  constructor(services: Pick<Services, 'kubernetes' | 'clock'>, site: Site) {
    this.#services = services;
    this.#site = site;
    this.#volumes = new VolumeChecks(services.kubernetes, site.node, site.present);
  }

  /** Gives the pod the place that the room keeps for one pod of `seat`. Its affinity is the caller's to check. */
  bind(seat: PodShape, pending: PendingPod): Promise<Outcome> {
    return trafficTo(this.#services.kubernetes).writes(() => this.#bind(seat, pending));
  }

  async #bind(seat: PodShape, { pod, object }: PendingPod): Promise<Outcome> {
    const { room, view } = this.#site;
    const live = { ...liveShapeOf(pod), ...(seat.hasDefaultSpread && { spread: seat.spread }) };
    if (needsScheduler(object) || dependsOnOtherNodes(live, view)) return 'left';
    if (live.blocked && live.role !== 'daemon') return 'left';
    const volumes = await this.#volumes.reserve(pod);
    if (volumes !== 'reserved') return volumes === 'elsewhere' ? 'passed over' : 'left';

    room.remove(seat);
    if (!room.takes(live)) {
      room.add(seat);
      return 'passed over';
    }
    room.add(live);
    const outcome = await this.#send(pod);
    if (outcome === 'bound') {
      this.bound.push(pod);
    } else {
      room.remove(live);
      room.add(seat);
    }
    return outcome;
  }

  async #send(pod: Pod): Promise<Outcome> {
    const { kubernetes, clock } = this.#services;
    const { lease, node } = this.#site;
    if (clock.now() >= lease.stopAt) return 'late';
    for (let tries = 0; ; tries++) {
      try {
        const answer = await kubernetes.bind(pointerTo(pod), node.metadata.name);
        // The pod may have been taken by an earlier try of our own.
        const isHere = answer === 'bound' || (tries > 0 && (await this.#isHere(pod)));
        if (isHere) return 'bound';
        return answer === 'taken' ? 'passed over' : 'left';
      } catch (error) {
        if (!(error instanceof TransientError)) throw error;
        const pause = RETRY_PAUSES[tries];
        const wait = Math.max(pause ?? Infinity, error.retryAfterMs ?? 0);
        if (clock.now() + wait >= lease.stopAt) {
          lease.unanswered++;
          throw error;
        }
        await clock.sleep(wait);
      }
    }
  }

  async #isHere({ metadata }: Pod): Promise<boolean> {
    const here = await podsOn(this.#services, this.#site.node.metadata.name, metadata.namespace);
    return here.some((pod) => pod.metadata.uid === metadata.uid);
  }
}
