// Limits count a node until the next census, which a pool at its limit would otherwise wait two minutes for.
import { SECOND } from '../../shared/base/time.ts';
import { isEnding } from '../../shared/domain/claims/claim.ts';
import type { Round } from './plan-round.ts';

/** A census reads every claim. */
const CENSUS_PACE = 30 * SECOND;

/** Keep one for the life of the process. What a new one has not seen is left to the regular census. */
export class FreedRoom {
  #ending = new Set<string>();
  #isUncounted = false;
  #countedAt = 0;

  /** True when pods were left out, and nodes have gone that the limits may still count. */
  wantsCensus({ situation, plan }: Round, now: number): boolean {
    const ending = new Set(situation.ledger.active.filter(isEnding).map(({ name }) => name));
    this.#isUncounted ||= [...this.#ending].some((name) => !ending.has(name));
    this.#ending = ending;
    if (!this.#isUncounted || plan.unplaced.length === 0 || now < this.#countedAt + CENSUS_PACE) return false;
    this.#isUncounted = false;
    this.#countedAt = now;
    return true;
  }
}
