import { DAY } from '../../../base/time.ts';
import type { VersionPolicy } from './image.ts';

export interface ListedVersion {
  name: string;
  publishedAt?: number;
  excludeFromLatest?: boolean;
}

const NUMERIC = /^\d+(\.\d+)*$/;

/** Dot segments compare as integers, and on a tie the longer wins. A version that is not numeric is never the newer. */
export function compareVersions(first: string, second: string): number {
  if (!NUMERIC.test(first) || !NUMERIC.test(second)) return Number(NUMERIC.test(first)) - Number(NUMERIC.test(second));
  const [a, b] = [first.split('.').map(Number), second.split('.').map(Number)];
  const differing = a.findIndex((segment, index) => segment !== b[index]);
  return differing < 0 ? a.length - b.length : (a[differing] ?? 0) - (b[differing] ?? -1);
}

/** AKS and marketplace lists carry no dates, but versions such as `202512.18.0` and `24.04.202512180` spell one. */
function endOfDayNamed(version: string): number | undefined {
  const [, year, month, day] = /(?:^|\.)(20\d\d)\.?(0[1-9]|1[0-2])\.?(0[1-9]|[12]\d|3[01])/.exec(version) ?? [];
  return year ? Date.UTC(Number(year), Number(month) - 1, Number(day)) + DAY : undefined;
}

/**
 * The version to run, or undefined when the policy allows none. A pin may name a version that is excluded from latest.
 * The newest is the highest number, as Azure's own `latest`, or the last one published when `by` is `date`.
 */
export function chooseVersion(
  versions: readonly ListedVersion[],
  { pin, minAge }: VersionPolicy,
  now: number,
  by: 'date' | 'number' = 'number',
): string | undefined {
  if (pin !== undefined) return versions.find(({ name }) => name === pin)?.name;
  const dateOf = (version: ListedVersion): number | undefined => version.publishedAt ?? endOfDayNamed(version.name);
  const isOldEnough = (version: ListedVersion): boolean => !minAge || (dateOf(version) ?? now) <= now - minAge;
  const laterBy = (a: ListedVersion, b: ListedVersion): number =>
    by === 'date' ? (dateOf(a) ?? 0) - (dateOf(b) ?? 0) : 0;
  return versions
    .filter((version) => version.name !== '' && !version.excludeFromLatest && isOldEnough(version))
    .sort((a, b) => laterBy(a, b) || compareVersions(a.name, b.name))
    .at(-1)?.name;
}
