import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { seededRandom } from '../../local/seeded-random.ts';
import { VirtualClock } from '../../local/virtual-clock.ts';

describe('VirtualClock', () => {
  it('wakes sleepers in order of time, then of creation, whichever are aborted', async () => {
    const sleeps = fc.array(fc.record({ ms: fc.nat(20), aborted: fc.boolean() }), { maxLength: 60, size: 'max' });
    const property = fc.asyncProperty(sleeps, async (all) => {
      const clock = new VirtualClock(0);
      const woken: number[][] = [];
      const aborts = all.map(({ ms, aborted }, index) => {
        const controller = new AbortController();
        void clock.sleep(ms, controller.signal).then(() => aborted || woken.push([clock.now(), index]));
        return () => aborted && controller.abort();
      });
      for (const abort of aborts) abort();
      const kept = all.flatMap(({ ms, aborted }, index) => (aborted ? [] : [[ms, index]]));
      expect(clock.pendingTimers).toBe(kept.length);
      await clock.advance(20);
      expect(woken).toEqual(kept.sort((a, b) => a[0] - b[0]));
    });
    await fc.assert(property, { seed: 1 });
  });

  it('lets a long chain of promises settle before time moves', async () => {
    const clock = new VirtualClock(0);
    void clock.sleep(1);
    const chain = async () => {
      for (let step = 0; step < 10_000; step++) await undefined;
      return clock.now();
    };
    expect(await clock.run(chain())).toBe(0);
  });

  it('stops when the condition holds, or at the limit', async () => {
    const clock = new VirtualClock(0);
    let done = false;
    void clock.sleep(500).then(() => {
      done = true;
    });
    expect([await clock.runUntil(() => done, 100), clock.now()]).toEqual([false, 100]);
    expect([await clock.runUntil(() => done, 1000), clock.now()]).toEqual([true, 500]);
  });

  it('passes on a rejection, and reports a promise that nothing can settle', async () => {
    const clock = new VirtualClock(0);
    await expect(clock.run(clock.sleep(5).then(() => Promise.reject(new Error('late'))))).rejects.toThrow('late');
    await expect(clock.run(new Promise(() => {}))).rejects.toThrow('no timer is left');
  });
});

describe('seededRandom', () => {
  const draw = (random, count = 20) => Array.from({ length: count }, () => random.below(10));

  it('repeats for a seed and differs between seeds', () => {
    expect(draw(seededRandom(1))).toEqual(draw(seededRandom(1)));
    expect(draw(seededRandom(1))).not.toEqual(draw(seededRandom(2)));
  });

  it('keeps a named stream apart from every other', () => {
    const used = seededRandom(1);
    const others = [draw(used), draw(used.stream('other'))];
    const stream = draw(used.stream('faults'));
    expect(stream).toEqual(draw(seededRandom(1).stream('faults')));
    expect(others).not.toContainEqual(stream);
  });

  it('draws evenly below its bound', () => {
    const counts = new Array(10).fill(0);
    for (const value of draw(seededRandom(7), 50_000)) counts[value]++;
    expect(counts.filter((count) => Math.abs(count - 5000) < 250)).toHaveLength(counts.length);
  });
});
