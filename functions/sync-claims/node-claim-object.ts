import { type ObjectMeta, objectMetaSchema } from '../../shared/api/core/meta.ts';
import { Kinds } from '../../shared/api/kinds.ts';
import { TERMINATION_FINALIZER } from '../../shared/api/labels.ts';
import { compiledWhenBusy } from '../../shared/base/compiled.ts';
import type { KubeObject } from '../../shared/ports/kubernetes.ts';
import type { Services } from '../../shared/services/services.ts';

export function metaOf(object: KubeObject): ObjectMeta {
  return compiledWhenBusy(objectMetaSchema).parse(object.metadata);
}

/** ConflictError when it has changed since it was read. Undefined when it has gone. */
export function patchMeta(
  { kubernetes }: Pick<Services, 'kubernetes'>,
  object: KubeObject,
  change: object,
): Promise<KubeObject | undefined> {
  const { name, resourceVersion } = object.metadata;
  return kubernetes.patch(Kinds.nodeClaim, { name }, { metadata: { ...change, resourceVersion } });
}

export function withOurFinalizer({ finalizers = [], deletionTimestamp }: ObjectMeta): string[] {
  // The API server refuses a new finalizer on an object that is being deleted.
  return deletionTimestamp ? finalizers : [...new Set([...finalizers, TERMINATION_FINALIZER])];
}

export async function release(services: Pick<Services, 'kubernetes'>, object: KubeObject): Promise<void> {
  const { finalizers = [] } = metaOf(object);
  if (!finalizers.includes(TERMINATION_FINALIZER)) return;
  await patchMeta(services, object, { finalizers: finalizers.filter((each) => each !== TERMINATION_FINALIZER) });
}

/** The finalizer goes first, or a crash in between would read as a user's wish to end the claim. */
export async function remove(services: Pick<Services, 'kubernetes'>, object: KubeObject): Promise<void> {
  const { name, uid } = object.metadata;
  await release(services, object);
  await services.kubernetes.delete(Kinds.nodeClaim, { name }, { uid });
}
