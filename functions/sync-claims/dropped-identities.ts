import { z } from 'zod';
import { isSameId } from '../../shared/base/resource-id.ts';
import type { Services } from '../../shared/services/services.ts';
import { Collection } from '../../shared/state/collection.ts';

const KEY = 'identities';

/** What NODE_IDENTITIES has named. Others on a VM are the kubelet's or a policy's, and are never taken off. */
function givenIdentities(services: Services): Collection<{ ids: string[] }> {
  const schema = z.object({ ids: z.array(z.string()) });
  return new Collection(services, { container: 'state', kind: 'node-identities', formatVersion: 1, schema });
}

/** Records those that NODE_IDENTITIES names now, and returns those that it named once and that are not `wanted`. */
export async function droppedIdentities(services: Services, wanted: readonly string[]): Promise<string[]> {
  const item = await givenIdentities(services).update(KEY, ({ ids } = { ids: [] }) => {
    const added = services.options.nodes.identityIds?.filter((id) => !ids.some((known) => isSameId(known, id))) ?? [];
    return added.length > 0 ? { ids: [...ids, ...added] } : undefined;
  });
  return item?.value.ids.filter((id) => !wanted.some((kept) => isSameId(kept, id))) ?? [];
}

/** Once no VM has them, someone else may give them to one. */
export async function forgetIdentities(services: Services, dropped: readonly string[]): Promise<void> {
  if (dropped.length === 0) return;
  await givenIdentities(services).update(
    KEY,
    (last) => last && { ids: last.ids.filter((id) => !dropped.includes(id)) },
  );
}
