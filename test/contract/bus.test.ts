import { describe, expect, it, onTestFinished } from 'vitest';
import { Broker } from '../../local/service-bus/broker.ts';
import { memoryDeadLetters } from '../../local/service-bus/memory-dead-letters.ts';
import { connectPublisher } from '../../shared/adapters/service-bus/connect.ts';
import { systemClock } from '../../shared/base/clock.ts';
import topology from '../../shared/events/topology.json' with { type: 'json' };
import { connectBus, failEverything, message, messages, waitingIn } from '../support/bus.ts';
import { serveBroker } from '../wire/servers/service-bus.ts';

async function inMemory(options = {}) {
  const broker = new Broker({ clock: systemClock, creditsPerSecond: Number.POSITIVE_INFINITY, ...options });
  onTestFinished(() => broker.close());
  return { broker, publisher: broker, deadLetters: memoryDeadLetters(broker) };
}

async function overTheWire(options = {}) {
  const { broker } = await inMemory(options);
  const served = await serveBroker(broker);
  const { client, deadLetters } = connectBus(served);
  onTestFinished(() => client.close().then(served.close));
  return { broker, served, client, publisher: connectPublisher(client), deadLetters };
}

const idsIn = (broker, name) => waitingIn(broker, name).map(({ messageId }) => messageId);

describe.each([
  ['the broker in memory', inMemory],
  ['the Service Bus adapters', overTheWire],
])('%s', (_name, connect) => {
  it('routes by type and target, and drops a repeated id', async () => {
    const { broker, publisher } = await connect();
    const aimed = (id, target) => message(id, '', { properties: { type: 'claim.planned', target } });
    await publisher.send([message('a'), aimed('b', 'create-vm'), aimed('c', 'delete-vm'), message('d', 'cut.part')]);
    await publisher.send([message('a')]);
    const routed = ['create-vm', 'delete-vm', 'plan-nodes'].map((name) => idsIn(broker, name));
    expect(routed).toEqual([['a', 'b'], [], ['d']]);
    expect(waitingIn(broker, 'plan-nodes')[0]).toMatchObject({ sessionId: 'prod', body: Buffer.from('{"id":"d"}') });
  });

  it('holds back only the scheduled message of a batch', async () => {
    const { broker, publisher } = await connect();
    const later = (id, ms) => message(id, 'claim.planned', { deliverAt: Date.now() + ms });
    await publisher.send([later('far', 3_600_000), later('soon', 200), message('now')]);
    await expect.poll(() => idsIn(broker, 'create-vm').sort(), { timeout: 20_000 }).toEqual(['now', 'soon']);
    expect(broker.scheduled).toBe(1);
  });

  it('splits any amount into batches, in order', async () => {
    const { broker, publisher } = await connect();
    const sizes = [261_600, 130_600, 130_600, 130_000, 130_000, ...new Array(120).fill(5000)];
    const all = sizes.map((size, index) => message(`m-${index}`, 'cut.part', { body: 'x'.repeat(size) }));
    await publisher.send(all);
    expect(idsIn(broker, 'plan-nodes')).toEqual(all.map(({ messageId }) => messageId));
  });

  it('refuses a message over 256 KB, and an id over 128 characters', async () => {
    const { broker, publisher } = await connect();
    const large = message('a', 'cut.part', { body: 'x'.repeat(256 * 1024) });
    await expect(publisher.send([message('b'), large])).rejects.toMatchObject({ code: 'MessageTooLarge' });
    await expect(publisher.send([message('x'.repeat(129))])).rejects.toMatchObject({ code: 'BadMessage' });
    expect(broker.counts.sent).toBe(0);
  });

  it('waits out throttling and loses nothing', async () => {
    const { broker, publisher } = await connect({ creditsPerSecond: 1000 });
    await Promise.all([publisher.send(messages(100)), publisher.send(messages(100, 'claim.planned', 'n'))]);
    expect(idsIn(broker, 'create-vm')).toHaveLength(200);
    expect(broker.credits.spent).toBe(200 * (1 + topology.subscriptions.length));
    expect(broker.credits.peakPerSecond).toBeLessThanOrEqual(1000);
  });

  it('peeks, locks, completes and puts back dead letters, and counts them', async () => {
    const { broker, publisher, deadLetters } = await connect();
    await publisher.send(messages(3, 'cut.part'));
    failEverything(broker, 'plan-nodes');
    await publisher.send([message('live', 'cut.part')]);
    expect(await deadLetters.depths()).toContainEqual({ subscription: 'plan-nodes', active: 1, deadLetters: 3 });
    const [first, second] = await deadLetters.peek('plan-nodes', 0);
    expect(first).toMatchObject({ messageId: 'm-0', sessionId: 'prod', deadLetterReason: 'MaxDeliveryCountExceeded' });
    expect(first.properties).toEqual({ type: 'cut.part', target: 'all' });
    expect(await deadLetters.peek('plan-nodes', second.sequenceNumber)).toHaveLength(2);

    const reader = deadLetters.read('plan-nodes');
    await (await reader.receive(2))[1].complete();
    await reader.close();
    const again = deadLetters.read('plan-nodes');
    expect((await again.receive(2)).map(({ letter }) => letter.messageId)).toEqual(['m-0', 'm-2']);
    await again.close();
  });

  it('names a subscription that does not exist', async () => {
    const { deadLetters } = await connect();
    await expect(deadLetters.peek('nothing', 0)).rejects.toMatchObject({ code: 'MessagingEntityNotFound' });
  });
});

