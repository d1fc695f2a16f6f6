import type { KubeObject } from '../adapters/kubernetes/port.ts';
import { Kinds } from '../api/kinds.ts';
import { classKey, classRefOf } from '../api/node-class.ts';
import { type NodePool, nodePoolSchema, unappliedPoolFields } from '../api/node-pool.ts';
import { toResourceList } from '../api/quantity.ts';
import { fails, fieldsApplied, holds, invalid, readyFrom, type Verdict } from '../domain/conditions.ts';
import type { ClassSupply } from '../domain/offerings/instance-types.ts';
import type { Resources } from '../domain/resources.ts';
import { retryOnConflict } from '../errors.ts';
import { type StatusServices, writeStatus } from './object-status.ts';

type ClassState = Pick<ClassSupply, 'nodeClass' | 'notReady'>;

function classVerdict(pool: NodePool, state: ClassState | undefined): Verdict {
  const { kind, name } = pool.spec.template.spec.nodeClassRef;
  if (!state) return fails('NodeClassReady', 'NodeClassNotFound', `There is no valid ${kind} named ${name}`);
  if (state.notReady) return fails('NodeClassReady', 'NodeClassNotReady', `${kind} ${name}: ${state.notReady}`);
  return holds('NodeClassReady');
}

function readiness(pool: NodePool, state: ClassState | undefined): Verdict[] {
  const parts = [holds('ValidationSucceeded'), classVerdict(pool, state)];
  return [...parts, readyFrom(parts), fieldsApplied(unappliedPoolFields(pool))];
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
  const { data: pool, error } = nodePoolSchema.safeParse(object);
  if (error) return writeStatus(services, Kinds.nodePool, object, [invalid(error), readyFrom([invalid(error)])]);
  const state = classes.get(classKey(pool.spec.template.spec.nodeClassRef));
  return writeStatus(services, Kinds.nodePool, object, readiness(pool, state), {
    nodeClassObservedGeneration: state?.nodeClass.metadata.generation,
  });
}

export interface PoolReport {
  /** Capacity in use, with `nodes`. */
  used: Resources;
  /** Without it, readiness stays as `resolve-images` last wrote it. */
  classSupply?: ClassState;
  registrationHealthy?: boolean;
}

/** Reads the live pool, and writes only what differs. */
export async function writePoolStatus(services: StatusServices, pool: NodePool, report: PoolReport): Promise<void> {
  if (services.options.mode !== 'active') return;
  const { used, classSupply, registrationHealthy } = report;
  const nodes = used.nodes ?? 0;
  const resources = toResourceList({ cpu: 0, memory: 0, ...used, nodes });
  await retryOnConflict(async () => {
    const object = await services.kubernetes.get(Kinds.nodePool, { name: pool.metadata.name });
    if (!object) return;
    const live = nodePoolSchema.safeParse(object).data;
    const isItsClass =
      live &&
      classSupply &&
      classKey(live.spec.template.spec.nodeClassRef) === classKey(classRefOf(classSupply.nodeClass));
    const verdicts = isItsClass ? readiness(live, classSupply) : [];
    if (registrationHealthy !== undefined) verdicts.push(registration(registrationHealthy));
    await writeStatus(services, Kinds.nodePool, object, verdicts, { resources, nodes });
  });
}
