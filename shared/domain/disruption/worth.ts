// An eviction has a price. A move is made when what it is likely to save is worth what it costs to make.
import { DAY, HOUR, MINUTE } from '../../base/time.ts';

/** A launch may fail, and its node starts with cold caches. */
const EVICTIONS_PER_LAUNCH = 1;
/** About how long a replacement and the node that it replaces are both billed. */
const OVERLAP = 5 * MINUTE;
/** Room that has been idle for less is only a gap between two pods. */
const SETTLES_IN = 3 * MINUTE;
/** How long idle room is counted on to last in a pool that has just had to grow, and in one that has not for `CALM_AFTER`. */
const SHORT_HORIZON = 1.25 * HOUR;
const CALM_HORIZON = 2.5 * HOUR;
const CALM_AFTER = 3 * HOUR;
/** Room that has been idle for longer than a night is likely to last as long again. */
const LASTING_AFTER = 8 * HOUR;
const LONGEST_WAIT = 30 * DAY;

export interface MoveCost {
  /** Pods, each weighed by its priority and deletion cost. */
  evictions: number;
  launches: number;
  /** USD per hour of what is launched. */
  newCost: number;
}

export interface WasteAge {
  /** For how long the nodes have had their idle room. */
  idleFor: number;
  /** For how long their pool has bought nothing for waiting pods. */
  calmFor: number;
}

/** For how long the waste is likely to go on, once another `wait` has passed. */
function horizonOf({ idleFor, calmFor }: WasteAge, wait: number): number {
  const settled = Math.min(1, (idleFor + wait) / SETTLES_IN);
  const calm = Math.min(1, (calmFor + wait) / CALM_AFTER);
  return (
    settled * (SHORT_HORIZON + calm * (CALM_HORIZON - SHORT_HORIZON)) + Math.max(0, idleFor + wait - LASTING_AFTER)
  );
}

/** USD. Nothing at a price of 0, where any saving will do. */
export function costOfMoving({ evictions, launches, newCost }: MoveCost, evictionPrice: number): number {
  if (evictionPrice === 0) return 0;
  return evictionPrice * (evictions + EVICTIONS_PER_LAUNCH * launches) + (newCost * OVERLAP) / HOUR;
}

/** How much longer waste of this age must last before `saving`, in USD per hour, is worth `cost`. 0 when it is now. */
export function waitUntilWorth(saving: number, cost: number, age: WasteAge): number {
  let wait = 0;
  while ((saving * horizonOf(age, wait)) / HOUR < cost && wait < LONGEST_WAIT) wait += MINUTE + wait / 10;
  return Math.round(wait);
}
