import { z } from 'zod';
import { SECOND } from '../../base/time.ts';
import { type Claim, isEnding, type Order, orderSchema } from './claim.ts';
import { claimName } from './names.ts';
import { newClaim } from './transitions.ts';
import { addCharge, brokenLimit, chargeOf, type Limits, NO_USAGE, type Usage, usageOf, usageSchema } from './usage.ts';

const MAX_CLAIMS_PER_COMMIT = 100;
/** Keeps the ledger far below Cosmos's 2 MB: each distinct order holds a copy of its pool's template. */
const MAX_COMMIT_BYTES = 512 * 1024;

// A slot is one network write, of which Azure allows 1,000 in 5 minutes.
const LAUNCH_GAP = SECOND / 3.1;
// With up to three writes each, this many fit in ARM's bucket of 200.
const LAUNCH_BURST = 50;

/** USD per hour. Shares of a commitment are not exact. */
const COVER_TOLERANCE = 1e-6;

const commitSchema = z.object({
  id: z.string(),
  at: z.number(),
  firstSlot: z.number(),
  traceparent: z.string().optional(),
  orders: z.array(z.object({ order: orderSchema, count: z.int().positive() })),
});
export type Commit = z.infer<typeof commitSchema>;

export const ledgerSchema = z.object({
  /** Bought, and perhaps not yet expanded into claims. Whoever finds it finishes it before buying more. */
  openCommit: commitSchema.optional(),
  nextSlot: z.number(),
  /**
   * What the claims created before `asOf` used when they were last counted. Charges only ever shrink, so it stays an
   * upper bound, and a plan need not read thousands of settled claims.
   */
  census: z.object({ asOf: z.number(), usage: usageSchema }),
});
export type Ledger = z.infer<typeof ledgerSchema>;

export const EMPTY_LEDGER: Ledger = { nextSlot: 0, census: { asOf: 0, usage: NO_USAGE } };

/** `active` must hold every claim that has not settled, read after the ledger. */
export function currentUsage(ledger: Ledger, active: readonly Claim[]): Usage {
  const { asOf, usage } = ledger.census;
  return usageOf(
    active.filter((claim) => claim.createdAt >= asOf),
    usage,
  );
}

export interface Admission {
  admitted: Order[];
  refused: { order: Order; limit: string }[];
}

/** Enforces the limits, on a gang as a whole. First choices come first; fallbacks are kept as far as the room that is left allows. */
export function admit(orders: readonly Order[], usage: Usage, limits: Limits): Admission {
  const refused: Admission['refused'] = [];
  let used = usage;
  const covers = limits.prepaid?.coverOf(orders.map(({ choice }) => choice));
  const affordable = orders.filter((order, at) => {
    const next = addCharge(used, order.pool, order.choice.charge);
    const isUncovered = (order.prepaidPerHour ?? 0) > (covers?.[at] ?? 0) + COVER_TOLERANCE;
    const limit = isUncovered ? 'what is left of the commitments' : brokenLimit(next, limits, order.pool);
    if (limit === undefined) used = next;
    else refused.push({ order, limit });
    return limit === undefined;
  });
  const broken = refused.find(({ order }) => order.gang);
  if (broken) {
    const {
      order: { gang },
      limit,
    } = broken;
    const others = admit(
      orders.filter((order) => order.gang !== gang),
      usage,
      limits,
    );
    const whole = orders.filter((order) => order.gang === gang).map((order) => ({ order, limit }));
    return { admitted: others.admitted, refused: [...whole, ...others.refused] };
  }
  const admitted = affordable.map((order) => {
    const others = addCharge(used, order.pool, order.choice.charge, -1);
    const usageWith = (fallbacks: Order['fallbacks']): Usage =>
      addCharge(others, order.pool, chargeOf({ choice: order.choice, fallbacks }));
    const fallbacks: Order['fallbacks'] = [];
    for (const fallback of order.fallbacks) {
      if (brokenLimit(usageWith([...fallbacks, fallback]), limits, order.pool) === undefined) fallbacks.push(fallback);
    }
    used = usageWith(fallbacks);
    return { ...order, fallbacks };
  });
  return { admitted, refused };
}

