// What is remembered of a gang from one plan to the next, so that one that never starts is not bought again and again.
import { z } from 'zod';
import { shorten } from '../../../base/size.ts';
import { HOUR, MINUTE } from '../../../base/time.ts';
import type { GangView } from '../../model/batch.ts';

/** Each of a region's three zones is tried at once. */
const FREE_RELEASES = 2;
const FIRST_PAUSE = 10 * MINUTE;
const LONGEST_PAUSE = 4 * HOUR;
const LONGEST_CAUSE = 250;

const gangRecordSchema = z.object({
  /** How many times its nodes have been given up, and why they last were. */
  releases: z.int(),
  why: z.string().optional(),
  pausedUntil: z.number().optional(),
  /** Since when nodes that were bought for it have been ready, and waiting for its scheduler. */
  readySince: z.number().optional(),
  /** While gangs take turns: when a plan last looked at it, and bought it nothing. */
  lookedAt: z.number().optional(),
});
export type GangRecord = z.infer<typeof gangRecordSchema>;

export const gangRecordsSchema = z.record(z.string(), gangRecordSchema);
export type GangRecords = z.infer<typeof gangRecordsSchema>;

/** A gang that is made again under the same name starts afresh. */
export function recordKey({ title, uid }: GangView): string {
  return uid ?? title;
}

export function nextRecord(
  before: GangRecord | undefined,
  { state, own, why = '' }: { state: string; own: readonly unknown[]; why?: string },
  now: number,
): GangRecord | undefined {
  const { readySince, lookedAt: _, ...record } = before ?? { releases: 0 };
  if (state === 'ready' && own.length > 0) return { ...record, readySince: readySince ?? now };
  if (state !== 'released') return record.releases > 0 ? record : undefined;
  // Another zone is no help to a gang that had its nodes and did not start.
  const releases = Math.max(record.releases, readySince === undefined ? 0 : FREE_RELEASES) + 1;
  const pause =
    releases > FREE_RELEASES ? Math.min(LONGEST_PAUSE, FIRST_PAUSE * 2 ** (releases - FREE_RELEASES - 1)) : 0;
  return { releases, why: shorten(why, LONGEST_CAUSE), pausedUntil: now + pause };
}
