// Azure takes spot VMs back where it is short of room, and the same size in the same zone is the likeliest to go next.
import { z } from 'zod';
import { DAY, HOUR, MINUTE } from '../../base/time.ts';
import type { LaunchAttempt, Mark } from './marks.ts';

const FIRST_MARK = 10 * MINUTE;
/** A pool may have nothing else to buy. */
const LONGEST_MARK = 2 * HOUR;
const REMEMBERED_FOR = DAY;

/** By size and zone: how many times in a row it was taken back, and when its last mark ends. */
export const evictionsSchema = z.record(z.string(), z.object({ rounds: z.int(), until: z.number() }));
type Evictions = z.infer<typeof evictionsSchema>;

/** Nodes that go while the mark holds belong to one round, and do not lengthen it. */
export function afterEviction(
  before: Evictions,
  { instanceType, zone, capacityType, family, vcpus }: LaunchAttempt,
  now: number,
): { evictions: Evictions; mark: Mark } {
  const remembered = Object.fromEntries(Object.entries(before).filter(([, { until }]) => now < until + REMEMBERED_FOR));
  const key = `${instanceType} ${zone}`;
  const { rounds = 0, until = 0 } = remembered[key] ?? {};
  const latest =
    now < until
      ? { rounds, until }
      : { rounds: rounds + 1, until: now + Math.min(LONGEST_MARK, FIRST_MARK * 2 ** rounds) };
  const reach = { family: family.toLowerCase(), minVcpus: vcpus, size: instanceType, where: zone, capacityType };
  return {
    evictions: { ...remembered, [key]: latest },
    mark: { ...reach, reason: 'Spot eviction', instanceType, until: latest.until },
  };
}
