import type { z } from 'zod';
import { InputError } from '../base/errors.ts';
import { SETTINGS, type Setting, type SettingName } from './settings.ts';
import type { Options } from './types.ts';

/** Each problem starts with its setting's name. */
export class OptionsError extends InputError {
  override readonly name = 'OptionsError';
}

type Environment = Readonly<Record<string, string | undefined>>;

type Values = {
  [Name in SettingName]:
    | z.output<(typeof SETTINGS)[Name]['schema']>
    | ((typeof SETTINGS)[Name] extends { default: string } | { required: 'always' } ? never : undefined);
};

type Problems = Map<string, string[]>;

const TABLE: [string, Setting][] = Object.entries(SETTINGS);
/** Far above the longest real value, which is a bundle of certificates. */
const MAX_VALUE_LENGTH = 32_768;

/** Parses, defaults and validates, in that order. An empty value is an unset one, since Bicep passes those. */
export function parseOptions(env: Environment): Options {
  const problems: Problems = new Map();
  const values = readValues(env, problems);
  const options = toOptions(values);
  // What is required follows from these two, so a mistake in either would only breed false complaints.
  const isKindKnown = !problems.has('CLUSTER_KIND') && !problems.has('MODE');
  for (const [name, problem] of [...missing(values, isKindKnown), ...(isKindKnown ? conflicts(values, options) : [])]) {
    if (!problems.has(name)) problems.set(name, [problem]);
  }
  if (problems.size === 0) return options;
  throw new OptionsError(TABLE.flatMap(([name]) => (problems.get(name) ?? []).map((problem) => `${name}: ${problem}`)));
}

function readValues(env: Environment, problems: Problems): Values {
  const values: Record<string, unknown> = {};
  for (const [name, setting] of TABLE) {
    // The Functions host turns a settings file's numbers and booleans into text, and so must other readers of one.
    const text = String(env[name] ?? '').trim() || setting.default;
    if (text === undefined) continue;
    if (text.length > MAX_VALUE_LENGTH) {
      problems.set(name, [`must be at most ${MAX_VALUE_LENGTH} characters`]);
      continue;
    }
    const parsed = setting.schema.safeParse(text);
    if (parsed.success) values[name] = parsed.data;
    else problems.set(name, parsed.error.issues.map(describeIssue));
  }
  return values as Values;
}

function describeIssue({ path: [index], message }: z.core.$ZodIssue): string {
  return typeof index === 'number' ? `item ${index + 1} ${message}` : message;
}

function* missing(values: Values, isKindKnown: boolean): Generator<[string, string]> {
  const launches = isKindKnown && values.MODE !== 'adoption-only';
  for (const [name, { required }] of TABLE) {
    if (values[name as SettingName] !== undefined) continue;
    if (required === 'always') yield [name, 'is required'];
    const isAboutCluster = SETTINGS[name as SettingName].group === 'Target cluster';
    if (required === values.CLUSTER_KIND && (launches || (isKindKnown && isAboutCluster))) {
      yield [name, `is required when CLUSTER_KIND is ${required}`];
    }
  }
}

function* conflicts(values: Values, options: Options): Generator<[SettingName, string]> {
  if (values.AUTH_METHOD === 'user-assigned-msi' && !values.AZURE_CLIENT_ID) {
    yield ['AZURE_CLIENT_ID', 'is required when AUTH_METHOD is user-assigned-msi'];
  }
  if (options.cluster.auth === 'key-vault-token' && !values.KEY_VAULT_URL) {
    yield ['KEY_VAULT_URL', 'is required when CLUSTER_AUTH is key-vault-token'];
  } else if (values.METADATA_SOURCE === 'talos' && !values.KEY_VAULT_URL) {
    yield ['KEY_VAULT_URL', 'is required when METADATA_SOURCE is talos'];
  }
  if (values.USE_SIG && !values.SIG_SUBSCRIPTION_ID) yield ['SIG_SUBSCRIPTION_ID', 'is required when USE_SIG is true'];
  if (values.NETWORK_PLUGIN === 'none' && values.NETWORK_PLUGIN_MODE === 'overlay') {
    yield ['NETWORK_PLUGIN_MODE', 'cannot be overlay when NETWORK_PLUGIN is none'];
  }
  if (values.METADATA_SOURCE === 'talos' && values.CLUSTER_KIND === 'aks') {
    yield ['METADATA_SOURCE', 'cannot be talos when CLUSTER_KIND is aks'];
  }
  if (values.MODE === 'adoption-only' && !options.adoptPools) {
    yield ['ADOPT_POOLS', 'cannot be false when MODE is adoption-only'];
  }
  if (values.OTLP_HEADERS_SECRET) yield* headerConflicts(values);
}

