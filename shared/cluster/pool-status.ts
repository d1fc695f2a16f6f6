import { Kinds } from '../api/kinds.ts';
import { classKey } from '../api/node-class.ts';
import { type NodePool, nodePoolSchema, unappliedPoolFields } from '../api/node-pool.ts';
import { toRoundedList } from '../api/quantity.ts';
import { compiledWhenBusy } from '../base/compiled.ts';
import { retryOnConflict } from '../base/errors.ts';
import type { ClassSupply } from '../domain/catalogue/instance-types.ts';
import { fails, fieldsApplied, holds, invalid, readyFrom, type Verdict } from '../domain/model/conditions.ts';
import type { Resources } from '../domain/model/resources.ts';
import type { KubeObject } from '../ports/kubernetes.ts';
import { type StatusServices, writeStatus } from './object-status.ts';

type ClassState = Pick<ClassSupply, 'nodeClass' | 'notReady'>;

const READY_PARTS = ['ValidationSucceeded', 'NodeClassReady', 'SizesMatched'];

function classVerdict(pool: NodePool, state: ClassState | undefined): Verdict {
  const { kind, name } = pool.spec.template.spec.nodeClassRef;
  if (!state) return fails('NodeClassReady', 'NodeClassNotFound', `There is no valid ${kind} named ${name}`);
  if (state.notReady) return fails('NodeClassReady', 'NodeClassNotReady', `${kind} ${name}: ${state.notReady}`);
  return holds('NodeClassReady');
}

/** Two functions each judge some parts of `Ready`, so the others are taken from the pool's status. */
function withReady({ metadata, status }: NodePool, verdicts: readonly Verdict[]): Verdict[] {
  const shown =
    status?.conditions?.filter(({ observedGeneration }) => observedGeneration === metadata.generation) ?? [];
  const parts = READY_PARTS.map((part) => [...verdicts, ...shown].find(({ type }) => type === part));
  // Until its class has been judged, nothing can be said.
  return parts[1] ? [...verdicts, readyFrom(parts.flatMap((part) => part ?? []))] : [...verdicts];
}

function readiness(pool: NodePool, state: ClassState | undefined): Verdict[] {
  const parts = [holds('ValidationSucceeded'), classVerdict(pool, state)];
  return [...withReady(pool, parts), fieldsApplied(unappliedPoolFields(pool))];
}

function registration(isHealthy: boolean): Verdict {
  return isHealthy
    ? holds('NodeRegistrationHealthy')
    : fails('NodeRegistrationHealthy', 'RegistrationFailed', 'Recent nodes of this pool did not join the cluster');
}

/** Says whether a pool can be used, given every resolved class by key. ConflictError when the pool has changed. */
export function writePoolReadiness(
  services: StatusServices,
  object: KubeObject,
  classes: ReadonlyMap<string, ClassState>,
): Promise<void> {
  const { data: pool, error } = compiledWhenBusy(nodePoolSchema).safeParse(object);
  if (error) return writeStatus(services, Kinds.nodePool, object, [invalid(error), readyFrom([invalid(error)])]);
  const state = classes.get(classKey(pool.spec.template.spec.nodeClassRef));
  return writeStatus(services, Kinds.nodePool, object, readiness(pool, state), {
    nodeClassObservedGeneration: state?.nodeClass.metadata.generation,
  });
}

export interface PoolReport {
  /** Capacity in use, with `nodes`. */
  used: Resources;
  registrationHealthy?: boolean;
}

/** Reads the live pool, and writes only what differs. */
export async function writePoolStatus(services: StatusServices, pool: NodePool, report: PoolReport): Promise<void> {
  if (services.options.mode !== 'active') return;
  const { used, registrationHealthy } = report;
  const nodes = used.nodes ?? 0;
  const resources = toRoundedList({ cpu: 0, memory: 0, ...used, nodes });
  await retryOnConflict(async () => {
    const object = await services.kubernetes.get(Kinds.nodePool, { name: pool.metadata.name });
    if (!object) return;
    const verdicts = registrationHealthy === undefined ? [] : [registration(registrationHealthy)];
    await writeStatus(services, Kinds.nodePool, object, verdicts, { resources, nodes });
  });
}

/** Says whether any VM size meets the pool's requirements, unless the pool has been edited since it was judged. */
export function writePoolSizes(services: StatusServices, pool: NodePool, whyNone: string | undefined): Promise<void> {
  const verdict = whyNone
    ? fails('SizesMatched', 'NoMatchingSize', `It can buy nothing: ${whyNone}`)
    : holds('SizesMatched');
  return retryOnConflict(async () => {
    const object = await services.kubernetes.get(Kinds.nodePool, { name: pool.metadata.name });
    const live = compiledWhenBusy(nodePoolSchema).safeParse(object).data;
    if (!object || !live || live.metadata.generation !== pool.metadata.generation) return;
    await writeStatus(services, Kinds.nodePool, object, withReady(live, [verdict]));
  });
}
