import { MINUTE, SECOND } from '../base/time.ts';
import { requestSnapshot } from '../cluster/request-snapshot.ts';
import type { PriceTable } from '../domain/catalogue/prices.ts';
import { usageWithNodes } from '../domain/claims/unrecorded-usage.ts';
import { type PlanningInputs, planningInputsOf } from '../domain/demand/growable-pools.ts';
import type { Classes } from '../domain/demand/orders.ts';
import { prepaidLeft } from '../domain/demand/prepaid-left.ts';
import type { ClusterView } from '../domain/model/cluster-view.ts';
import type { Services } from '../services/services.ts';
import { type Failure, parkedClaims } from '../state/failures.ts';
import { type PoolTroubles, readPoolTroubles } from '../state/pool-health.ts';
import type { LedgerState } from '../state/purchasing.ts';
import { checkAgain } from './check-again.ts';

/** The forwarder speaks once a minute at least, so a cut this old means that it or the topic is down. */
export const MAX_CUT_AGE = 5 * MINUTE;

/** Everything that a decision to buy rests on. */
export interface Situation extends PlanningInputs, PoolTroubles {
  ledger: LedgerState;
  view: ClusterView;
  classes: Classes;
  prices: PriceTable;
  /** By claim name: why its launch waits in a dead-letter queue. */
  parked: ReadonlyMap<string, Failure>;
}

/** Undefined while there is no fresh cut or no catalogue. It asks for what is missing, whose arrival is an event. */
export async function readSituation(services: Services): Promise<Situation | undefined> {
  const { clock, options, log, publish } = services;
  // The ledger comes first, so the cut is at least as new as the one that any of its claims was planned on.
  const recorded = await services.purchasing.readLedger();
  const view = await services.cuts.latest();
  if (!view || clock.now() - view.takenAt > MAX_CUT_AGE) {
    log.debug('No fresh cut to decide on');
    await requestSnapshot(services);
    return undefined;
  }
  const [supply, troubles] = await Promise.all([services.supply.load(view.overlays), readPoolTroubles(services)]);
  if (!supply) {
    await publish(checkAgain({ type: 'catalogue.wanted', data: {} }, clock.now(), 2 * SECOND));
    return undefined;
  }
  const { classes, quota, prices } = supply;
  const ledger = { ...recorded, usage: usageWithNodes(recorded.usage, recorded.active, view.nodes, prices) };
  const { active, usage } = ledger;
  const unlaunched = active.filter(({ phase }) => phase === 'planned' || phase === 'launching');
  const parked = unlaunched.length > 0 ? await parkedClaims(services, unlaunched) : new Map<string, Failure>();
  const facts = {
    view,
    classes,
    quota,
    active,
    parked: new Set(parked.keys()),
    usage,
    ...troubles,
    ceilings: options.limits,
    prepaid: prepaidLeft(view, active, prices, clock.now()),
    now: clock.now(),
  };
  return { ledger, view, classes, prices, ...troubles, parked, ...planningInputsOf(facts, options.planning) };
}
