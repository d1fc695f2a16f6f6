import { z } from 'zod';
import { HOUR, MINUTE, NEVER, SECOND } from '../base/time.ts';

const UNITS: Record<string, number> = { h: HOUR, m: MINUTE, s: SECOND };
const DURATION = /^([0-9]+[smh])+$/;

/** Milliseconds in a Karpenter duration such as `1h30m`, or NEVER for `Never`. */
export function parseDuration(text: string): number {
  if (text === 'Never') return NEVER;
  if (!DURATION.test(text)) throw new RangeError(`"${text}" is not a duration such as 30s, 10m or 1h30m`);
  let total = 0;
  for (const [, count, unit = ''] of text.matchAll(/(\d+)([smh])/g)) total += Number(count) * (UNITS[unit] ?? 0);
  return Math.min(total, NEVER);
}

const NOT_A_DURATION = 'must be a duration in whole hours, minutes and seconds, such as 30s, 1h30m or 720h';

export const durationSchema = z.string(NOT_A_DURATION).max(64).regex(DURATION, NOT_A_DURATION);

export const durationOrNeverSchema = z
  .string(`${NOT_A_DURATION}, or Never`)
  .max(64)
  .regex(/^(([0-9]+[smh])+|Never)$/, `${NOT_A_DURATION}, or Never`);
