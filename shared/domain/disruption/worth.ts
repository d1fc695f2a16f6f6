// An eviction has a price. A move is made when what it is likely to save is worth what it costs to make.
import { DAY, HOUR, MINUTE } from '../../base/time.ts';

/** A launch may fail, and its node starts with cold caches. */
const EVICTIONS_PER_LAUNCH = 1;
/** About how long a replacement and the node that it replaces are both billed. */
const OVERLAP = 5 * MINUTE;
/** Room that has stayed idle for a few minutes is no longer a gap between two pods, and counts for this long. */
const SETTLED_HORIZON = 1.5 * HOUR;
const SETTLES_IN = 8 * MINUTE;
/** Beyond that, it is expected to last this share of its age more. */
const AGE_SHARE = 0.25;
const LONGEST_WAIT = 30 * DAY;

export interface MoveCost {
  /** Pods, each weighed by its priority and deletion cost. */
  evictions: number;
  launches: number;
  /** USD per hour of what is launched. */
  newCost: number;
}

/** For how long waste of this age is likely to go on. */
function horizonOf(age: number): number {
  return SETTLED_HORIZON * Math.min(1, age / SETTLES_IN) + AGE_SHARE * age;
}

/** USD. Nothing at a price of 0, where any saving will do. */
export function costOfMoving({ evictions, launches, newCost }: MoveCost, evictionPrice: number): number {
  if (evictionPrice === 0) return 0;
  return evictionPrice * (evictions + EVICTIONS_PER_LAUNCH * launches) + (newCost * OVERLAP) / HOUR;
}

/** How much longer waste of this age must last before `saving`, in USD per hour, is worth `cost`. 0 when it is now. */
export function waitUntilWorth(saving: number, cost: number, age: number): number {
  let wait = 0;
  while ((saving * horizonOf(age + wait)) / HOUR < cost && wait < LONGEST_WAIT) wait += MINUTE + wait / 10;
  return Math.round(wait);
}
