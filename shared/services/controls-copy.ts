import { FORWARDER_LEASE, LeaseAnnotation, leaseSchema } from '../api/core/lease.ts';
import { Kinds } from '../api/kinds.ts';
import type { Clock } from '../base/clock.ts';
import { messageOf } from '../base/errors.ts';
import { MINUTE } from '../base/time.ts';
import type { Kubernetes } from '../ports/kubernetes.ts';
import { type ControlsCopy, type StoredControls, storedControlsSchema } from '../state/controls.ts';
import type { Services } from './services.ts';

/** Cosmos is read every time, so this delays no pause. */
const FRESH_FOR = MINUTE;

function parse(text: string | undefined): StoredControls | undefined {
  const fields = new URLSearchParams(text);
  return storedControlsSchema.safeParse({
    launchesPaused: fields.has('launches'),
    disruptionPaused: fields.has('disruption'),
    changedAt: Date.parse(fields.get('at') ?? ''),
  }).data;
}

function format({ launchesPaused, disruptionPaused, changedAt }: StoredControls): string {
  const at = `at=${new Date(changedAt).toISOString()}`;
  return [launchesPaused && 'launches', disruptionPaused && 'disruption', at].filter(Boolean).join('&');
}

/** The brake, as an annotation on the forwarder's Lease. */
export class LeaseControls implements ControlsCopy {
  readonly #kubernetes: Kubernetes;
  readonly #clock: Clock;
  readonly #log: Services['log'];
  readonly #lease: { name: string; namespace: string };
  #last: { controls: StoredControls | undefined; at: number } | undefined;

  constructor({ kubernetes, clock, options, log }: Pick<Services, 'kubernetes' | 'clock' | 'options' | 'log'>) {
    this.#kubernetes = kubernetes;
    this.#clock = clock;
    this.#log = log;
    this.#lease = { name: FORWARDER_LEASE, namespace: options.cluster.namespace };
  }

  async read(): Promise<StoredControls | undefined> {
    const at = this.#clock.now();
    if (this.#last && at - this.#last.at < FRESH_FOR) return this.#last.controls;
    const lease = leaseSchema.optional().parse(await this.#kubernetes.get(Kinds.lease, this.#lease));
    this.#last = { controls: parse(lease?.metadata.annotations?.[LeaseAnnotation.paused]), at };
    return this.#last.controls;
  }

  /** A write that fails, or that an older one overtakes, is made again once the Lease has been read again. */
  async write(controls: StoredControls): Promise<void> {
    this.#last = { controls, at: this.#clock.now() };
    const annotations = { [LeaseAnnotation.paused]: format(controls) };
    await this.#kubernetes
      .patch(Kinds.lease, this.#lease, { metadata: { annotations } })
      .catch((error: unknown) => this.#log.warn(`Could not copy the pause to the cluster: ${messageOf(error)}`));
  }
}
