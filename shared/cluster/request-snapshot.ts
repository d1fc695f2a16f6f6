import { FORWARDER_LEASE, LeaseAnnotation } from '../api/core/lease.ts';
import { Kinds } from '../api/kinds.ts';
import type { Services } from '../services/services.ts';

/** Without a Lease there is nobody to ask, and the forwarder that creates one starts with a snapshot. */
export async function requestSnapshot(services: Pick<Services, 'kubernetes' | 'clock' | 'options'>): Promise<void> {
  const lease = { name: FORWARDER_LEASE, namespace: services.options.cluster.namespace };
  const annotations = { [LeaseAnnotation.snapshotWanted]: new Date(services.clock.now()).toISOString() };
  await services.kubernetes.patch(Kinds.lease, lease, { metadata: { annotations } });
}