function* headerConflicts({ OTLP_ENDPOINT, KEY_VAULT_URL }: Values): Generator<[SettingName, string]> {
  if (!/^https:/i.test(OTLP_ENDPOINT ?? ''))
    yield ['OTLP_ENDPOINT', 'must be an https:// URL when OTLP_HEADERS_SECRET is set'];
  if (!KEY_VAULT_URL) yield ['KEY_VAULT_URL', 'is required when OTLP_HEADERS_SECRET is set'];
}

function toOptions(values: Values): Options {
  const isAks = values.CLUSTER_KIND === 'aks';
  return {
    mode: values.MODE,
    cluster: {
      name: values.CLUSTER_NAME,
      kind: values.CLUSTER_KIND,
      resourceGroup: values.CLUSTER_RESOURCE_GROUP,
      endpoint: values.CLUSTER_ENDPOINT,
      caCertificate: values.CLUSTER_CA_CERT,
      auth: values.CLUSTER_AUTH ?? (isAks ? 'entra' : 'key-vault-token'),
      namespace: values.CLUSTER_NAMESPACE,
    },
    azure: {
      subscriptionId: values.AZURE_SUBSCRIPTION_ID,
      tenantId: values.AZURE_TENANT_ID,
      location: values.LOCATION,
      authMethod: values.AUTH_METHOD,
      clientId: values.AZURE_CLIENT_ID,
    },
    services: {
      serviceBusNamespace: values.SERVICE_BUS__fullyQualifiedNamespace,
      cosmosEndpoint: values.COSMOS_ENDPOINT,
      cosmosDatabase: values.COSMOS_DATABASE,
      keyVaultUrl: values.KEY_VAULT_URL,
    },
    network: toNetwork(values),
    nodes: toNodes(values),
    metadata: {
      actAsCloudController: values.ACT_AS_CLOUD_CONTROLLER ?? !isAks,
      syncForeignNodes: values.SYNC_FOREIGN_NODES,
      source: values.METADATA_SOURCE,
    },
    planning: toPlanning(values),
    limits: { maxVcpus: values.MAX_VCPUS, maxHourlyCost: values.MAX_HOURLY_COST },
    repairNodes: values.REPAIR_NODES,
    adoptPools: values.ADOPT_POOLS ?? values.MODE === 'adoption-only',
    logLevel: values.LOG_LEVEL,
    otlp: toOtlp(values),
  };
}

function toOtlp(values: Values): Options['otlp'] {
  const { OTLP_ENDPOINT: endpoint, OTLP_HEADERS_SECRET: headersSecret, OTLP_TEMPORALITY: temporality } = values;
  return endpoint ? { endpoint, headersSecret, temporality } : undefined;
}

function toNetwork(values: Values): Options['network'] {
  return {
    subnetId: values.VNET_SUBNET_ID,
    plugin: values.NETWORK_PLUGIN,
    overlay: values.NETWORK_PLUGIN_MODE && values.NETWORK_PLUGIN_MODE === 'overlay',
    dataplane: values.NETWORK_DATAPLANE,
    policy: values.NETWORK_POLICY,
    dnsServiceIp: values.DNS_SERVICE_IP,
  };
}

function toNodes(values: Values): Options['nodes'] {
  return {
    resourceGroup: values.AZURE_NODE_RESOURCE_GROUP,
    sshPublicKey: values.SSH_PUBLIC_KEY,
    adminUsername: values.LINUX_ADMIN_USERNAME,
    identityIds: values.NODE_IDENTITIES,
    kubeletIdentityClientId: values.KUBELET_IDENTITY_CLIENT_ID,
    tags: values.ADDITIONAL_TAGS ?? {},
    memoryOverhead: values.VM_MEMORY_OVERHEAD_PERCENT,
    diskEncryptionSetId: values.NODE_OSDISK_DISKENCRYPTIONSET_ID,
    sharedGallerySubscriptionId: values.USE_SIG ? values.SIG_SUBSCRIPTION_ID : undefined,
    sharedGalleryTokenUrl: values.USE_SIG ? values.SIG_ACCESS_TOKEN_SERVER_URL : undefined,
    bootstrapToken: values.BOOTSTRAP_TOKEN_MODE,
  };
}

function toPlanning(values: Values): Options['planning'] {
  return {
    nodeFixedPrice: values.NODE_FIXED_PRICE,
    preferencePolicy: values.PREFERENCE_POLICY,
    minValuesPolicy: values.MIN_VALUES_POLICY,
    defaultSpread: values.SCHEDULER_CONFIG ?? [],
    nominatePods: values.NOMINATE_PODS,
    evictionPrice: values.EVICTION_PRICE,
    windDown: values.WIND_DOWN_NODES,
    spotToSpot: values.SPOT_TO_SPOT_CONSOLIDATION,
    minSavingFraction: values.CONSOLIDATION_MIN_SAVING_PERCENT / 100,
    minSavingPerHour: values.CONSOLIDATION_MIN_SAVING_PER_HOUR,
  };
}
