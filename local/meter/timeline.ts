import { SECOND } from '../../shared/base/time.ts';

const MOST_POINTS = 240;

/** Something that changed a figure of the run. */
export interface Change {
  at: number;
  figure: 'costPerHour' | 'running' | 'waiting' | 'launches' | 'evictions';
  by: number;
}

/** `launches` and `evictions` are since the point before, and `waiting` is the most in that time. */
export type Point = Record<Change['figure'], number> & { seconds: number };

export function timelineOf(changes: readonly Change[], start: number, end: number): Point[] {
  const step = Math.max(1, Math.ceil((end - start) / SECOND / MOST_POINTS)) * SECOND;
  const latestFirst = changes
    .filter(({ at }) => at <= end)
    .sort((a, b) => a.at - b.at)
    .reverse();
  const points: Point[] = [];
  const level = { costPerHour: 0, running: 0, waiting: 0, launches: 0, evictions: 0 };
  for (let at = start; at < end + step; at += step) {
    let { waiting } = level;
    for (let change = latestFirst.at(-1); change && change.at <= at; change = latestFirst.at(-1)) {
      latestFirst.pop();
      level[change.figure] += change.by;
      waiting = Math.max(waiting, level.waiting);
    }
    const costPerHour = Math.max(0, Number(level.costPerHour.toFixed(6)));
    points.push({ ...level, costPerHour, waiting, seconds: (Math.min(at, end) - start) / SECOND });
    level.launches = 0;
    level.evictions = 0;
  }
  return points;
}
