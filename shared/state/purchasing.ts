import type { Logger } from 'pino';
import { ConflictError, retryOnConflict } from '../base/errors.ts';
import { inParallel } from '../base/parallel.ts';
import type { Random } from '../base/random.ts';
import { randomText } from '../base/random.ts';
import { type Claim, describeChoice, type Order } from '../domain/claims/claim.ts';
import {
  type Admission,
  addCommit,
  admit,
  currentUsage,
  EMPTY_LEDGER,
  expandCommit,
  type Ledger,
  ledgerSchema,
  splitIntoCommits,
  withoutIdleSlots,
} from '../domain/claims/ledger.ts';
import { settle } from '../domain/claims/transitions.ts';
import { type Limits, type Usage, usageOf } from '../domain/claims/usage.ts';
import { totalCount } from '../domain/model/resources.ts';
import type { OutgoingEvent } from '../events/events.ts';
import { currentInvocation } from '../telemetry/invocation.ts';
import type { Claims } from './claims.ts';
import { Collection, type StateAccess, type Versioned } from './collection.ts';
import { migrateLedger } from './format-2.ts';

const KEY = 'ledger';
const COMMIT_ID_LENGTH = 7;
const PARALLEL_WRITES = 16;
// A message costs a credit and one more for each subscription's rule, of the 1,000 a second that all senders share.
const ANNOUNCE_BATCH = 25;
const ANNOUNCE_PAUSE = 375;

interface Needs extends StateAccess {
  claims: Claims;
  random: Random;
  log: Logger;
  publish(...events: OutgoingEvent[]): Promise<void>;
}

/** The state that a purchase is decided on. A commit made from it fails if anyone has bought since. */
export interface LedgerState {
  stored: Versioned<Ledger>;
  /** Claims that are starting, newly open or terminating. */
  active: Claim[];
  usage: Usage;
}

export interface Purchase {
  claims: Claim[];
  refused: Admission['refused'];
}

/** The one way to buy a node, whatever the cause. */
export class Purchasing {
  readonly #services: Needs;
  readonly #ledger: Collection<Ledger>;

