import type { TokenCredential } from '@azure/core-auth';
import { ServiceBusClient, type ServiceBusClientOptions } from '@azure/service-bus';

/** The SDK would retry three times, 30 s apart. The adapters do their own, shorter, retrying. */
const CLIENT_OPTIONS: ServiceBusClientOptions = { retryOptions: { maxRetries: 0 } };

/** The client to hand to the adapters. It connects on first use. */
export function createServiceBusClient(
  access: { namespace: string; credential: TokenCredential } | { connectionString: string },
): ServiceBusClient {
  return 'connectionString' in access
    ? new ServiceBusClient(access.connectionString, CLIENT_OPTIONS)
    : new ServiceBusClient(access.namespace, access.credential, CLIENT_OPTIONS);
}
