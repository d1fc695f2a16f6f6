import pino from 'pino';
import { describe, expect, it } from 'vitest';
import { MemoryStore } from '../../../local/cosmos/memory-store.ts';
import { seededRandom } from '../../../local/seeded-random.ts';
import { VirtualClock } from '../../../local/virtual-clock.ts';
import { ConflictError, TransientError } from '../../../shared/base/errors.ts';
import { addCommit, admit, EMPTY_LEDGER, expandCommit } from '../../../shared/domain/claims/ledger.ts';
import { vmName } from '../../../shared/domain/claims/names.ts';
import { markGone, terminate } from '../../../shared/domain/claims/transitions.ts';
import { NO_USAGE, quotaLeft } from '../../../shared/domain/claims/usage.ts';
import { Claims } from '../../../shared/state/claims.ts';
import { Purchasing } from '../../../shared/state/purchasing.ts';
import { aChoice, aClaim, anOrder } from '../../support/claims.ts';

const NO_LIMITS = { pools: new Map() };
const orders = (count, overrides = {}) => Array.from({ length: count }, () => anOrder(overrides));

function setUp() {
  const clock = new VirtualClock();
  const announced = [];
  const store = new MemoryStore({ clock });
  const services = {
    clock,
    store,
    claims: new Claims({ clock, store }),
    random: seededRandom(1),
    log: pino({ level: 'silent' }),
    publish: async (...events) => void announced.push(...events),
  };
  return { clock, services, announced, purchasing: new Purchasing(services), claims: services.claims };
}

describe('admission', () => {
  it.each([
    [{ maxVcpus: 10 }, "the deployment's ceiling of 10 vCPUs"],
    [{ maxHourlyCost: 0.4 }, "the deployment's ceiling of $0.4 an hour, at list prices"],
    [{ pools: new Map([['default', { nodes: 2 }]]) }, 'the nodes limit of pool default'],
  ])('stops at %o', (limit, words) => {
    const { admitted, refused } = admit(orders(3), NO_USAGE, { ...NO_LIMITS, ...limit });
    expect(admitted).toHaveLength(2);
    expect(refused.map((each) => each.limit)).toEqual([words]);
  });

  it('refuses a gang as a whole, and gives its room to the orders behind it', () => {
    const wanted = [...orders(3, { gang: 'PodGroup ml/train' }), ...orders(2)];
    const { admitted, refused } = admit(wanted, NO_USAGE, { ...NO_LIMITS, maxVcpus: 10 });
    expect([admitted, refused.length]).toEqual([orders(2), 3]);
  });

  it('charges the list price, whatever an overlay says', () => {
    const free = anOrder({ choice: aChoice(4, { price: 0 }) });
    expect(admit([free], NO_USAGE, { ...NO_LIMITS, maxHourlyCost: 0.1 }).admitted).toEqual([]);
  });

  it('keeps a larger fallback only while the room left after all first choices allows it', () => {
    const { admitted } = admit(orders(2, { fallbacks: [aChoice(8)] }), NO_USAGE, { ...NO_LIMITS, maxVcpus: 12 });
    expect(admitted.map((order) => order.fallbacks.length)).toEqual([1, 0]);
  });

  it('takes from quota only the claims that its reading cannot have seen', () => {
    const claims = [aClaim(), aClaim({ phase: 'launched', attempt: { number: 1, requestedAt: 50 } })];
    const left = quotaLeft({ regional: 20, families: { standarddsv5family: 6 }, readAt: 100 }, claims);
    expect(left).toEqual({ regional: 16, spot: undefined, families: { standarddsv5family: 2 } });
  });
});

describe('a commit', () => {
  it('holds equal orders once, and paces launches after a first burst', () => {
    const { openCommit } = addCommit(EMPTY_LEDGER, orders(100), { id: 'abc', now: 1_000_000 });
    const claims = expandCommit(openCommit);
    expect(openCommit.orders).toHaveLength(1);
    expect(new Set(claims.map((claim) => claim.name)).size).toBe(100);
    expect(claims.filter((claim) => claim.notBefore < 1_000_000)).toHaveLength(50);
    expect(claims[99].notBefore - claims[68].notBefore).toBeCloseTo(10_000, -1);
  });

  it("keeps launches with a public IP within Azure's 1,000 network writes in 5 minutes", () => {
    const commit = { id: 'a', now: 1_000_000 };
    const first = addCommit(EMPTY_LEDGER, orders(400, { publicIp: true }), commit);
    const second = addCommit(first, orders(400, { publicIp: true }), { ...commit, id: 'b' });
    const claims = [first, second].flatMap(({ openCommit }) => expandCommit(openCommit));
    expect(claims.filter(({ notBefore }) => notBefore < commit.now + 299_900)).toHaveLength(490);
  });
});

