import type { Clock } from '../../base/clock.ts';
import { TransientError } from '../../base/errors.ts';
import { SECOND } from '../../base/time.ts';
import type { AzureResource } from '../../ports/arm.ts';

/** 15 s in all, so that a public IP and a NIC both fit in a launch's lease. */
const WAITS = [0.5, 0.5, 1, 1, 2, 2, 4, 4].map((seconds) => seconds * SECOND);

/**
 * Network refuses a request that names a resource which is not yet `Succeeded`. Rescheduling would not help, since the
 * retry's PUT starts the update again. A new PUT is, however, the cure for `Failed`.
 */
export async function untilProvisioned<T extends AzureResource>(
  clock: Clock,
  created: T,
  read: () => Promise<T | undefined>,
): Promise<T> {
  let resource = created;
  for (const wait of WAITS) {
    if (resource.provisioningState === 'Succeeded' || resource.provisioningState === 'Failed') break;
    await clock.sleep(wait);
    resource = (await read()) ?? resource;
  }
  if (resource.provisioningState === 'Succeeded') return resource;
  throw new TransientError(`${resource.id} cannot be used yet: its state is ${resource.provisioningState}`);
}
