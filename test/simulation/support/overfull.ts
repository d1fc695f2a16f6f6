import { Kinds } from '../../../shared/api/kinds.ts';
import { toAmount } from '../../../shared/api/quantity.ts';
import { listAll } from '../../../shared/ports/kubernetes.ts';

/** Whether a node's pods ask for more CPU or memory than it has. */
export async function isOverfull(api, name: string): Promise<boolean> {
  const [node, pods] = await Promise.all([
    api.get(Kinds.node, { name }),
    listAll(api, Kinds.pod, { fieldSelector: `spec.nodeName=${name}` }),
  ]);
  const containers = pods
    .filter(({ status }) => status?.phase !== 'Succeeded' && status?.phase !== 'Failed')
    .flatMap(({ spec }) => spec.containers);
  return ['cpu', 'memory'].some((resource) => {
    const used = containers.reduce(
      (sum, { resources }) => sum + toAmount(resource, resources?.requests?.[resource] ?? '0'),
      0,
    );
    return node !== undefined && used > toAmount(resource, node.status.allocatable[resource]);
  });
}