describe('the AMQP front', () => {
  it('renews a lock, and refuses to settle once it has ended', async () => {
    const { broker, client } = await overTheWire();
    await broker.send([message('a')]);
    const receiver = client.createReceiver('joiner', 'create-vm', { maxAutoLockRenewalDurationInMs: 0 });
    const [first] = await receiver.receiveMessages(1);
    expect(Number(await receiver.renewMessageLock(first))).toBeGreaterThan(Date.now());
    broker.faults.loseLockAfter = () => 0;
    await receiver.abandonMessage(first);
    const [second] = await receiver.receiveMessages(1);
    expect([first.deliveryCount, second.deliveryCount]).toEqual([0, 1]);
    await expect(receiver.completeMessage(second)).rejects.toMatchObject({ code: 'MessageLockLost' });
  });

  it('gives a session to a waiting receiver, and to no receiver without sessions', async () => {
    const { broker, client } = await overTheWire();
    const waiting = client.acceptNextSession('joiner', 'plan-nodes');
    await expect(client.createReceiver('joiner', 'plan-nodes').receiveMessages(1)).rejects.toThrow('requires sessions');
    await broker.send([message('a', 'cut.part')]);
    const session = await waiting;
    expect(session.sessionId).toBe('prod');
    expect(Number(await session.renewSessionLock())).toBeGreaterThan(Date.now());
    const [received] = await session.receiveMessages(1);
    await session.deadLetterMessage(received, { deadLetterReason: 'Mine', deadLetterErrorDescription: 'Why' });
    expect(broker.deadLetters()).toMatchObject([{ subscription: 'plan-nodes', deadLetterReason: 'Mine' }]);
  });

  it('is reached again after a dropped connection, and is a passing failure when it is down', async () => {
    const { broker, served, publisher } = await overTheWire();
    await publisher.send([message('a')]);
    served.dropConnections();
    // A send that starts before the SDK notices is rescued only by its time-out.
    await systemClock.sleep(300);
    await publisher.send([message('b')]);
    expect(idsIn(broker, 'create-vm')).toEqual(['a', 'b']);
    await served.close();
    await systemClock.sleep(300);
    await expect(publisher.send([message('c')])).rejects.toMatchObject({ name: 'TransientError' });
  });
});
