import { MINUTE, SECOND } from '../base/time.ts';
import { requestSnapshot } from '../cluster/request-snapshot.ts';
import { usageWithNodes } from '../domain/claims/unrecorded-usage.ts';
import { type Prospects, prospectsOf } from '../domain/demand/growable-pools.ts';
import type { Classes } from '../domain/demand/orders.ts';
import type { ClusterView } from '../domain/model/cluster-view.ts';
import type { Services } from '../ports/services.ts';
import { Cuts } from '../state/cuts.ts';
import { type PoolTroubles, readPoolTroubles } from '../state/pool-health.ts';
import { Supply } from '../state/supply.ts';
import { checkAgain } from './check-again.ts';
import { type Books, Purchasing } from './purchasing.ts';

/** The forwarder speaks once a minute at least, so a cut this old means that it or the topic is down. */
const MAX_CUT_AGE = 5 * MINUTE;

/** Everything that a decision to buy rests on. */
export interface Situation extends Prospects {
  books: Books;
  view: ClusterView;
  classes: Classes;
  health: PoolTroubles['health'];
}

/** Keep one for the life of the process: it caches the decoded cut and the catalogue. */
export class SituationReader {
  readonly cuts: Cuts;
  readonly purchasing: Purchasing;
  readonly #services: Services;
  readonly #supply: Supply;

  constructor(services: Services) {
    this.#services = services;
    this.cuts = new Cuts(services);
    this.purchasing = new Purchasing(services);
    this.#supply = new Supply(services);
  }

  /** Undefined while there is no fresh cut or no catalogue. It asks for what is missing, whose arrival is an event. */
  async read(): Promise<Situation | undefined> {
    const { clock, options, log, publish } = this.#services;
    // The books come first, so the cut is at least as new as the one that any of their claims was planned on.
    const recorded = await this.purchasing.openBooks();
    const view = await this.cuts.latest();
    if (!view || clock.now() - view.takenAt > MAX_CUT_AGE) {
      log.debug('No fresh cut to decide on');
      await requestSnapshot(this.#services);
      return undefined;
    }
    const [supply, troubles] = await Promise.all([this.#supply.load(view.overlays), readPoolTroubles(this.#services)]);
    if (!supply) {
      await publish(checkAgain({ type: 'catalogue.wanted', data: {} }, clock.now(), 2 * SECOND));
      return undefined;
    }
    const { classes, quota, prices } = supply;
    const books = { ...recorded, usage: usageWithNodes(recorded.usage, recorded.active, view.nodes, prices) };
    const { active, usage } = books;
    const facts = { view, classes, quota, active, usage, ...troubles, ceilings: options.limits, now: clock.now() };
    return { books, view, classes, health: troubles.health, ...prospectsOf(facts, options.planning) };
  }
}
