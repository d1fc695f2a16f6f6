import type { Clock } from '../../shared/base/clock.ts';
import { SECOND } from '../../shared/base/time.ts';
import { countOf } from '../output.ts';

export interface Wait {
  /** How long it may go on with nothing going. */
  patience: number;
  report(text: string): void;
}

const LOOK_EVERY = 15 * SECOND;
const MOST_NAMED = 5;

/** Asks `whatIsLeft` until it names nothing. `advice` goes in the error at the deadline. */
export async function waitUntilGone(
  clock: Clock,
  { patience, report }: Wait,
  { noun, advice }: { noun: string; advice: string },
  whatIsLeft: () => Promise<string[]>,
): Promise<void> {
  let reported = 0;
  let fewest = { count: Infinity, at: clock.now() };
  for (let left = await whatIsLeft(); left.length > 0; left = await whatIsLeft()) {
    const names = left.slice(0, MOST_NAMED).join(', ') + (left.length > MOST_NAMED ? ' and more' : '');
    const text = `${countOf(left.length, noun)} (${names})`;
    if (left.length < fewest.count) fewest = { count: left.length, at: clock.now() };
    if (clock.now() >= fewest.at + patience)
      throw new Error(`Gave up waiting for ${text}. ${advice} Then run this again.`);
    if (left.length !== reported) report(`Waiting for ${text}`);
    reported = left.length;
    await clock.sleep(LOOK_EVERY);
  }
}
