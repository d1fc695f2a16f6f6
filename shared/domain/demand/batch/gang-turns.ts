// Each gang that lacks room costs up to a plan for every zone, so one round looks at only so many.
import { fairShare } from '../../../base/fair-share.ts';
import type { GangView } from '../../model/batch.ts';
import { totalCount } from '../../model/resources.ts';
import { type GangRecords, recordKey } from './gang-records.ts';

export const GANGS_PER_ROUND = 100;
/** So many pods take as long to plan as one more gang. */
const PODS_PER_GANG = 2000;

/**
 * Those of the line that wait for a later round. Half of a round goes to the front of the line. The rest goes to those
 * that have gone longest without a look, so that gangs which can never start keep no other waiting.
 */
export function queuedGangs(line: readonly GangView[], records: GangRecords, most: number): Set<GangView> {
  const weightOf = ({ pods }: GangView): number => Math.min(most / 2, Math.ceil(totalCount(pods) / PODS_PER_GANG));
  const lookedAt = (gang: GangView): number => records[recordKey(gang)]?.lookedAt ?? 0;
  const queued = new Set(line);
  let left = most;
  for (const gang of fairShare(line, most / 2, weightOf)) {
    queued.delete(gang);
    left -= weightOf(gang);
  }
  const overdueFirst = [...queued].sort((a, b) => lookedAt(a) - lookedAt(b));
  for (const gang of fairShare(overdueFirst, left, weightOf)) queued.delete(gang);
  return queued;
}
