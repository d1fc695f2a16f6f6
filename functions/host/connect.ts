import type { TokenCredential } from '@azure/core-auth';
import { connectArm } from '../../shared/adapters/arm/connect.ts';
import type { AzureClientOptions } from '../../shared/adapters/azure-http.ts';
import { clusterAccess } from '../../shared/adapters/cluster-access.ts';
import { connectStore } from '../../shared/adapters/cosmos/connect.ts';
import { connectSecrets } from '../../shared/adapters/key-vault/connect.ts';
import { connectKubernetes } from '../../shared/adapters/kubernetes/connect.ts';
import { connectPrices } from '../../shared/adapters/prices/connect.ts';
import { createServiceBusClient } from '../../shared/adapters/service-bus/client.ts';
import { connectPublisher } from '../../shared/adapters/service-bus/connect.ts';
import { connectTalos } from '../../shared/adapters/talos/connect.ts';
import type { Clock } from '../../shared/base/clock.ts';
import type { Options } from '../../shared/options/types.ts';
import type { Transports } from '../../shared/services/services.ts';

/** Where the SDKs connect, when it is not public Azure. */
export interface Endpoints {
  /** For ARM, Retail Prices and Key Vault. */
  clientOptions?: AzureClientOptions;
  pricesUrl?: string;
  serviceBusConnectionString?: string;
  cosmosKey?: string;
}

export interface Connection {
  options: Options;
  credential: TokenCredential;
  clock: Clock;
  endpoints?: Endpoints;
}

/** The real SDKs. None connects, or asks for a token, before its first call. */
export function connectTransports({ options, credential, clock, endpoints = {} }: Connection): Transports {
  const { cosmosEndpoint, cosmosDatabase, serviceBusNamespace, keyVaultUrl } = options.services;
  const { clientOptions, pricesUrl, cosmosKey, serviceBusConnectionString: connectionString } = endpoints;
  const place = { endpoint: cosmosEndpoint, database: cosmosDatabase, cluster: options.cluster.name };
  const store = connectStore(cosmosKey ? { ...place, key: cosmosKey } : { ...place, credential });
  const bus = createServiceBusClient(
    connectionString ? { connectionString } : { namespace: serviceBusNamespace, credential },
  );
  const arm = connectArm({ options, credential, clock, store, clientOptions });
  const secrets = connectSecrets({ vaultUrl: keyVaultUrl, credential, clientOptions });
  return {
    ...arm,
    store,
    secrets,
    publisher: connectPublisher(bus, clock),
    prices: connectPrices({ clock, url: pricesUrl, clientOptions }),
    kubernetes: connectKubernetes(clusterAccess({ options, credential, clock, secrets, discovery: arm.discovery })),
    talos: connectTalos({ secrets, clock }),
  };
}
