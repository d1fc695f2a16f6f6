// A failed launch is blamed on the narrowest thing that explains it: its size, then the resource or the architecture
// that its pods asked for, and only then its pool. Plans leave a suspect out. Pods that nothing else can hold try it,
// one VM at a time.
import { z } from 'zod';
import { Label } from '../../api/labels.ts';
import type { NodePool } from '../../api/node-pool.ts';
import { stableHash } from '../../base/hash.ts';
import { remembered } from '../../base/memo.ts';
import { DAY, MINUTE, toTimestamp } from '../../base/time.ts';
import type { InstanceType } from '../catalogue/instance-type.ts';
import type { Claim } from '../claims/claim.ts';
import type { ClusterView } from '../model/cluster-view.ts';
import type { Labels, Requirement } from '../model/pod-shape.ts';
import type { Resources } from '../model/resources.ts';
import { whyPoolIsEmpty } from '../planner/explain.ts';
import type { PlanPool } from '../planner/types.ts';
import { addFailure, type PoolHealth, poolHealthSchema, retryAt, workingNodes } from './pool-health.ts';

export const suspectSchema = poolHealthSchema.extend({
  kind: z.enum(['size', 'resource', 'architecture']),
  name: z.string(),
  /** For a size: the resource or architecture that is blamed next. Absent when that is the pool. */
  next: z.string().optional(),
  /** For a resource: the DaemonSets that there were. A new one may be its device plugin. */
  daemonSets: z.string().optional(),
});
export type Suspect = z.infer<typeof suspectSchema>;
type Target = Pick<Suspect, 'kind' | 'name' | 'next' | 'daemonSets'>;

/** It doubles with each round that fails. */
export const FIRST_LEFT_OUT_FOR = 30 * MINUTE;
/** A refusal costs nothing and takes seconds, so this many sizes are tried before something wider is blamed. */
const REFUSED_SIZES = 8;

export interface LaunchFailure extends Omit<PoolHealth, 'failedRounds'> {
  claim: Claim;
  type: InstanceType;
  /** Azure turned it down, so no VM was paid for. */
  wasRefused: boolean;
  /** Its node was ready but for this resource. */
  lacks?: string;
}

function daemonSetsOf(view: ClusterView): string {
  return stableHash(view.daemonSets.map(({ id }) => id));
}

function isSame(a: Target, b: Target): boolean {
  return a.kind === b.kind && a.name === b.name && a.daemonSets === b.daemonSets;
}

function covers({ kind, name }: Target, labels: Labels, resources: Resources): boolean {
  if (kind === 'resource') return (resources[name] ?? 0) > 0;
  return labels[kind === 'size' ? Label.instanceType : Label.arch] === name;
}

export function isOnSuspect(claim: Claim, type: InstanceType | undefined, suspect: Suspect): boolean {
  return covers(suspect, type?.labels ?? {}, claim.requests);
}

/** A node that joined since it failed works. */
export function isCleared(suspect: Suspect, pool: NodePool, view: ClusterView): boolean {
  return workingNodes(pool, view).some(
    (node) => node.createdAt > suspect.roundStartedAt && covers(suspect, node.labels, node.allocatable),
  );
}

/** Those that no edit, no new DaemonSet and no working node has cleared. */
export function uncleared(
  suspects: readonly Suspect[],
  pool: NodePool,
  configuration: string,
  view: ClusterView,
): Suspect[] {
  return suspects.filter(
    (suspect) =>
      suspect.configuration === configuration &&
      (suspect.daemonSets === undefined || suspect.daemonSets === daemonSetsOf(view)) &&
      !isCleared(suspect, pool, view),
  );
}

export function leftOutUntil(suspect: Suspect): number {
  return retryAt(suspect) + Math.min(DAY, FIRST_LEFT_OUT_FOR * 2 ** (suspect.failedRounds - 1));
}

const strippedTypes = new WeakMap<readonly InstanceType[], Map<string, InstanceType[]>>();

