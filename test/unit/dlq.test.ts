import { mkdtemp, readFile, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import fc from 'fast-check';
import { describe, expect, it, onTestFinished } from 'vitest';
import { asOperator, readDeployment } from '../../cli/connect.ts';
import { toFilter } from '../../cli/dlq/actions.ts';
import { replayDeadLetters } from '../../cli/dlq/replay.ts';
import { MemoryStore } from '../../local/cosmos/memory-store.ts';
import { LocalHost } from '../../local/host/local-host.ts';
import { Broker } from '../../local/service-bus/broker.ts';
import { memoryDeadLetters } from '../../local/service-bus/memory-dead-letters.ts';
import { localSettings } from '../../local/settings.ts';
import { VirtualClock } from '../../local/virtual-clock.ts';
import { DAY, HOUR, MINUTE } from '../../shared/base/time.ts';
import { failureKey, failures } from '../../shared/state/failures.ts';
import { dlq, failEverything, message, messages, waitingIn } from '../support/bus.ts';

async function scratchFile(name) {
  const folder = await mkdtemp(join(tmpdir(), 'joiner-dlq-'));
  onTestFinished(() => rm(folder, { recursive: true }));
  return join(folder, name);
}

function connect() {
  const clock = new VirtualClock(10 * DAY);
  const broker = new Broker({ clock });
  return {
    clock,
    broker,
    access: { clock, store: new MemoryStore({ clock }), deadLetters: memoryDeadLetters(broker) },
  };
}

/** Three launches that lack two permissions, and a cut with no stored cause. */
async function setUp() {
  const { clock, broker, access } = connect();
  await broker.send([...messages(3), message('cut', 'cut.part')]);
  for (const name of ['create-vm', 'plan-nodes']) failEverything(broker, name);
  for (const [index, action] of ['virtualMachines/write', 'virtualMachines/write', 'subnets/join/action'].entries()) {
    const [messageId, claim] = [`m-${index}`, `pool-${'xyz'[index]}`];
    const cause = { code: 'AuthorizationFailed', message: `${claim} may not ${action} on /subscriptions/1/${index}` };
    const at = clock.now() - index * DAY - HOUR;
    await failures(access).put(failureKey('create-vm', messageId), {
      function: 'create-vm',
      messageId,
      claim,
      at,
      ...cause,
    });
  }
  const left = () =>
    broker
      .deadLetters()
      .map(({ messageId }) => messageId)
      .sort();
  return { broker, access, left };
}

describe('joiner dlq', () => {
  it("groups by real cause, and falls back to the broker's reason", async () => {
    const { access } = await setUp();
    const { total, groups } = JSON.parse((await dlq(access, ['list', '-o', 'json'])).stdout);
    expect(total).toBe(4);
    expect(groups).toMatchObject([
      { function: 'create-vm', count: 2, message: expect.stringContaining('virtualMachines/write') },
      { function: 'create-vm', count: 1, message: expect.stringContaining('subnets/join/action') },
      { function: 'plan-nodes', count: 1, cause: 'MaxDeliveryCountExceeded' },
    ]);
    expect((await dlq(access, ['show', 'm-1'])).stdout).toMatch(/Claim: +pool-y.*AuthorizationFailed.*"id": "m-1"/s);
  });

  it.each([
    [['--function', 'Create-VM'], ['cut']],
    [
      ['--cause', 'SUBNETS/join'],
      ['cut', 'm-0', 'm-1'],
    ],
    [
      ['--older-than', '1d'],
      ['cut', 'm-0'],
    ],
    [
      ['--newer-than', '1d2h', '--older-than', '30m'],
      ['cut', 'm-2'],
    ],
    [
      ['m-1', 'cut'],
      ['m-0', 'm-2'],
    ],
    [['--dry-run'], ['cut', 'm-0', 'm-1', 'm-2']],
  ])('replays %j and leaves the rest, with their causes', async (args, expected) => {
    const { broker, access, left } = await setUp();
    expect((await dlq(access, ['replay', ...args])).code).toBe(0);
    expect(left()).toEqual(expected);
    expect(broker.counts.sent).toBe(4 + 4 - expected.length);
    const records = (await failures(access).list()).map(({ value }) => value.messageId);
    expect(records).toEqual(expected.filter((id) => id !== 'cut'));
  });

  it.each([
    [['--function', 'create'], 'Choose from'],
    [['--older-than', '5'], '--older-than: "5" is not an age'],
    [['--cause', ''], '--cause: it is empty'],
    [['m-9'], 'has the id m-9'],
    [[], 'Add --yes'],
  ])('refuses to discard %j', async (args, cause) => {
    const { access, left } = await setUp();
    expect(await dlq(access, ['discard', ...args])).toMatchObject({ code: 2, stderr: expect.stringContaining(cause) });
    expect(left()).toHaveLength(4);
  });

  it('reads any age made of days, hours and minutes', () => {
    const property = fc.property(fc.nat(999), fc.nat(99), fc.nat(99), (d, h, m) => {
      expect(toFilter({ olderThan: `${d}d${h}H${m}m` }, []).olderThanMs).toBe(d * DAY + h * HOUR + m * MINUTE);
    });
    fc.assert(property, { seed: 1 });
  });

  it.each([
    ['Y\n', 0, 0],
    ['\n', 1, 4],
    ['', 1, 4],
  ])('asks before it discards, and heeds %j', async (typed, code, remaining) => {
    const { access, left } = await setUp();
    expect(await dlq(access, ['discard'], typed)).toMatchObject({ code, stderr: expect.stringContaining('[y/N]') });
    expect(left()).toHaveLength(remaining);
  });

  it('saves before it discards, never over a file, and releases parked claims', async () => {
    const { broker, access, left } = await setUp();
    const path = await scratchFile('saved.jsonl');
    await dlq(access, ['discard', '--yes', '--save', path, '--function', 'create-vm']);
    expect(await dlq(access, ['discard', '--yes', '--save', path])).toMatchObject({ code: 2 });
    const saved = (await readFile(path, 'utf8')).trim().split('\n').map(JSON.parse);
    expect(saved.map(({ body }) => body.id)).toEqual(['m-0', 'm-1', 'm-2']);
    expect([left(), await failures(access).list(), broker.isIdle]).toEqual([['cut'], [], true]);
  });

  it('keeps every dead letter and cause when the topic refuses', async () => {
    const { access, left } = await setUp();
    const deadLetters = { ...access.deadLetters, send: () => Promise.reject(new Error('Refused')) };
    expect((await dlq({ ...access, deadLetters }, ['replay'])).code).toBe(1);
    expect([left().length, (await failures(access).list()).length]).toEqual([4, 3]);
  });

  it('fails when another run holds a message', async () => {
    const { broker, access } = await setUp();
    await access.deadLetters.read('create-vm').receive(1);
    const { code, stdout } = await dlq(access, ['replay', '-o', 'json']);
    expect([code, JSON.parse(stdout)]).toMatchObject([1, { replayed: 3, missed: 1 }]);
    expect(waitingIn(broker, 'create-vm')).toHaveLength(2);
  });

  it("ends when every replay fails again, within the Standard tier's credits", async () => {
    const { clock, broker, access } = connect();
    const host = new LocalHost({ broker, clock });
    const failure = new Error('Still no');
    const handler = () => Promise.reject(failure);
    host.serviceBusTopic('create-vm', {
      connection: 'BUS',
      topicName: 'joiner',
      subscriptionName: 'create-vm',
      handler,
    });
    host.start();
    await clock.run(broker.send(messages(600)));
    await clock.advance(MINUTE);
    expect(await clock.run(replayDeadLetters(access))).toEqual({ done: 600, missed: 0 });
    await clock.advance(MINUTE);
    expect(new Set(broker.deadLetters().map(({ properties }) => properties.replayOf)).size).toBe(600);
    expect(broker.counts.sent).toBe(1200);
  });
});

describe("a deployment's settings", () => {
  async function read(text) {
    const settings = await scratchFile('settings.json');
    await writeFile(settings, text);
    return readDeployment({ settings }, localSettings({ MAX_VCPUS: '1' })).then(({ options }) => options);
  }

  it('takes the file over the environment, as Windows and people write it', async () => {
    const options = await read('\uFEFF{\r\n// Ours\r\n"Values": {"MAX_VCPUS": 64, "NOMINATE_PODS": false,}}\r\n');
    expect(options).toMatchObject({ limits: { maxVcpus: 64 }, planning: { nominatePods: false } });
    expect(options.cluster.name).toBe(localSettings().CLUSTER_NAME);
  });

  it.each([
    ['', 'settings.json'],
    ['{"MAX_VCPUS": 1}', 'under "Values"'],
    ['{"Values": {\n"MAX_VCPUS": []}}', 'settings.json:2: MAX_VCPUS must be text'],
    ['{"Values": {"MAX_VCPUS": "many"}}', 'settings.json: MAX_VCPUS:'],
    ['{"IsEncrypted": true, "Values": {}}', 'encrypted'],
  ])('names what is wrong with %j', async (text, cause) => {
    await expect(read(text)).rejects.toMatchObject({ name: 'InputError', message: expect.stringContaining(cause) });
  });

  it('signs in once for each scope, and does not retry a refusal', async () => {
    const asked = [];
    const credential = asOperator({
      async getToken(scope) {
        asked.push(scope);
        if (scope === 'refused') throw new Error("Please run 'az login'");
        return { token: 'stub', expiresOnTimestamp: Date.now() + HOUR };
      },
    });
    await Promise.all(['a', 'a', 'b', 'a'].map((scope) => credential.getToken(scope)));
    expect(asked).toEqual(['a', 'b']);
    await expect(credential.getToken('refused')).rejects.toMatchObject({ code: 'NotSignedIn' });
  });
});
