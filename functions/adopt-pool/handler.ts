import type { ResourceKind } from '../../shared/api/kinds.ts';
import { Annotation } from '../../shared/api/labels.ts';
import { LastingError, messageOf } from '../../shared/base/errors.ts';
import type { Kubernetes, KubernetesEvent, ObjectRef } from '../../shared/ports/kubernetes.ts';
import type { Handler, Services } from '../../shared/services/services.ts';
import { adopt } from './adopt.ts';
import { type AgentPool, agentPoolSchema, ownerNames, parseForeign } from './agent-pool.ts';
import { OwnerNotReady } from './cluster-name.ts';
import { ForeignKinds, servedKind } from './foreign-kinds.ts';

/** How often a missing owner is waited for, with growing pauses, before the message is dead-lettered. */
export const OWNER_RETRIES = 10;

type AdoptionServices = Pick<Services, 'kubernetes' | 'recordEvent'> & {
  log: Pick<Services['log'], 'info'>;
  options: Pick<Services['options'], 'adoptPools'>;
};
type Outcome = Omit<KubernetesEvent, 'about'>;

function normal(reason: string, message: string): Outcome {
  return { type: 'Normal', reason, message };
}

/** Why a pool that has the annotation is left as it is. */
function reasonToLeave({ metadata }: AgentPool): Outcome | undefined {
  const [owner] = ownerNames(metadata, ForeignKinds.infraPool);
  if (owner !== undefined)
    return normal('AlreadyAdopted', `${ForeignKinds.infraPool.kind} ${owner} already owns the pool`);
  if (metadata.annotations?.[Annotation.adoptPool] !== 'true') {
    return normal('AdoptionNotRequested', `${Annotation.adoptPool} must be exactly "true" for the pool to be adopted`);
  }
  if (metadata.deletionTimestamp) return normal('AdoptionSkipped', 'The pool is being deleted');
  return undefined;
}

async function adopted(kubernetes: Kubernetes, kind: ResourceKind, pool: AgentPool): Promise<Outcome> {
  const clusterName = await adopt(kubernetes, kind, pool);
  return normal('Adopted', `MachinePool ${pool.metadata.name} of Cluster ${clusterName} now stands for the pool`);
}

function outcomeOf(error: unknown): Outcome {
  if (error instanceof OwnerNotReady) return normal('WaitingForOwner', error.message);
  return {
    type: 'Warning',
    reason: error instanceof LastingError ? error.code : 'AdoptionDelayed',
    message: messageOf(error),
  };
}

async function reconcile(services: AdoptionServices, ref: ObjectRef, retries: number): Promise<void> {
  const { kubernetes, recordEvent, log } = services;
  const kind = await servedKind(kubernetes, ForeignKinds.agentPool);
  const object = await kubernetes.get(kind, ref);
  if (!object) return;
  const about = { kind, ...ref, uid: object.metadata.uid };
  try {
    const pool = parseForeign(agentPoolSchema, kind, object);
    if (pool.metadata.annotations?.[Annotation.adoptPool] === undefined) return;
    const outcome = reasonToLeave(pool) ?? (await adopted(kubernetes, kind, pool));
    log.info({ pool: `${ref.namespace}/${ref.name}`, reason: outcome.reason }, outcome.message);
    await recordEvent({ about, ...outcome });
  } catch (cause) {
    const hasWaitedEnough = cause instanceof OwnerNotReady && retries >= OWNER_RETRIES;
    const error = hasWaitedEnough ? new LastingError(cause.code, cause.message, { cause }) : cause;
    await recordEvent({ about, ...outcomeOf(error) });
    throw error;
  }
}

/** Hands annotated AKS agent pools over to Cluster API. */
export function createHandler(services: AdoptionServices): Handler {
  return {
    async onEvent(event, delivery) {
      if (event.type !== 'agentpool.changed') return;
      if (!services.options.adoptPools) {
        throw new LastingError(
          'AdoptionDisabled',
          'The chart has adoption enabled, but the function app has ADOPT_POOLS off',
        );
      }
      await reconcile(services, event.data, delivery.retries);
    },
  };
}
