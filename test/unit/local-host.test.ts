import { describe, expect, it } from 'vitest';
import { LocalHost } from '../../local/host/local-host.ts';
import { Broker } from '../../local/service-bus/broker.ts';
import { VirtualClock } from '../../local/virtual-clock.ts';
import { MINUTE, SECOND } from '../../shared/base/time.ts';
import { message, messages, waitingIn } from '../support/bus.ts';

function setUp(faults = {}) {
  const clock = new VirtualClock(0);
  const broker = new Broker({ clock, faults });
  const host = new LocalHost({ broker, clock });
  const on = (name, handler, more = {}) => {
    const trigger = { connection: 'BUS', topicName: 'joiner', subscriptionName: name };
    host.serviceBusTopic(name, { ...trigger, isSessionsEnabled: name === 'plan-nodes', handler, ...more });
  };
  const seen = { ids: [], running: 0, most: 0 };
  const slowly = async ({ id }) => {
    seen.ids.push(id);
    seen.most = Math.max(seen.most, ++seen.running);
    await clock.sleep(100);
    seen.running--;
  };
  const play = async (sent, ms = MINUTE) => {
    host.start();
    await Promise.all([broker.send(sent), clock.advance(ms)]);
  };
  return { clock, broker, host, on, seen, slowly, play };
}

describe('LocalHost on the broker', () => {
  it.each([
    ['create-vm', 'claim.planned', 16],
    ['plan-nodes', 'cut.part', 1],
  ])('feeds %s in order, with %s, %i at a time, and then holds no timer', async (name, type, most) => {
    const { clock, broker, on, seen, slowly, play } = setUp();
    on(name, slowly);
    await play(messages(300, type));
    expect(seen).toMatchObject({ most, ids: messages(300).map(({ messageId }) => messageId) });
    expect(broker.counts.throttled).toBeGreaterThan(0);
    expect([broker.isIdle, clock.pendingTimers]).toEqual([true, 0]);
  });

  it('waits for credits to receive with', async () => {
    const { clock, broker, host, on } = setUp();
    const times = [];
    on('plan-nodes', () => times.push(clock.now()));
    await broker.send(messages(2, 'cut.part'));
    broker.charge(999 - broker.credits.spent);
    host.start();
    await clock.advance(MINUTE);
    expect(times).toEqual([0, 1000]);
  });

  it('serves an abandoned message again first, until it is dead-lettered', async () => {
    const { broker, on, play } = setUp();
    const seen = [];
    on('plan-nodes', ({ id }, { triggerMetadata }) => {
      seen.push(`${id}${triggerMetadata.deliveryCount}`);
      if (id === 'a') throw new Error('no');
    });
    await play([message('a', 'cut.part'), message('b', 'cut.part')]);
    expect(seen).toEqual(['a1', 'a2', 'a3', 'a4', 'a5', 'b1']);
    expect(broker.deadLetters()).toMatchObject([{ messageId: 'a', deadLetterReason: 'MaxDeliveryCountExceeded' }]);
  });

  it('runs two handlers at once when a session lock is lost', async () => {
    const { broker, on, seen, slowly, play } = setUp({
      loseLockAfter: (one) => (one.deliveryCount > 1 ? undefined : 10),
    });
    on('plan-nodes', slowly);
    await play([message('a', 'cut.part')]);
    expect([seen.ids, seen.most, broker.isIdle]).toEqual([['a', 'a'], 2, true]);
  });

  it.each([
    ['between heartbeats', 30 * SECOND, 0],
    ['just after a message', SECOND, 5 * MINUTE],
  ])('goes on planning when an instance is drained %s', async (_, drainAfter, wait) => {
    const { clock, broker, host, on, play } = setUp();
    const times = [];
    on('plan-nodes', () => times.push(clock.now()));
    await play([message('a', 'cut.part')], drainAfter);
    host.replaceInstances();
    await clock.advance(MINUTE - drainAfter);
    await play([message('b', 'cut.part')], 30 * MINUTE);
    expect([times, broker.isIdle]).toEqual([[0, MINUTE + wait], true]);
  });

  it("renews a session's lock through the longest invocation", async () => {
    const { clock, broker, host, on, play } = setUp();
    on('plan-nodes', () => clock.sleep(4 * MINUTE - SECOND));
    await play([message('a', 'cut.part')], 10 * MINUTE);
    expect([host.executions.get('plan-nodes'), broker.isIdle]).toEqual([1, true]);
  });

  it('doubles, delays and loses copies as it is told', async () => {
    const copies = { a: [500, 900], b: [], c: [0] };
    const { on, seen, slowly, play } = setUp({ copies: ({ messageId }) => copies[messageId] });
    on('create-vm', slowly);
    await play([message('a'), message('b'), message('c')]);
    expect(seen.ids).toEqual(['c', 'a', 'a']);
  });

  it('gives up on a handler at functionTimeout, and delivers again', async () => {
    const { clock, host, on, play } = setUp();
    const times = [];
    on('create-vm', () => (times.push(clock.now()) === 1 ? new Promise(() => {}) : undefined));
    await play([message('a')], 10 * MINUTE);
    expect([times, host.busy]).toEqual([[0, 4 * MINUTE], false]);
  });

  it('ends a lock after five minutes, and forgets an id after ten', async () => {
    const { clock, broker } = setUp();
    await broker.send([message('a')]);
    const { active } = broker.subscription('create-vm');
    const received = active.receive();
    await clock.advance(5 * MINUTE);
    expect(active.complete(received)).toBe(false);
    await broker.send([message('a')]);
    await clock.advance(5 * MINUTE);
    await broker.send([message('a')]);
    expect(waitingIn(broker, 'create-vm').map(({ deliveryCount }) => deliveryCount)).toEqual([1, 0]);
  });

  it('refuses a trigger that the topic cannot serve', () => {
    const { on } = setUp();
    expect(() => on('nothing', () => {})).toThrow('could not be found');
    expect(() => on('plan-nodes', () => {}, { isSessionsEnabled: false })).toThrow('isSessionsEnabled must be true');
  });

  it('runs a timer on its schedule until it is stopped', async () => {
    const { clock, host, play } = setUp();
    const minutes = [];
    host.timer('sweep', { schedule: '0 */5 * * * *', handler: () => minutes.push(clock.now() / MINUTE) });
    await play([], 16 * MINUTE);
    host.stop();
    await clock.advance(60 * MINUTE);
    expect([minutes, host.executions.get('sweep'), clock.pendingTimers]).toEqual([[5, 10, 15], 3, 0]);
  });

  it('answers HTTP', async () => {
    const { host } = setUp();
    host.http('health', { methods: ['GET'], handler: () => ({ status: 503, jsonBody: { ok: false } }) });
    const response = await host.invokeHttp('health');
    expect([response.status, await response.json()]).toEqual([503, { ok: false }]);
    expect((await host.invokeHttp('health', { method: 'POST' })).status).toBe(404);
  });
});
