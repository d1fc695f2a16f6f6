import type { Clock } from '../../base/clock.ts';
import { TransientError } from '../../base/errors.ts';
import { SECOND } from '../../base/time.ts';
import { find, read } from './arm-client.ts';

/** 15 s in all, so that a public IP and a NIC both fit in a launch's lease. */
const WAITS = [0.5, 0.5, 1, 1, 2, 2, 4, 4].map((seconds) => seconds * SECOND);

export type Begin = (options: { onResponse(response: unknown, model: unknown): void }) => Promise<unknown>;

/**
 * Network refuses a request that names a resource which is not yet `Succeeded`. Rescheduling would not help, since the
 * retry's PUT starts the update again. A new PUT is, however, the cure for `Failed`.
 */
export async function provision<T extends { id?: string; provisioningState?: string }>(
  clock: Clock,
  begin: Begin,
  get: () => Promise<T>,
): Promise<T> {
  let resource = {} as T;
  const onResponse = (_: unknown, model: unknown): void => {
    resource = { ...resource, ...(model as T) };
  };
  // The SDK polls once by itself. Once the PUT is accepted, a failure of that read is no refusal.
  await read(begin({ onResponse })).catch((error) => resource.id ?? Promise.reject(error));
  for (const wait of WAITS) {
    if (resource.provisioningState === 'Succeeded' || resource.provisioningState === 'Failed') break;
    await clock.sleep(wait);
    resource = (await find(get())) ?? resource;
  }
  if (resource.provisioningState === 'Succeeded') return resource;
  throw new TransientError(`${resource.id} cannot be used yet: its state is ${resource.provisioningState}`);
}
