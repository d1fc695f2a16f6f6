import type { Timer } from '@azure/functions';
import { Cron } from 'croner';
import type { Clock } from '../../shared/base/clock.ts';

export interface TimerTrigger {
  schedule: Cron;
  runOnStartup?: boolean;
  invoke(timer: Timer): Promise<unknown>;
}

/** Six fields, seconds first, in UTC. Throws on anything else. */
export function parseSchedule(ncrontab: string): Cron {
  if (ncrontab.trim().split(/\s+/).length !== 6) throw new Error(`The schedule "${ncrontab}" does not have six fields`);
  return new Cron(ncrontab, { utcOffset: 0 });
}

/** Runs until `signal` aborts. One run ends before the next begins, as under the host's singleton lock. */
export async function runTimer(trigger: TimerTrigger, clock: Clock, signal: AbortSignal): Promise<void> {
  const after = (time: number): number => trigger.schedule.nextRun(new Date(time))?.getTime() ?? Number.NaN;
  let last = clock.now();
  let due = trigger.runOnStartup ? last : after(last);
  while (!Number.isNaN(due)) {
    const isPastDue = due < clock.now();
    await clock.sleep(due - clock.now(), signal);
    if (signal.aborted) return;
    const [lastRun, next] = [new Date(last).toISOString(), new Date(due).toISOString()];
    last = Math.max(due, clock.now());
    await trigger.invoke({
      isPastDue,
      schedule: { adjustForDST: true },
      scheduleStatus: { last: lastRun, next, lastUpdated: lastRun },
    });
    due = after(last);
  }
}
