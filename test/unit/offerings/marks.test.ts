import { describe, expect, it } from 'vitest';
import { HOUR, MINUTE } from '../../../shared/base/time.ts';
import { addMark, type LaunchAttempt, type Mark, markFor, withMarks } from '../../../shared/domain/catalogue/marks.ts';
import { LOCATION, sku, typesOf } from './records.ts';

const twoZones = { locationInfo: [{ location: LOCATION, zones: ['1', '2'] }] };
const TYPES = typesOf([
  ...[2, 4, 8].map((vCPUs) => sku(`D${vCPUs}s_v5`, { vCPUs }, twoZones)),
  sku('E8s_v5', { vCPUs: 8 }, { ...twoZones, family: 'standardESv5Family' }),
]);

function refusal(code: string, message = '', change: Partial<LaunchAttempt> = {}, now = 0) {
  const attempt = { instanceType: 'Standard_D4s_v5', family: 'standardDSv5Family', vcpus: 4, zone: 'westeurope-1' };
  return markFor({ code, message }, { ...attempt, capacityType: 'on-demand', ...change }, now) as Mark;
}

/** The sizes, zones and capacity types that have a blocked offering. */
function blockedBy(mark: Mark) {
  const blocked = withMarks(TYPES, [mark]).flatMap(({ name, offerings }) =>
    offerings
      .filter((offering) => offering.unavailable)
      .map(({ zone, capacityType }) => [name.slice(9, 11), zone.at(-1), capacityType]),
  );
  return [0, 1, 2].map((column) => [...new Set(blocked.map((row) => row[column]))].join(' ')).join(' | ');
}

describe('a refusal', () => {
  const QUOTA = 'OperationNotAllowed';
  const FAMILY = 'exceeding approved standardDSv5Family Cores quota. Current Limit:';
  const spot = { capacityType: 'spot' } as const;

  it.each([
    [QUOTA, 'exceeding approved LowPriorityCores quota', spot, 'D2 D4 D8 E8 | 1 2 0 | spot', HOUR],
    [QUOTA, 'exceeding approved Total Regional Cores quota', {}, 'D2 D4 D8 E8 | 1 2 0 | on-demand', 10 * MINUTE],
    [QUOTA, `${FAMILY} 100`, {}, 'D4 D8 | 1 2 0 | on-demand', 10 * MINUTE],
    [QUOTA, `${FAMILY} 0, Current Usage: 0`, {}, 'D2 D4 D8 | 1 2 0 | on-demand', HOUR],
    ['SkuNotAvailable', '', {}, 'D4 D8 | 1 2 | on-demand', 23 * HOUR],
    ['SkuNotAvailable', '', spot, 'D4 D8 | 1 2 | spot', HOUR],
    ['ZonalAllocationFailed', '', {}, 'D4 D8 | 1 | on-demand spot', HOUR],
    ['AllocationFailed', '', {}, 'D4 D8 | 1 2 | on-demand spot', HOUR],
    ['AllocationFailed', '', { zone: '0' }, 'D4 D8 | 0 | on-demand spot', HOUR],
    ['OverconstrainedZonalAllocationRequest', '', {}, 'D4 D8 | 1 | on-demand', HOUR],
    ['OverconstrainedAllocationRequest', '', spot, 'D4 D8 | 1 2 | spot', HOUR],
  ])('%s "%s" of %j blocks %s', (code, message, attempt, blocked, lifetime) => {
    const mark = refusal(code, message, attempt);
    expect([blockedBy(mark), mark.until]).toEqual([blocked, lifetime]);
  });

  it('marks nothing for other errors', () => {
    expect([refusal('SubnetIsFull'), refusal(QUOTA, 'The VM is being deleted')]).toEqual([undefined, undefined]);
  });

  it('keeps the lowest threshold on a repeat, and starts the time again', () => {
    const larger = refusal('AllocationFailed', '', { vcpus: 8 }, MINUTE);
    const marks = addMark([refusal('AllocationFailed')], larger, MINUTE);
    expect(marks).toMatchObject([{ minVcpus: 4, until: HOUR + MINUTE }]);
    expect(addMark(marks ?? [], larger, MINUTE)).toBeUndefined();
  });

  it("does not revive an expired mark's threshold", () => {
    const later = refusal('AllocationFailed', '', { vcpus: 8 }, 2 * HOUR);
    expect(addMark([refusal('AllocationFailed')], later, 2 * HOUR)?.at(-1)).toEqual(later);
  });
});
