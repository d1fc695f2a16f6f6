import { z } from 'zod';
import { conditionSchema } from '../../shared/api/core/meta.ts';
import { ForeignKinds } from '../../shared/api/foreign-kinds.ts';
import type { ResourceKind } from '../../shared/api/kinds.ts';
import { messageOf } from '../../shared/base/errors.ts';
import { stableHash } from '../../shared/base/hash.ts';
import { inParallel } from '../../shared/base/parallel.ts';
import { MINUTE } from '../../shared/base/time.ts';
import { writeStatus } from '../../shared/cluster/object-status.ts';
import { servedKind } from '../../shared/cluster/read-cluster.ts';
import type { GangOutcome } from '../../shared/domain/demand/batch/plan-gang.ts';
import { bufferStatus, requestStatus, type Status } from '../../shared/domain/demand/batch/statuses.ts';
import type { BufferView } from '../../shared/domain/model/batch.ts';
import type { Services } from '../../shared/services/services.ts';
import type { Round } from './plan-round.ts';

const RETELL_AFTER = 5 * MINUTE;
const PARALLEL_WRITES = 8;
/** The rest are left for the next round, which they would otherwise hold up. */
const MOST_PER_ROUND = 50;

const conditionsSchema = z.object({ status: z.object({ conditions: z.array(conditionSchema) }) });

type Subject = Pick<BufferView, 'namespace' | 'name' | 'uid' | 'generation'>;
interface Report {
  key: string;
  send(): Promise<void>;
}

/** A queue acts on these, so a plan from an older cut must not take one back. */
function contradicts(object: unknown, { verdicts }: Status): boolean {
  const conditions = conditionsSchema.safeParse(object).data?.status.conditions ?? [];
  const isSettled = conditions.some(
    ({ type, status }) => status === 'True' && ['Provisioned', 'Failed'].includes(type),
  );
  return isSettled && !verdicts.some(({ type }) => type === 'BookingExpired');
}

/** Writes the status of buffers and requests, and tells a PodGroup why it waits. */
export class BatchReporter {
  readonly #services: Services;
  /** By object: what it was last told. */
  readonly #told = new Map<string, { hash: string; at: number }>();

  constructor(services: Services) {
    this.#services = services;
  }

  async report({ situation: { view }, whole, withheld }: Round): Promise<void> {
    const { clock, options, log } = this.#services;
    if (options.mode !== 'active') return;
    for (const [key, { at }] of this.#told) if (clock.now() - at > RETELL_AFTER) this.#told.delete(key);
    const reports = [
      ...whole.gangs.flatMap((outcome) => [
        ...this.#status(ForeignKinds.provisioningRequest, outcome.gang, requestStatus(outcome, clock.now(), withheld)),
        ...this.#event(outcome),
      ]),
      ...(view.buffers ?? []).flatMap((buffer) =>
        this.#status(ForeignKinds.capacityBuffer, buffer, bufferStatus(buffer, whole, withheld)),
      ),
    ];
    await inParallel(reports.slice(0, MOST_PER_ROUND), PARALLEL_WRITES, ({ key, send }) =>
      send().catch((error: unknown) => log.warn(`Could not write the ${key}: ${messageOf(error)}`)),
    );
  }

  #once(key: string, content: unknown, send: () => Promise<void>): Report[] {
    const hash = stableHash(content);
    if (this.#told.get(key)?.hash === hash) return [];
    return [{ key, send: () => send().then(() => void this.#told.set(key, { hash, at: this.#services.clock.now() })) }];
  }

  #status(kind: ResourceKind, { namespace, name, uid, generation }: Subject, status: Status | undefined): Report[] {
    const { kubernetes } = this.#services;
    if (!status) return [];
    return this.#once(`status of ${kind.kind} ${namespace}/${name}`, [uid, generation, status], async () => {
      const served = await servedKind(kubernetes, kind);
      const object = served && (await kubernetes.get(served, { namespace, name }));
      if (!object || object.metadata.uid !== uid || contradicts(object, status)) return;
      await writeStatus(this.#services, served, object, status.verdicts, status.fields);
      if (status.verdicts.some((verdict) => verdict.type === 'Provisioned' && verdict.status === 'True'))
        this.#services.log.info({ event: 'provisioned' }, `${kind.kind} ${namespace}/${name} is provisioned`);
    });
  }

  #event({ gang, state, why }: GangOutcome): Report[] {
    if (state !== 'waiting') return [];
    const about = { kind: ForeignKinds[gang.source], namespace: gang.namespace, name: gang.name, uid: gang.uid };
    const message = `No node is bought for it, as ${why}`;
    return this.#once(`event of ${gang.title}`, [gang.uid, message], () =>
      this.#services.recordEvent({ about, type: 'Warning', reason: 'FailedScheduling', message }),
    );
  }
}