/** A size whose resource is suspected is still good for pods that do not ask for it. */
function withoutResources(types: readonly InstanceType[], names: readonly string[]): readonly InstanceType[] {
  if (names.length === 0) return types;
  const strip = (amounts: Resources): Resources =>
    Object.fromEntries(Object.entries(amounts).filter(([name]) => !names.includes(name)));
  return remembered(
    remembered(strippedTypes, types, () => new Map()),
    names.join(),
    () => types.map((type) => ({ ...type, allocatable: strip(type.allocatable) })),
  );
}

export function without(pool: PlanPool, suspects: readonly Target[]): PlanPool {
  if (suspects.length === 0) return pool;
  const named = (kind: Suspect['kind']): string[] =>
    suspects.filter((one) => one.kind === kind).map(({ name }) => name);
  const exclusions: Requirement[] = [
    { key: Label.instanceType, operator: 'NotIn', values: named('size') },
    { key: Label.arch, operator: 'NotIn', values: named('architecture') },
  ];
  return {
    ...pool,
    requirements: [...pool.requirements, ...exclusions.filter(({ values }) => values?.length)],
    instanceTypes: withoutResources(pool.instanceTypes, named('resource')),
  };
}

/** What sets the launch apart from the pool's ordinary ones, if anything does. */
function traitOf({ claim, type, lacks }: LaunchFailure, view: ClusterView): Target | undefined {
  const device = lacks ?? Object.keys(claim.requests).find((name) => name.includes('/'));
  if (device) return { kind: 'resource', name: device, daemonSets: daemonSetsOf(view) };
  return type.labels[Label.arch] === 'arm64' ? { kind: 'architecture', name: 'arm64' } : undefined;
}

export interface Blame {
  targets: Target[];
  isPoolBlamed: boolean;
}

/** `suspects` are the pool's uncleared ones. */
export function blame(
  failure: LaunchFailure,
  suspects: readonly Suspect[],
  { pool, open, view }: { pool: NodePool; open: PlanPool; view: ClusterView },
): Blame {
  const { claim, wasRefused, lacks } = failure;
  const trait = traitOf(failure, view);
  const working = workingNodes(pool, view);
  // Only a probe fails on what was known to fail, and it tells nothing of the rest of the pool.
  const probed = suspects.filter((one) => one.failedAt < claim.createdAt && isOnSuspect(claim, failure.type, one));
  if (probed.length > 0) return { targets: probed, isPoolBlamed: false };
  if (trait && lacks && !working.some((node) => node.allocatable[lacks]))
    return { targets: [trait], isPoolBlamed: false };

  const size: Target = { kind: 'size', name: claim.choice.instanceType, next: trait?.name };
  const lastWorkedAt = working.reduce((latest, { createdAt }) => Math.max(latest, createdAt), 0);
  const others = suspects.filter(
    (one) => one.kind === 'size' && one.name !== size.name && one.next === size.next && one.failedAt > lastWorkedAt,
  );
  // A VM that was paid for and never worked is not risked many times over: its pool proves itself on one first.
  const enough = wasRefused ? REFUSED_SIZES : Number(trait !== undefined) + 1;
  const isWider = others.length + 1 >= enough;
  const targets = isWider && trait ? [size, trait] : [size];
  // To leave out all that a pool has is to blame the pool.
  if (whyPoolIsEmpty(without(open, [...suspects, ...targets]))) return { targets: [], isPoolBlamed: true };
  return { targets, isPoolBlamed: isWider && !trait };
}

export function addSuspects(
  suspects: readonly Suspect[],
  targets: readonly Target[],
  failure: Omit<PoolHealth, 'failedRounds'>,
): Suspect[] {
  const added = targets.flatMap((target) => {
    const earlier = suspects.find((one) => isSame(one, target));
    const health = addFailure(earlier, failure);
    return health ? { ...target, ...health } : (earlier ?? []);
  });
  return [...suspects.filter((one) => !targets.some((target) => isSame(one, target))), ...added];
}

export function describeSuspect(pool: string, suspect: Suspect): string {
  const { kind, name, cause } = suspect;
  return `Pool ${pool} leaves out the ${kind} ${name} (${cause}), and tries it on one VM at a time from ${toTimestamp(retryAt(suspect))}.`;
}
