import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { seededRandom } from '../../local/seeded-random.ts';
import { LastingError } from '../../shared/base/errors.ts';
import { openMessage, toMessage } from '../../shared/events/envelope.ts';
import { eventSchemas } from '../../shared/events/events.ts';
import { matchesRule, ruleText } from '../../shared/events/rules.ts';
import topology from '../../shared/events/topology.json' with { type: 'json' };

const sender = { cluster: 'prod', now: 1000, random: seededRandom(1) };
const event = { type: 'claim.planned', data: { claim: 'default-abc' } } as const;
const { body } = toMessage(event, sender);

describe('the envelope', () => {
  it('carries an event, its trace and its retries through JSON', () => {
    const sent = toMessage(event, { ...sender, traceparent: 'trace' }, { target: 'create-vm', retries: 2 });
    expect(sent.properties).toEqual({ type: 'claim.planned', target: 'create-vm' });
    const opened = openMessage(JSON.parse(JSON.stringify(sent.body)), 'prod');
    expect(opened).toEqual({ event, sentAt: 1000, retries: 2, traceparent: 'trace' });
  });

  it('shares an id only between events with one key in one cluster', () => {
    const id = (key, cluster = 'prod') => toMessage({ ...event, key }, { ...sender, cluster }).messageId;
    expect(id('a')).toBe(id('a'));
    expect(new Set([id('a'), id('b'), id('a', 'test'), id(undefined), id(undefined)]).size).toBe(5);
  });

  it('schedules only for the future', () => {
    expect([1000, 1001].map((at) => toMessage({ ...event, at }, sender).deliverAt)).toEqual([undefined, 1001]);
  });

  it.each([
    [{ source: '/clusters/other' }, 'this deployment serves prod'],
    [{ type: 'dev.joiner.constructor' }, 'Unknown event type'],
    [{ data: {} }, 'Bad data in claim.planned'],
    [{ formatversion: 99 }, 'later release'],
  ])('names the cause of %j', (change, cause) => {
    expect(() => openMessage({ ...body, ...change }, 'prod')).toThrow(cause);
  });

  it('refuses anything else as a lasting failure', () => {
    const property = fc.property(fc.anything(), (value) => {
      expect(() => openMessage(value, 'prod')).toThrow(LastingError);
    });
    fc.assert(property, { seed: 1 });
  });
});

describe('the rules', () => {
  it('reads as Service Bus SQL, within its length limit', () => {
    const text = ruleText({ name: 'create-vm', sessions: false, types: ['a.b', 'c'] });
    expect(text).toBe("type IN ('a.b', 'c') AND target IN ('all', 'create-vm')");
    expect(topology.subscriptions.filter((spec) => ruleText(spec).length > 1024)).toEqual([]);
  });

  it.each(Object.keys(eventSchemas))('routes %s to some subscription', (type) => {
    expect(topology.subscriptions.some((spec) => matchesRule(spec, { type, target: 'all' }))).toBe(true);
  });
});
