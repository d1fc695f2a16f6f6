import { z } from 'zod';
import { ZONELESS } from '../../api/labels.ts';
import { HOUR, MINUTE, SECOND, toTimestamp } from '../../base/time.ts';
import type { CapacityType } from '../model/capacity-types.ts';
import { CAPACITY_TYPES, capacityTypeSchema } from '../model/capacity-types.ts';
import { imageId } from './images/image.ts';
import type { InstanceType } from './instance-type.ts';
import { type Place, withSoldOut } from './sold-out.ts';

const EVERYWHERE = 'everywhere';
const EVERY_ZONE = 'every zone';

/** Offerings that Azure has refused, and that are not tried again for a while. */
export const markSchema = z.object({
  /** The quota family. Absent for every size. */
  family: z.string().optional(),
  /** A host with no room for a size has none for a larger one of its family. */
  minVcpus: z.number(),
  /** Only this size, and no other of its family. */
  size: z.string().optional(),
  /** A zone label, `every zone` (which spares zoneless offerings) or `everywhere`. */
  where: z.string(),
  /** Absent for both. */
  capacityType: capacityTypeSchema.optional(),
  /** Only this image cannot boot there, nor on any other size with the same disk controllers. */
  image: z.string().optional(),
  reason: z.string(),
  /** The size that was refused. */
  instanceType: z.string(),
  until: z.number(),
});
export type Mark = z.infer<typeof markSchema>;

export interface LaunchAttempt {
  instanceType: string;
  family: string;
  vcpus: number;
  /** The zone label. */
  zone: string;
  capacityType: CapacityType;
  image?: string;
}

type Reach = Partial<Mark> & { where: string; lasts: number };

function quotaReach(message: string, { capacityType }: LaunchAttempt): Reach | undefined {
  const everySize = { where: EVERYWHERE, family: undefined, minVcpus: 0 };
  if (/LowPriorityCores/i.test(message))
    return { ...everySize, capacityType: 'spot', lasts: HOUR, reason: 'Spot quota reached' };
  if (/Total Regional Cores/i.test(message))
    return { ...everySize, capacityType: 'on-demand', lasts: 10 * MINUTE, reason: 'Regional quota reached' };
  if (!/Family\w* Cores quota/i.test(message)) return undefined;
  return /Current Limit: 0\b/i.test(message)
    ? { where: EVERYWHERE, minVcpus: 0, capacityType, lasts: HOUR, reason: 'No quota for the family' }
    : { where: EVERYWHERE, capacityType, lasts: 10 * MINUTE, reason: 'Family quota reached' };
}

function reachOf(failure: { code: string; message: string }, attempt: LaunchAttempt): Reach | undefined {
  const { zone, capacityType } = attempt;
  const scope = zone === ZONELESS ? ZONELESS : EVERY_ZONE;
  switch (failure.code) {
    case 'OperationNotAllowed':
    case 'QuotaExceeded':
      return quotaReach(failure.message, attempt);
    case 'SkuNotAvailable':
      return { where: scope, capacityType, lasts: CAPACITY_TYPES[capacityType].isInterruptible ? HOUR : 23 * HOUR };
    case 'ZonalAllocationFailed':
      return { where: zone, lasts: HOUR };
    case 'AllocationFailed':
      return { where: scope, lasts: HOUR };
    case 'OverconstrainedZonalAllocationRequest':
      return { where: zone, capacityType, lasts: HOUR };
    case 'OverconstrainedAllocationRequest':
      return { where: scope, capacityType, lasts: HOUR };
    case 'InvalidParameter':
      if (!attempt.image || !/disk controller/i.test(failure.message)) return undefined;
      return {
        where: EVERYWHERE,
        minVcpus: 0,
        image: attempt.image,
        lasts: 23 * HOUR,
        reason: 'Cannot boot the image',
      };
    default:
      return undefined;
  }
}

/** Undefined when the failure says nothing of capacity, quota or what the size can boot. */
export function markFor(
  failure: { code: string; message: string },
  attempt: LaunchAttempt,
  now: number,
): Mark | undefined {
  const reach = reachOf(failure, attempt);
  if (!reach) return undefined;
  const { lasts, ...fields } = reach;
  const { instanceType, family, vcpus } = attempt;
  return {
    family: family.toLowerCase(),
    minVcpus: vcpus,
    reason: failure.code,
    instanceType,
    ...fields,
    until: now + lasts,
  };
}

/** A burst is refused many times at once, and all but the first need not write. */
const NEGLIGIBLE_EXTENSION = 30 * SECOND;

/** A repeat keeps the lower threshold and starts the time again. Undefined when the marks already say as much. */
export function addMark(marks: readonly Mark[], mark: Mark, now: number): Mark[] | undefined {
  const earlier = marks.find(
    (other) =>
      other.until > now &&
      (['family', 'size', 'where', 'capacityType', 'image', 'reason'] as const).every(
        (key) => other[key] === mark[key],
      ),
  );
  if (!earlier) return [...marks, mark];
  const smallest = earlier.minVcpus <= mark.minVcpus ? earlier : mark;
  if (smallest === earlier && mark.until - earlier.until < NEGLIGIBLE_EXTENSION) return undefined;
  return marks.map((other) =>
    other === earlier ? { ...smallest, until: Math.max(earlier.until, mark.until) } : other,
  );
}

function covers({ where, capacityType }: Mark, offering: Place): boolean {
  const isHere =
    where === EVERYWHERE || where === offering.zone || (where === EVERY_ZONE && offering.zone !== ZONELESS);
  return isHere && (capacityType ?? offering.capacityType) === offering.capacityType;
}

function coversType(mark: Mark, type: InstanceType, refused: InstanceType | undefined): boolean {
  if (mark.size !== undefined) return mark.size === type.name;
  const isOfFamily = (mark.family ?? type.family) === type.family && type.vcpus >= mark.minVcpus;
  if (mark.image === undefined) return isOfFamily;
  const isAlike = refused?.diskControllers && refused.diskControllers.join() === type.diskControllers?.join();
  return mark.image === imageId(type.image) && Boolean(isOfFamily || isAlike);
}

/** Whether a mark tells of a shortage in one zone or capacity type, which other families may share. */
function isShortage({ size, where, capacityType, reason }: Mark): boolean {
  if (size !== undefined || where === EVERYWHERE) return false;
  // On demand this is about the size, and lasts too long to hold against others.
  if (reason === 'SkuNotAvailable' && capacityType === 'on-demand') return false;
  return where !== EVERY_ZONE || capacityType !== undefined;
}

export function withMarks(types: InstanceType[], marks: readonly Mark[]): InstanceType[] {
  if (marks.length === 0) return types;
  const longestFirst = marks
    .toSorted((a, b) => b.until - a.until)
    .map((mark) => ({
      ...mark,
      refused: types.find(({ name }) => name === mark.instanceType),
      text: `${mark.reason} (${mark.instanceType}), until ${toTimestamp(mark.until)}`,
    }));
  const marked = types.map((type) => {
    const own = longestFirst.filter((mark) => coversType(mark, type, mark.refused));
    if (own.length === 0) return type;
    const offerings = type.offerings.map((offering) => {
      const mark = own.find((candidate) => covers(candidate, offering));
      return mark ? { ...offering, unavailable: mark.text } : offering;
    });
    return { ...type, offerings };
  });
  const shortages = marks.filter(isShortage);
  return withSoldOut(marked, (place) => shortages.filter((mark) => covers(mark, place)));
}
