import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { describe, expect, it, onTestFinished } from 'vitest';
import { MemoryStore } from '../../local/cosmos/memory-store.ts';
import { Broker } from '../../local/service-bus/broker.ts';
import { connectStore } from '../../shared/adapters/cosmos/connect.ts';
import { systemClock as clock } from '../../shared/base/clock.ts';
import { failureKey, failures } from '../../shared/state/failures.ts';
import { connectBus, dlq, failEverything, messages, waitingIn } from '../support/bus.ts';
import { serveCosmos } from './servers/cosmos.ts';
import { serveBroker } from './servers/service-bus.ts';

async function setUp() {
  // At the Standard tier's rate these would take a minute. The same logic meets that limit in virtual time.
  const broker = new Broker({ clock, creditsPerSecond: Number.POSITIVE_INFINITY });
  const served = await serveBroker(broker);
  const { client, deadLetters } = connectBus(served);
  onTestFinished(() => client.close().then(served.close));
  return { broker, served, access: { deadLetters, clock, store: new MemoryStore({ clock }) } };
}

describe('joiner dlq over the real SDKs', () => {
  it('lists the stored cause, and replays a malformed body byte for byte in its session', async () => {
    const { broker, access } = await setUp();
    const cosmos = await serveCosmos();
    onTestFinished(cosmos.close);
    const real = { ...access, store: connectStore({ ...cosmos, cluster: 'prod' }) };
    const body = Buffer.from([0x7b, 0xff, 0x00]);
    await broker.sendRaw([
      { messageId: 'a/1', sessionId: 'prod', body, properties: { type: 'cut.part', target: 'all' } },
    ]);
    failEverything(broker, 'plan-nodes');
    const failure = { function: 'plan-nodes', messageId: 'a/1', code: 'MalformedMessage', message: 'Not JSON', at: 0 };
    await failures(real).put(failureKey('plan-nodes', 'a/1'), failure);

    expect((await dlq(real, ['list'])).stdout).toMatch(/plan-nodes +1 +MalformedMessage.*\n +Not JSON/);
    expect(await dlq(real, ['replay'])).toMatchObject({ code: 0, stdout: '1 dead letter replayed.\n' });
    const [replayed] = waitingIn(broker, 'plan-nodes');
    expect(replayed).toMatchObject({ sessionId: 'prod', body });
    expect(replayed.properties).toEqual({ type: 'cut.part', target: 'plan-nodes', replayOf: 'a/1' });
    expect([broker.deadLetters(), await failures(real).list()]).toEqual([[], []]);
  });

  it('reaches a message behind more skipped ones than one receiver can hold', async () => {
    const { broker, access } = await setUp();
    await broker.send(messages(2200));
    failEverything(broker, 'create-vm');
    expect(await dlq(access, ['replay', 'm-2199'])).toMatchObject({ code: 0 });
    expect(waitingIn(broker, 'create-vm')).toMatchObject([{ properties: { replayOf: 'm-2199' } }]);
    const { dead } = broker.subscription('create-vm');
    expect([dead.depth, dead.receive().message.messageId]).toEqual([2199, 'm-0']);
  });

  it('loses none of 5,000 when a replay is killed half-way, and doubles none', async () => {
    const { broker, served, access } = await setUp();
    await broker.send(messages(5000));
    failEverything(broker, 'create-vm');
    const script = new URL('../support/replay-process.ts', import.meta.url).pathname;
    const child = spawn(process.execPath, ['--import', 'tsx', script, served.connectionString], { stdio: 'inherit' });
    onTestFinished(() => void child.kill('SIGKILL'));
    let sent = 0;
    // At the worst moment: the topic has the batch, and its dead letters are not yet completed.
    broker.onSend(() => ++sent === 2500 && child.kill('SIGKILL'));
    expect(await once(child, 'exit')).toEqual([null, 'SIGKILL']);
    expect(broker.deadLetters().length).toBeGreaterThan(2500);

    expect(await dlq(access, ['replay'])).toMatchObject({ code: 0 });
    const replayed = waitingIn(broker, 'create-vm').map(({ properties }) => properties.replayOf);
    expect(replayed.sort()).toEqual(
      messages(5000)
        .map(({ messageId }) => messageId)
        .sort(),
    );
    expect(broker.deadLetters()).toEqual([]);
    expect(broker.counts.duplicates).toBeGreaterThan(0);
  });
});
