import type { NodeClass } from '../../shared/api/node-class.ts';
import type { ClusterView } from '../../shared/domain/model/cluster-view.ts';
import type { Services } from '../../shared/services/services.ts';
import type { ResolvedClass } from '../../shared/state/resolved-classes.ts';
import { CLASSES_KEY, resolvedClasses } from '../../shared/state/resolved-classes.ts';

/** What Cosmos says of the cluster. It is empty when Cosmos cannot be read. */
export interface Stored {
  view?: ClusterView;
  resolved: ResolvedClass[];
  classes: NodeClass[];
}

export async function readStored(services: Services): Promise<Stored> {
  const [view, item] = await Promise.all([services.cuts.latest(), resolvedClasses(services).get(CLASSES_KEY)]);
  const resolved = item?.value.classes ?? [];
  return { view, resolved, classes: resolved.map(({ nodeClass }) => nodeClass) };
}
