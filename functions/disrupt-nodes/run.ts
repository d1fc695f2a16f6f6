import type { Fleet } from '../../shared/domain/disruption/fleet.ts';
import type { Services } from '../../shared/services/services.ts';
import type { MoveStore } from '../../shared/state/moves.ts';
import type { LedgerState } from '../../shared/state/purchasing.ts';

export const PARALLEL_CALLS = 16;

/** What one invocation has read. */
export interface DisruptionRun {
  services: Services;
  ledger: LedgerState;
  store: MoveStore;
  fleet: Fleet;
  /** Why nothing may be disrupted now. */
  withheld?: string;
}
