import { FORWARDER_LEASE, type Lease, LeaseAnnotation, leaseSchema } from '../shared/api/core/lease.ts';
import { Kinds } from '../shared/api/kinds.ts';
import { compiledWhenBusy } from '../shared/base/compiled.ts';
import { ConflictError, messageOf, retryOnConflict } from '../shared/base/errors.ts';
import { SECOND } from '../shared/base/time.ts';
import type { ForwarderContext } from './context.ts';

/** The Lease is read this often, since it also carries requests for a snapshot. */
const READ_INTERVAL = 5 * SECOND;
const RENEW_INTERVAL = 20 * SECOND;
/** A leader that cannot renew stops before another may start. */
const RENEW_DEADLINE = 50 * SECOND;
const LEASE_DURATION = 60 * SECOND;

function toMicroTime(time: number): string {
  return new Date(time).toISOString().replace('Z', '000Z');
}

function epochOf(lease: Lease | undefined): number {
  const epoch = Number(lease?.metadata.annotations?.[LeaseAnnotation.epoch]);
  return Number.isSafeInteger(epoch) ? epoch : 0;
}

/** One replica at a time holds the Lease, and each holder gets a higher epoch than the last. */
export class Leadership {
  readonly #context: ForwarderContext;
  readonly #ref: { name: string; namespace: string };
  #epoch = 0;
  #renewedAt = Number.NEGATIVE_INFINITY;
  #snapshotRequest: string | undefined;
  /** Another's renewal, and when we first saw it. Expiry is judged on our own clock alone. */
  #observed: { renewal: string; at: number } | undefined;

  constructor(context: ForwarderContext) {
    this.#context = context;
    this.#ref = { name: FORWARDER_LEASE, namespace: context.settings.namespace };
  }

  get isHeld(): boolean {
    return this.#context.clock.now() - this.#renewedAt < RENEW_DEADLINE;
  }

  /** Waits for the Lease and gives the new epoch, or undefined once `signal` aborts. */
  async acquire(signal: AbortSignal, onAnswer: (answered: boolean) => void): Promise<number | undefined> {
    while (!signal.aborted) {
      const taken = await this.#attempt('take', () => this.#take());
      onAnswer(taken !== undefined);
      if (taken) return this.#epoch;
      await this.#context.clock.sleep(READ_INTERVAL, signal);
    }
    return undefined;
  }

  /** Resolves when the Lease is lost or `signal` aborts. */
  async hold(signal: AbortSignal, onSnapshotWanted: () => void): Promise<void> {
    while (this.isHeld) {
      await this.#context.clock.sleep(READ_INTERVAL, signal);
      if (signal.aborted) return;
      const isOurs = await this.#attempt('renew', () => this.#renew(onSnapshotWanted));
      if (isOurs === false) this.#renewedAt = Number.NEGATIVE_INFINITY;
    }
  }

  /** Lets a standby start at once. */
  async release(): Promise<void> {
    this.#renewedAt = Number.NEGATIVE_INFINITY;
    await this.#attempt('release', async () => {
      const lease = await this.#read();
      if (lease && this.#isOurs(lease)) await this.#write(lease, { holderIdentity: null });
    });
  }

  async #attempt<T>(verb: string, step: () => Promise<T>): Promise<T | undefined> {
    try {
      return await retryOnConflict(step);
    } catch (error) {
      const level = error instanceof ConflictError ? 'debug' : 'warn';
      this.#context.log[level]({ problem: messageOf(error) }, `Cannot ${verb} the Lease`);
      return undefined;
    }
  }

  async #take(): Promise<boolean> {
    const { kubernetes, clock, settings } = this.#context;
    const lease = await this.#read();
    const now = clock.now();
    if (lease && !this.#isFree(lease, now)) return false;
    // Counting from the time keeps epochs rising even when the Lease has been deleted.
    const epoch = Math.max(epochOf(lease) + 1, this.#epoch + 1, Math.floor(now / SECOND));
    const annotations = { [LeaseAnnotation.epoch]: String(epoch) };
    const spec = {
      holderIdentity: settings.identity,
      leaseDurationSeconds: LEASE_DURATION / SECOND,
      acquireTime: toMicroTime(now),
      renewTime: toMicroTime(now),
      leaseTransitions: lease ? (lease.spec?.leaseTransitions ?? 0) + 1 : 0,
    };
    if (!lease) await kubernetes.create(Kinds.lease, { metadata: { ...this.#ref, annotations }, spec });
    else if (!(await this.#write(lease, spec, annotations))) return false;
    this.#epoch = epoch;
    this.#renewedAt = now;
    this.#snapshotRequest = lease?.metadata.annotations?.[LeaseAnnotation.snapshotWanted];
    return true;
  }

  #isFree({ spec }: Lease, now: number): boolean {
    if (!spec?.holderIdentity || spec.holderIdentity === this.#context.settings.identity) return true;
    const renewal = `${spec.holderIdentity} ${spec.renewTime}`;
    if (this.#observed?.renewal !== renewal) this.#observed = { renewal, at: now };
    return now - this.#observed.at >= LEASE_DURATION;
  }

  async #renew(onSnapshotWanted: () => void): Promise<boolean> {
    const lease = await this.#read();
    if (!lease || !this.#isOurs(lease)) return false;
    const request = lease.metadata.annotations?.[LeaseAnnotation.snapshotWanted];
    if (request !== this.#snapshotRequest) onSnapshotWanted();
    this.#snapshotRequest = request;
    const now = this.#context.clock.now();
    if (now - this.#renewedAt < RENEW_INTERVAL) return true;
    const renewed = await this.#write(lease, { renewTime: toMicroTime(now) });
    if (renewed) this.#renewedAt = now;
    return renewed;
  }

  #isOurs(lease: Lease): boolean {
    return lease.spec?.holderIdentity === this.#context.settings.identity && epochOf(lease) === this.#epoch;
  }

  async #read(): Promise<Lease | undefined> {
    const object = await this.#context.kubernetes.get(Kinds.lease, this.#ref);
    return object && compiledWhenBusy(leaseSchema).parse(object);
  }

  async #write({ metadata: { resourceVersion } }: Lease, spec: object, annotations?: object): Promise<boolean> {
    const patch = { metadata: { resourceVersion, ...(annotations && { annotations }) }, spec };
    return (await this.#context.kubernetes.patch(Kinds.lease, this.#ref, patch)) !== undefined;
  }
}
