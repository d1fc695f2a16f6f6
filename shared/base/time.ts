export const SECOND = 1000;
export const MINUTE = 60 * SECOND;
export const HOUR = 60 * MINUTE;
export const DAY = 24 * HOUR;

/** A time that never comes, and that survives JSON as Infinity does not. */
export const NEVER = Number.MAX_SAFE_INTEGER;

/** RFC 3339 in whole seconds, as Kubernetes writes its times. */
export function toTimestamp(time: number): string {
  return new Date(time).toISOString().replace(/\.\d+Z$/, 'Z');
}

/** The month of Azure's prices. */
export const HOURS_PER_MONTH = 730;