function countRuns(orders: readonly Order[]): Commit['orders'] {
  const runs = new Map<string, { order: Order; count: number }>();
  for (const order of orders) {
    const key = JSON.stringify(order);
    const run = runs.get(key) ?? { order, count: 0 };
    runs.set(key, { order, count: run.count + 1 });
  }
  return [...runs.values()];
}

/** Splits a purchase, in order, into as few commits as fit. */
export function splitIntoCommits(orders: readonly Order[]): Order[][] {
  const commits: Order[][] = [];
  let open = { orders: [] as Order[], distinct: new Set<string>(), bytes: Infinity };
  for (const order of orders) {
    const json = JSON.stringify(order);
    const bytes = Buffer.byteLength(json);
    const isFull = !open.distinct.has(json) && open.bytes + bytes > MAX_COMMIT_BYTES;
    if (isFull || open.orders.length === MAX_CLAIMS_PER_COMMIT) {
      open = { orders: [], distinct: new Set(), bytes: 0 };
      commits.push(open.orders);
    }
    if (!open.distinct.has(json)) open.bytes += bytes;
    open.distinct.add(json);
    open.orders.push(order);
  }
  return commits;
}

/** A launch writes a NIC, and perhaps a public IP. */
function slotsOf({ publicIp }: Order): number {
  return publicIp ? 2 : 1;
}

/** Claims that were dropped while they queued give their launch slots back. */
export function withoutIdleSlots(ledger: Ledger, active: readonly Claim[]): Ledger {
  const taken = active.filter((claim) => claim.attempt !== undefined || !isEnding(claim));
  const end = taken.reduce((latest, claim) => Math.max(latest, claim.notBefore + 1 + slotsOf(claim) * LAUNCH_GAP), 0);
  return { ...ledger, nextSlot: Math.min(ledger.nextSlot, end) };
}

/** As many of the first orders as can launch within `wait`, behind those that come `before`. */
export function launchableWithin(
  wait: number,
  orders: readonly Order[],
  before: readonly Order[],
  ledger: Ledger,
  now: number,
): Order[] {
  const firstSlot = Math.max(ledger.nextSlot, now - LAUNCH_BURST * LAUNCH_GAP);
  let slots = (now + wait - firstSlot) / LAUNCH_GAP - before.reduce((sum, order) => sum + slotsOf(order), 0);
  return orders.filter((order) => {
    slots -= slotsOf(order);
    return slots >= 0;
  });
}

export function addCommit(
  ledger: Ledger,
  orders: readonly Order[],
  { id, now, traceparent }: { id: string; now: number; traceparent?: string },
): Ledger {
  const firstSlot = Math.max(ledger.nextSlot, now - LAUNCH_BURST * LAUNCH_GAP);
  // Never before the census, or an instance with a slow clock would buy claims that nothing counts.
  const at = Math.max(now, ledger.census.asOf);
  return {
    ...ledger,
    nextSlot: firstSlot + orders.reduce((slots, order) => slots + slotsOf(order), 0) * LAUNCH_GAP,
    openCommit: { id, at, firstSlot, traceparent, orders: countRuns(orders) },
  };
}

/** The same commit always gives the same claims, under the same names. */
export function expandCommit({ id, at, firstSlot, traceparent, orders }: Commit): Claim[] {
  let slot = 0;
  return orders
    .flatMap(({ order, count }) => Array.from({ length: count }, () => order))
    .map((order, index) => {
      const notBefore = Math.floor(firstSlot + slot * LAUNCH_GAP);
      slot += slotsOf(order);
      return newClaim(order, { name: claimName(order.pool, id, index), createdAt: at, notBefore, traceparent });
    });
}
