import type { Node } from '../../api/core/node.ts';
import { inParallel } from '../../base/parallel.ts';
import type { NodeRoom } from '../../domain/binding/node-room.ts';
import { requiredTerms } from '../../domain/binding/pod-rules.ts';
import { passesGate, type Want } from '../../domain/binding/queue.ts';
import type { ClusterView } from '../../domain/model/cluster-view.ts';
import type { PodShape } from '../../domain/model/pod-shape.ts';
import { mostEntitledFirst } from '../../domain/planner/offers/daemons.ts';
import type { Services } from '../../services/services.ts';
import type { PendingPod } from '../pending-pods.ts';
import { checkAffinity } from './affinity-checks.ts';
import { findDaemonPod } from './daemon-pods.ts';
import { type Draw, drawPods, trafficTo } from './draw-pods.ts';
import type { NodeBinder, Outcome } from './node-binder.ts';

/** Room on a node for one pod of a shape. */
export interface Seat {
  shape: PodShape;
  pod: PendingPod | undefined;
  outcome?: Outcome;
}

/** The seats of one shape, and where to find another pod for one. */
interface Row {
  shape: PodShape;
  seats: Seat[];
  draw?: Draw;
}

interface Site {
  binder: NodeBinder;
  node: Node;
  room: NodeRoom;
  view: ClusterView;
}

function needsTarget({ shape }: Row): boolean {
  return requiredTerms(shape.affinity).length > 0;
}

/** Shares out a node's room in the queue's order, and only then binds, so that no pod can take the room of one before it. */
export class Seating {
  readonly #services: Pick<Services, 'kubernetes' | 'random'>;
  readonly #site: Site;

  constructor(services: Pick<Services, 'kubernetes' | 'random'>, site: Site) {
    this.#services = services;
    this.#site = site;
  }

  async fill(daemons: readonly PodShape[], queue: readonly Want[]): Promise<Seat[]> {
    const draws = queue.map((want) => ({ ...want, draw: drawPods(this.#services, want) }));
    try {
      const rows = await this.#seat(daemons, draws);
      await inParallel(
        rows.filter((row) => !needsTarget(row)),
        Infinity,
        (row) => this.#fillRow(row),
      );
      // Their targets may be among the pods above.
      await inParallel(rows.filter(needsTarget), Infinity, (row) => this.#fillBesideTarget(row));
      return rows.flatMap(({ seats }) => seats);
    } finally {
      for (const { draw } of draws) draw.end();
    }
  }

  async #seat(daemons: readonly PodShape[], draws: readonly (Want & { draw: Draw })[]): Promise<Row[]> {
    const { kubernetes } = this.#services;
    const { room, node } = this.#site;
    const { lists } = trafficTo(kubernetes);
    // A daemon's room is kept even before its pod exists, unless it could not run here: plans leave that one out too.
    const seated: PodShape[] = [];
    for (const daemon of mostEntitledFirst(daemons)) {
      if (!room.takes(daemon)) continue;
      room.add(daemon);
      seated.push(daemon);
    }
    const rows = await inParallel(seated, Infinity, async (shape): Promise<Row> => {
      const pod = await lists(() => findDaemonPod(kubernetes, shape, node.metadata.name));
      return { shape, seats: [{ shape, pod }] };
    });
    const drawn = await inParallel(draws, Infinity, async ({ shape, count, draw }) => {
      const pods = await lists(() => take(draw, count));
      return { shape, draw, pods };
    });
    for (const { shape, draw, pods } of drawn) {
      const seats: Seat[] = [];
      for (const pod of pods) {
        if (room.takes(shape)) {
          room.add(shape);
          seats.push({ shape, pod });
        } else {
          draw.putBack(pod);
        }
      }
      if (seats.length > 0) rows.push({ shape, seats, draw });
    }
    return rows;
  }

  async #fillRow({ shape, seats, draw }: Row): Promise<void> {
    if (shape.role === 'workload' && passesGate(shape)) return leave(seats, draw);
    const empty = seats.filter(({ outcome }) => outcome === undefined);
    await inParallel(empty, Infinity, async (seat) => {
      while (seat.pod) {
        seat.outcome = await this.#site.binder.bind(shape, seat.pod);
        if (seat.outcome === 'bound') return;
        draw?.putBack(seat.pod);
        seat.pod = seat.outcome === 'passed over' ? await draw?.next() : undefined;
      }
    });
  }

  async #fillBesideTarget(row: Row): Promise<void> {
    const { binder, node, view } = this.#site;
    const { shape, seats, draw } = row;
    const check = (cached: boolean): ReturnType<typeof checkAffinity> =>
      checkAffinity(this.#services.kubernetes, shape, node.metadata.labels ?? {}, view, cached);
    let state = await check(true);
    if (typeof state === 'object' && !passesGate(shape)) {
      const { first } = state;
      const seat = seats.find(({ pod }) => pod?.pod.metadata.uid === first.pod.metadata.uid) ?? seats[0];
      if (seat && (await binder.bind(shape, first)) === 'bound') {
        if (seat.pod) draw?.putBack(seat.pod);
        seat.outcome = 'bound';
        state = 'met';
      } else {
        // Another invocation may just have bound it, which the API server's cache might not show yet.
        state = await check(false);
      }
    }
    return state === 'met' ? this.#fillRow(row) : leave(seats, draw);
  }
}

async function take(draw: Draw, count: number): Promise<PendingPod[]> {
  const pods: PendingPod[] = [];
  while (pods.length < count) {
    const pod = await draw.next();
    if (!pod) break;
    pods.push(pod);
  }
  return pods;
}

function leave(seats: readonly Seat[], draw: Draw | undefined): void {
  for (const seat of seats) {
    if (seat.outcome === 'bound') continue;
    seat.outcome = 'left';
    if (seat.pod) draw?.putBack(seat.pod);
  }
}
