import type { Clock } from '../../shared/base/clock.ts';
import { HOUR } from '../../shared/base/time.ts';
import { type PriceTable, readPrices } from '../../shared/domain/catalogue/prices.ts';
import type { Kubernetes } from '../../shared/ports/kubernetes.ts';
import type { SimulatedAzure, SimulatedAzureSettings, SimulatedVm } from '../azure/simulated-azure.ts';
import { followPods } from '../follow-pods.ts';
import { type PodFigures, PodMeter } from './pod-meter.ts';
import { type Change, type Point, timelineOf } from './timeline.ts';

/** `run` in `joiner local -o json`. */
export interface RunFigures extends PodFigures {
  hours: number;
  /** USD at list price, for each VM from its creation to its deletion, without disks. */
  vmCost: number;
  /** VMs that started. */
  launches: number;
}

interface Watched {
  clock: Clock;
  kubernetes: Kubernetes;
  azure: SimulatedAzure;
  catalogue: Pick<SimulatedAzureSettings, 'location' | 'prices'>;
}

function rounded(value: number): number {
  return Number(value.toFixed(4));
}

/** Measures a run by what the cluster and the simulated Azure show. It reads none of Joiner's records. */
export class RunMeter {
  readonly pods: PodMeter;
  readonly #watched: Watched;
  readonly #startedAt: number;
  readonly #vms = new Map<string, { vm: SimulatedVm; removedAt?: number }>();

  constructor(watched: Watched) {
    const { clock, azure } = watched;
    this.#watched = watched;
    this.#startedAt = clock.now();
    this.pods = new PodMeter(clock);
    azure.onVmStarted(({ customData: _, ...vm }) => {
      this.#vms.set(vm.name, { vm });
      this.pods.noteVmStarted(vm.name);
    });
    azure.onVmStopped(({ name, isDeleteRequested }) => this.pods.noteVmStopped(name, isDeleteRequested));
    azure.onVmRemoved(({ name }) => {
      const life = this.#vms.get(name);
      if (life) life.removedAt = clock.now();
    });
  }

  follow(signal: AbortSignal): Promise<void> {
    return followPods({ ...this.#watched, onChange: (pod, isGone) => this.pods.notePod(pod, isGone) }, signal);
  }

  timeline(end: number): Point[] {
    const { catalogue } = this.#watched;
    const prices = readPrices(catalogue.prices, catalogue.location, end).value;
    const ofVms = [...this.#vms.values()].flatMap(({ vm, removedAt = Infinity }): Change[] => {
      const price = prices[vm.capacityType][vm.size.toLowerCase()] ?? 0;
      return [
        { at: vm.createdAt, figure: 'launches', by: 1 },
        { at: vm.createdAt, figure: 'costPerHour', by: price },
        { at: removedAt, figure: 'costPerHour', by: -price },
      ];
    });
    return timelineOf([...ofVms, ...this.pods.changes], this.#startedAt, end);
  }

  figures(): RunFigures {
    const { clock, catalogue } = this.#watched;
    const now = clock.now();
    const prices: PriceTable = readPrices(catalogue.prices, catalogue.location, now).value;
    let vmCost = 0;
    for (const { vm, removedAt = now } of this.#vms.values()) {
      vmCost += ((prices[vm.capacityType][vm.size.toLowerCase()] ?? 0) * (removedAt - vm.createdAt)) / HOUR;
    }
    const hours = rounded((now - this.#startedAt) / HOUR);
    return { hours, vmCost: rounded(vmCost), launches: this.#vms.size, ...this.pods.figures() };
  }
}