  constructor(services: Needs) {
    this.#services = services;
    this.#ledger = new Collection(services, {
      container: 'state',
      kind: 'ledger',
      formatVersion: 2,
      migrate: migrateLedger,
      schema: ledgerSchema,
    });
  }

  /** The ledger is read before the claims, so its etag vouches for them. */
  async readLedger(): Promise<LedgerState> {
    const ledger = await this.#readFinished();
    const active = await this.#services.claims.listActive();
    return { stored: ledger, active, usage: currentUsage(ledger.value, active) };
  }

  /**
   * Buys what the limits allow; with `allOrNothing`, nothing unless they allow it all. ConflictError means that someone
   * else bought first: read the ledger and decide again. A large purchase is several commits, and may stop between two.
   */
  async buy(
    state: LedgerState,
    orders: readonly Order[],
    limits: Limits,
    { allOrNothing = false } = {},
  ): Promise<Purchase> {
    const { admitted, refused } = admit(orders, state.usage, limits);
    const claims: Claim[] = [];
    if (allOrNothing && refused.length > 0) return { claims, refused };
    const { clock, random } = this.#services;
    let ledger = { ...state.stored, value: withoutIdleSlots(state.stored.value, state.active) };
    for (const committed of splitIntoCommits(admitted)) {
      if (claims.length > 0) await clock.sleep(ANNOUNCE_PAUSE);
      const commit = {
        id: randomText(random, COMMIT_ID_LENGTH),
        now: clock.now(),
        traceparent: currentInvocation()?.traceparent,
      };
      const next = addCommit(ledger.value, committed, commit);
      const finished = await this.#finish(await this.#ledger.replace(ledger, next));
      claims.push(...finished.claims);
      ledger = finished.ledger;
    }
    return { claims, refused };
  }

  /** Counts every claim afresh, which frees the room of those that have gone, and settles those that are old enough. */
  async takeCensus(): Promise<Claim[]> {
    const { clock } = this.#services;
    const { live, asOf } = await retryOnConflict(async () => {
      const ledger = await this.#readFinished();
      const claims = await this.#services.claims.listLive();
      const { census } = ledger.value;
      const usage = usageOf(claims);
      const newest = claims.reduce((latest, claim) => Math.max(latest, claim.createdAt + 1), census.asOf);
      const next = { asOf: newest, usage };
      if (JSON.stringify(next) !== JSON.stringify(census))
        await this.#ledger.replace(ledger, { ...ledger.value, census: next });
      return { live: claims, asOf: newest };
    });
    const settleIfDue = (claim: Claim): Claim | undefined => settle(claim, clock.now());
    const due = live.filter((claim) => claim.createdAt < asOf && settleIfDue(claim));
    await inParallel(due, PARALLEL_WRITES, ({ name }) => this.#services.claims.change(name, settleIfDue));
    return live;
  }

  #readFinished(): Promise<Versioned<Ledger>> {
    return retryOnConflict(async () => {
      const ledger = (await this.#ledger.get(KEY)) ?? (await this.#ledger.create(KEY, EMPTY_LEDGER));
      if (!ledger.value.openCommit) return ledger;
      return (await this.#finish(ledger, await this.#services.claims.listActive())).ledger;
    });
  }

  /**
   * Expands the open commit, announces its claims, and only then closes it, so a crash at any point loses nothing.
   * `stored` holds the claims that an earlier try made, so that each try has less to do than the last.
   */
  async #finish(
    ledger: Versioned<Ledger>,
    stored: readonly Claim[] = [],
  ): Promise<{ ledger: Versioned<Ledger>; claims: Claim[] }> {
    const { openCommit, ...closed } = ledger.value;
    if (!openCommit) return { ledger, claims: [] };
    const claims = expandCommit(openCommit);
    const known = new Map(stored.map((claim) => [claim.name, claim]));
    const owed = claims.filter(({ name }) => (known.get(name)?.phase ?? 'planned') === 'planned');
    const batches = Array.from(
      { length: Math.ceil(owed.length / ANNOUNCE_BATCH) },
      (_, index) => index * ANNOUNCE_BATCH,
    );
    await inParallel(batches, 1, async (start) => {
      if (start > 0) await this.#services.clock.sleep(ANNOUNCE_PAUSE);
      await this.#announce(owed.slice(start, start + ANNOUNCE_BATCH), known);
    });
    return { ledger: await this.#ledger.replace(ledger, closed), claims };
  }

  /** Those that could be stored are announced, whatever became of the others. */
  async #announce(claims: readonly Claim[], known: ReadonlyMap<string, Claim>): Promise<void> {
    const stored = new Set<string>();
    try {
      await inParallel(claims, PARALLEL_WRITES, async (claim) => {
        if (!known.has(claim.name)) await this.#create(claim);
        stored.add(claim.name);
      });
    } finally {
      await this.#services.publish(
        ...claims
          .filter(({ name }) => stored.has(name))
          .map(({ name, notBefore }) => ({
            type: 'claim.planned' as const,
            data: { claim: name },
            at: notBefore,
            key: name,
          })),
      );
    }
  }

  async #create(claim: Claim): Promise<void> {
    try {
      await this.#services.claims.create(claim);
    } catch (error) {
      if (error instanceof ConflictError) return;
      throw error;
    }
    const { name, pool, choice, pods, reason, traceparent } = claim;
    const offering = describeChoice(choice);
    const fields = {
      event: 'claim-planned',
      claim: name,
      pool,
      offering,
      price: choice.price + (choice.extras ?? 0),
      pods: totalCount(pods),
    };
    this.#services.log.info({ ...fields, reason, traceparent }, `Bought ${name}: ${offering}`);
  }
}
