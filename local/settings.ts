import { LOCAL } from './azure/identities.ts';

/** A complete environment for the simulated AKS cluster. As on Azure, the rest is discovered. */
export function localSettings(overrides: Record<string, string> = {}): Record<string, string> {
  return {
    CLUSTER_NAME: LOCAL.clusterName,
    CLUSTER_RESOURCE_GROUP: LOCAL.resourceGroup,
    AZURE_SUBSCRIPTION_ID: LOCAL.subscriptionId,
    SERVICE_BUS__fullyQualifiedNamespace: 'service-bus.invalid',
    COSMOS_ENDPOINT: 'https://cosmos.invalid/',
    KEY_VAULT_URL: 'https://vault.invalid/',
    ...overrides,
  };
}