describe('purchasing', () => {
  it('lets only one of two planners buy on the same ledger', async () => {
    const { purchasing, claims } = setUp();
    const [first, second] = [await purchasing.readLedger(), await purchasing.readLedger()];
    await purchasing.buy(first, orders(2), NO_LIMITS);
    await expect(purchasing.buy(second, orders(2), NO_LIMITS)).rejects.toThrow(ConflictError);
    expect(await claims.listLive()).toHaveLength(2);
  });

  it('finishes a commit that a crash left open, without bringing back a claim that has gone', async () => {
    const { services, purchasing, claims, announced, clock } = setUp();
    const crashing = new Purchasing({ ...services, publish: () => Promise.reject(new TransientError('down')) });
    await expect(crashing.buy(await crashing.readLedger(), orders(3), NO_LIMITS)).rejects.toThrow('down');
    const [gone] = await claims.listActive();
    await claims.change(gone.name, (claim) =>
      markGone(terminate(claim, { reason: 'x', message: 'x' }, 0), clock.now()),
    );

    const ledger = await purchasing.readLedger();
    expect(announced).toHaveLength(3);
    expect(ledger.active).toHaveLength(2);
    expect(ledger.stored.value.openCommit).toBeUndefined();
  });

  it('splits a large purchase into commits', async () => {
    const { purchasing, clock } = setUp();
    const { claims } = await clock.run(purchasing.buy(await purchasing.readLedger(), orders(250), NO_LIMITS));
    expect(new Set(claims.map((claim) => claim.name)).size).toBe(250);
  });

  it('keeps each commit within what Cosmos stores, however large the template', async () => {
    const { purchasing, clock } = setUp();
    const template = { ...anOrder().template, annotations: { note: 'é'.repeat(20_000) } };
    const distinct = Array.from({ length: 100 }, (_, index) => anOrder({ template, pods: { [index]: 1 } }));
    const { claims } = await clock.run(purchasing.buy(await purchasing.readLedger(), distinct, NO_LIMITS));
    expect(claims.map(({ pods }) => pods)).toEqual(distinct.map(({ pods }) => pods));
  });

  it('does not settle a claim on which a move reserved room during the census', async () => {
    const { purchasing, claims, clock } = setUp();
    for (const name of ['source', 'target'])
      await claims.create(aClaim({ name, phase: 'open', openedAt: 0, attempt: { number: 1 } }));
    const reserved = { reservation: { moveId: 'move', sources: [vmName('source', 1)], pods: { web: 3 } } };
    const listLive = claims.listLive.bind(claims);
    claims.listLive = () => listLive().finally(() => claims.change('target', (claim) => ({ ...claim, ...reserved })));
    await clock.run(purchasing.takeCensus());
    expect([await claims.get('source'), await claims.get('target')]).toMatchObject([{ settled: true }, reserved]);
    expect((await claims.get('target'))?.settled).toBeUndefined();
  });

  it('raises the version of a claim that changes twice in a millisecond', async () => {
    const { claims } = setUp();
    await claims.create(aClaim());
    const touch = async () => (await claims.change(aClaim().name, (claim) => claim)).updatedAt;
    expect(await touch()).toBeLessThan(await touch());
  });

  it('gives back the launch slots of claims that were dropped while they queued', async () => {
    const { purchasing, claims, clock } = setUp();
    const queued = await clock.run(purchasing.buy(await purchasing.readLedger(), orders(300), NO_LIMITS));
    for (const { name } of queued.claims)
      await claims.change(name, (claim) => terminate(claim, { reason: 'x', message: 'x' }, 0));
    const [next] = (await purchasing.buy(await purchasing.readLedger(), orders(1), NO_LIMITS)).claims;
    expect(next.notBefore).toBeLessThanOrEqual(clock.now());
  });

  it('counts each claim once across a census, and frees its room at the next', async () => {
    const { purchasing, claims, clock } = setUp();
    const [old] = (await purchasing.buy(await purchasing.readLedger(), orders(1), NO_LIMITS)).claims;
    await claims.change(old.name, (claim) => ({ ...claim, phase: 'open', openedAt: clock.now() }));
    await clock.advance(11 * 60_000);
    await purchasing.takeCensus();
    await purchasing.buy(await purchasing.readLedger(), orders(1), NO_LIMITS);

    const ledger = await purchasing.readLedger();
    expect(ledger.active).toHaveLength(1);
    expect(ledger.usage.vcpus).toBe(8);

    await claims.change(old.name, (claim) => markGone(terminate(claim, { reason: 'x', message: 'x' }, 0), clock.now()));
    await purchasing.takeCensus();
    expect((await purchasing.readLedger()).usage.vcpus).toBe(4);
  });
});
