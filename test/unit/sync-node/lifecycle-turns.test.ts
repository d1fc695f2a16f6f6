import { describe, expect, it } from 'vitest';
import { oneAtATime } from '../../../functions/sync-node/one-at-a-time.ts';
import { VirtualClock } from '../../../local/virtual-clock.ts';

function rig(width: number, failsAt?: number) {
  const clock = new VirtualClock(0);
  const starts: [string, number][] = [];
  const ask = oneAtATime(async (name) => {
    const startedAt = clock.now();
    starts.push([name, startedAt]);
    await clock.sleep(10);
    if (startedAt === failsAt) throw new Error('failed');
  }, width);
  const askAt = (at: number, name: string) =>
    clock
      .sleep(at)
      .then(() => ask(name))
      .then(() => clock.now(), String);
  return { starts, askAt, run: (asks: Promise<unknown>[]) => clock.run(Promise.all(asks)) };
}

describe('oneAtATime', () => {
  it('gives all who ask during a run one more run, which starts after they asked', async () => {
    const { starts, askAt, run } = rig(8);
    expect(await run([askAt(0, 'a'), askAt(2, 'a'), askAt(4, 'a'), askAt(4, 'b')])).toEqual([10, 20, 20, 14]);
    expect(starts.map(([name]) => name)).toEqual(['a', 'b', 'a']);
  });

  it('fails only those who shared the failed run', async () => {
    const { askAt, run } = rig(8, 0);
    expect(await run([askAt(0, 'a'), askAt(2, 'a')])).toEqual(['Error: failed', 20]);
  });

  it('runs no more names at once than its width', async () => {
    const { askAt, run } = rig(2);
    expect(await run(['a', 'b', 'c'].map((name) => askAt(0, name)))).toEqual([10, 10, 20]);
  });
});
