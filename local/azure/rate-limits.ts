import type { Clock } from '../../shared/base/clock.ts';
import { MINUTE, SECOND } from '../../shared/base/time.ts';
import { ArmFault } from './protocol.ts';

/** Each bucket's capacity, and its refill in a minute. */
const LIMITS = {
  reads: [250, 25 * 60],
  writes: [200, 10 * 60],
  deletes: [200, 10 * 60],
  networkReads: [10_000, 2000],
  networkWrites: [1000, 200],
  vmCreates: [1500, 500],
  vmUpdates: [1500, 500],
  vmDeletes: [1500, 500],
  vmGets: [24_000, 8000],
  vmLists: [900, 300],
} as const;
type Limit = keyof typeof LIMITS;

const ONE_VM_LIMITS: Partial<Record<Limit, readonly [number, number]>> = {
  vmCreates: [12, 4],
  vmUpdates: [12, 4],
  vmDeletes: [12, 4],
  vmGets: [36, 12],
};
const VM_LIMITS: Readonly<Record<string, Limit>> = {
  PUT: 'vmCreates',
  PATCH: 'vmUpdates',
  DELETE: 'vmDeletes',
  GET: 'vmGets',
};

function vmLimitOf(method: string, path: string): { limit: Limit; vm?: string } | undefined {
  const match = /\/microsoft\.compute\/virtualmachines(?:\/([^/]+)(\/extensions\/[^/]+)?)?$/.exec(path);
  if (!match) return undefined;
  const [, vm, extension] = match;
  if (!vm) return { limit: 'vmLists' };
  return { limit: extension ? 'vmUpdates' : (VM_LIMITS[method] ?? 'vmUpdates'), vm };
}

/** ARM's token buckets for one principal, then those of Network and Compute. */
export class RateLimits {
  readonly #clock: Clock;
  readonly #buckets = new Map<string, { tokens: number; at: number }>();

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  /** Throws a 429 when a bucket is empty. */
  admit(method: string, path: string): void {
    const kind = method === 'GET' ? 'reads' : method === 'DELETE' ? 'deletes' : 'writes';
    this.#take(kind, LIMITS[kind], 'SubscriptionRequestsThrottled');
    const lowered = path.toLowerCase();
    if (lowered.includes('/providers/microsoft.network/')) {
      const limit = method === 'GET' ? 'networkReads' : 'networkWrites';
      this.#take(limit, LIMITS[limit], 'TooManyRequests');
    }
    const compute = vmLimitOf(method, lowered);
    if (!compute) return;
    const forOneVm = ONE_VM_LIMITS[compute.limit];
    // Compute throttles under the code that it also uses for quota.
    if (forOneVm) this.#take(`${compute.limit} of ${compute.vm}`, forOneVm, 'OperationNotAllowed');
    this.#take(compute.limit, LIMITS[compute.limit], 'OperationNotAllowed');
  }

  #take(name: string, [capacity, perMinute]: readonly [number, number], code: string): void {
    const now = this.#clock.now();
    const last = this.#buckets.get(name);
    const tokens = last ? Math.min(capacity, last.tokens + ((now - last.at) * perMinute) / MINUTE) : capacity;
    // The margin is for rounding, so that a caller who waited exactly as told is let in.
    if (tokens < 1 - 1e-9) {
      const seconds = Math.ceil(((1 - tokens) * MINUTE) / perMinute / SECOND);
      throw new ArmFault(
        429,
        code,
        `Too many requests (${name}). Please try again after '${seconds}' seconds.`,
        seconds,
      );
    }
    this.#buckets.set(name, { tokens: tokens - 1, at: now });
  }
}
