import type { z } from 'zod';
import { namespaceOf } from '../../api/core/fields.ts';
import {
  ATOMIC_SCALE_UP,
  CHECK_CAPACITY,
  gangName,
  type ProvisioningRequest,
  type podGroupSchema,
} from '../../api/gangs.ts';
import { remembered } from '../../base/memo.ts';
import { shorten } from '../../base/size.ts';
import { DAY, MINUTE, SECOND } from '../../base/time.ts';
import type { GangView } from '../model/batch.ts';
import type { ClusterView } from '../model/cluster-view.ts';
import { totalCount } from '../model/resources.ts';
import { LONGEST_NAME, type Placeholders, tooManyPods } from './placeholders.ts';
import { withoutAbsent } from './selectors.ts';
import type { ShapeTally } from './tallies.ts';

const REQUEST_LIFETIME = 7 * DAY;
/** A controller makes a group just before its pods. */
const PODS_DUE_AFTER = MINUTE;

interface Members {
  bound: number;
  unbound: number;
  pending: Record<string, number>;
}
type MembersByGang = ReadonlyMap<string, Members>;

const noMembers = (): Members => ({ bound: 0, unbound: 0, pending: {} });

export function membersByGang(
  tallies: readonly ShapeTally[],
  pending: ClusterView['pending'],
  shapes: ClusterView['shapes'],
): MembersByGang {
  const members = new Map<string, Members>();
  for (const { shape, running, unbound } of tallies) {
    if (!shape.gang) continue;
    const known = remembered(members, shape.gang, noMembers);
    known.bound += running;
    known.unbound += unbound;
  }
  for (const [id, { count }] of Object.entries(pending)) {
    const gang = shapes[id]?.gang;
    if (gang) remembered(members, gang, noMembers).pending[id] = count;
  }
  return members;
}

function identityOf(metadata: ProvisioningRequest['metadata']): Pick<GangView, 'namespace' | 'name' | 'uid' | 'since'> {
  const since = Date.parse(metadata.creationTimestamp ?? '') || 0;
  return withoutAbsent({ namespace: namespaceOf(metadata), name: metadata.name, uid: metadata.uid, since });
}

/** Undefined once it has started, and until its scheduler has refused it. */
export function groupView(
  { metadata, spec, status }: z.infer<typeof podGroupSchema>,
  source: 'podGroup' | 'volcanoPodGroup',
  members: MembersByGang,
  now: number,
): GangView | undefined {
  const title = gangName('PodGroup', metadata);
  const { bound, unbound, pending } = members.get(title) ?? noMembers();
  const needed = (spec?.minMember ?? 1) - bound - (status?.succeeded ?? 0);
  if (needed <= 0 || metadata.deletionTimestamp) return undefined;
  const gang = { ...identityOf(metadata), title, source, pods: pending, needed };
  const waiting = totalCount(pending);
  if (waiting >= needed) return gang;
  if (waiting > 0)
    return {
      ...gang,
      problem: { code: 'PodsMissing', message: `it needs ${needed} pods to start, and has only ${waiting}` },
    };
  const isHeldBack = source === 'volcanoPodGroup' && status?.phase === 'Pending' && bound + unbound === 0;
  if (!isHeldBack || now - gang.since < PODS_DUE_AFTER) return undefined;
  const message =
    'it has no pods to plan for. Volcano makes none while its queue is full, or its overcommit plugin finds the cluster too small';
  return { ...gang, problem: { code: 'PodsMissing', message } };
}

/** Undefined once it has ended, and for a class that is another controller's. */
export function requestView(
  { metadata, spec, status }: ProvisioningRequest,
  placeholders: Placeholders,
  members: MembersByGang,
  now: number,
): GangView | undefined {
  const held = (type: string) => status?.conditions?.find((each) => each.type === type && each.status === 'True');
  const isServed = [ATOMIC_SCALE_UP, CHECK_CAPACITY].includes(spec.provisioningClassName);
  if (!isServed || metadata.deletionTimestamp || ['Failed', 'BookingExpired', 'CapacityRevoked'].some(held))
    return undefined;
  const identity = identityOf(metadata);
  const title = gangName('ProvisioningRequest', metadata);
  const provisioned = held('Provisioned');
  const validFor = Number(spec.parameters?.ValidUntilSeconds) * SECOND;
  const request = withoutAbsent({
    onlyChecks: spec.provisioningClassName === CHECK_CAPACITY,
    noRetry: spec.parameters?.noRetry === 'true',
    validUntil: (identity.since || now) + (validFor > 0 ? Math.min(validFor, REQUEST_LIFETIME) : REQUEST_LIFETIME),
    provisionedAt: provisioned && (Date.parse(provisioned.lastTransitionTime ?? '') || identity.since),
  });
  const gang = { ...identity, title, source: 'provisioningRequest' as const, request, pods: {}, needed: 0 };

  const sets = [];
  for (const { podTemplateRef, count } of spec.podSets) {
    const source = placeholders.find('PodTemplate', identity.namespace, podTemplateRef.name);
    if (!source) {
      const message = `there is no PodTemplate ${shorten(podTemplateRef.name, LONGEST_NAME)}`;
      return { ...gang, problem: { code: 'PodTemplateNotFound', message } };
    }
    sets.push({ source, count });
  }
  const tooLarge =
    tooManyPods(sets.reduce((sum, { count }) => sum + count, 0)) ??
    placeholders.takeAllowance(sets.map(({ source }) => source));
  if (tooLarge) return { ...gang, problem: { code: 'TooLarge', message: tooLarge } };

  // The pods that have come for its room take the place of as many placeholders.
  const { bound, unbound, pending } = members.get(title) ?? noMembers();
  let arrived = bound + Math.max(unbound, totalCount(pending));
  const pods: Record<string, number> = {};
  for (const { source, count } of sets) {
    const left = Math.max(0, count - arrived);
    arrived -= count - left;
    if (left === 0) continue;
    const { id } = placeholders.make(identity, source.template, { workload: title, gang: title });
    pods[id] = (pods[id] ?? 0) + left;
  }
  return { ...gang, pods, needed: totalCount(pods) };
}
