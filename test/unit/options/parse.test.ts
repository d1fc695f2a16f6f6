import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { LOCAL_CA_CERTIFICATE, LOCAL_SSH_PUBLIC_KEY } from '../../../local/azure/identities.ts';
import { localSettings } from '../../../local/settings.ts';
import { loadCredential } from '../../../shared/adapters/credential.ts';
import { OptionsError, parseOptions } from '../../../shared/options/parse.ts';
import { SETTINGS } from '../../../shared/options/settings.ts';

const NAMES = Object.keys(SETTINGS);
const GUID = '0a0b0c0d-0000-4000-8000-00000000000f';
const GROUP = `/subscriptions/${GUID}/resourceGroups/g/providers`;
const SELF_MANAGED = {
  CLUSTER_KIND: 'self-managed',
  CLUSTER_ENDPOINT: 'https://api.invalid:6443',
  CLUSTER_CA_CERT: LOCAL_CA_CERTIFICATE,
  LOCATION: 'westeurope',
  AZURE_NODE_RESOURCE_GROUP: 'nodes',
  SSH_PUBLIC_KEY: LOCAL_SSH_PUBLIC_KEY,
};

const parse = (overrides: Record<string, string> = {}) => parseOptions(localSettings(overrides));

function problemsOf(env: Record<string, string>): readonly string[] {
  try {
    parseOptions(env);
    return [];
  } catch (error) {
    if (error instanceof OptionsError) return error.problems;
    throw error;
  }
}

const faultyNames = (env: Record<string, string>) => problemsOf(env).map((problem) => problem.split(':')[0]);

describe('parseOptions', () => {
  it('defaults by the kind of cluster', () => {
    expect(parse()).toMatchObject({
      mode: 'active',
      cluster: { kind: 'aks', auth: 'entra', namespace: 'joiner' },
      nodes: { memoryOverhead: 0.075, bootstrapToken: 'per-launch', tags: {} },
      metadata: { actAsCloudController: false },
      planning: { nominatePods: true, minSavingFraction: 0.05, minSavingPerHour: 0.005 },
      adoptPools: false,
    });
    expect(parse(SELF_MANAGED)).toMatchObject({
      cluster: { auth: 'key-vault-token' },
      nodes: { bootstrapToken: 'per-launch' },
      metadata: { actAsCloudController: true },
    });
  });

  it('acts on every setting', () => {
    const base = { ...SELF_MANAGED, SIG_SUBSCRIPTION_ID: GUID, USE_SIG: 'true', OTLP_ENDPOINT: 'https://otlp.invalid' };
    const candidates = [
      ...['x', 'https://x.invalid', '0.5', '1', 'true', 'false', '10.0.0.1', 'a=b', 'eastus', GUID.replace('f', 'e')],
      ...['aks', 'entra', 'system-assigned-msi', 'azure', 'overlay', 'existing', 'talos', 'Ignore', 'BestEffort'],
      ...['observe', 'debug', 'delta', `${LOCAL_SSH_PUBLIC_KEY} comment`, LOCAL_CA_CERTIFICATE.repeat(2)],
      `${GROUP}/Microsoft.Network/virtualNetworks/v/subnets/s`,
      `${GROUP}/Microsoft.ManagedIdentity/userAssignedIdentities/i`,
      `${GROUP}/Microsoft.Compute/diskEncryptionSets/d`,
      'podTopologySpread: { defaultConstraints: [{ maxSkew: 1, topologyKey: zone, whenUnsatisfiable: DoNotSchedule }] }',
    ];
    const before = JSON.stringify(parse(base));
    const changes = (env: Record<string, string>) =>
      problemsOf(localSettings(env)).length === 0 && JSON.stringify(parse(env)) !== before;
    expect(NAMES.filter((name) => !candidates.some((value) => changes({ ...base, [name]: value })))).toEqual([]);
  });

  it('takes an empty setting as unset', () => {
    expect(parseOptions({ ...Object.fromEntries(NAMES.map((name) => [name, ''])), ...localSettings() })).toEqual(
      parse(),
    );
  });

  it('lists every problem at once, by setting', () => {
    expect(problemsOf({ MAX_VCPUS: '1.5', AUTH_METHOD: 'user-assigned-msi', CLUSTER_ENDPOINT: 'api' })).toEqual([
      'CLUSTER_NAME: is required',
      'CLUSTER_RESOURCE_GROUP: is required when CLUSTER_KIND is aks',
      'CLUSTER_ENDPOINT: must be an https:// URL',
      'AZURE_SUBSCRIPTION_ID: is required',
      'AZURE_CLIENT_ID: is required when AUTH_METHOD is user-assigned-msi',
      'SERVICE_BUS__fullyQualifiedNamespace: is required',
      'COSMOS_ENDPOINT: is required',
      'MAX_VCPUS: must be a whole number, 0 or more',
    ]);
  });

  it('asks a self-managed cluster for what AKS would tell, and for no node settings when it only adopts', () => {
    const env = localSettings({ CLUSTER_KIND: 'self-managed', CLUSTER_RESOURCE_GROUP: '' });
    expect(faultyNames(env)).toEqual(Object.keys(SELF_MANAGED).slice(1));
    expect(faultyNames({ ...env, MODE: 'adoption-only' })).toEqual(['CLUSTER_ENDPOINT', 'CLUSTER_CA_CERT']);
    expect(parse({ MODE: 'adoption-only' }).adoptPools).toBe(true);
  });

  it.each([
    ['CLUSTER_KIND', { CLUSTER_KIND: 'talos', KEY_VAULT_URL: '' }],
    ['KEY_VAULT_URL', { ...SELF_MANAGED, KEY_VAULT_URL: '' }],
    ['SIG_SUBSCRIPTION_ID', { USE_SIG: 'true' }],
    ['NETWORK_PLUGIN_MODE', { NETWORK_PLUGIN: 'none', NETWORK_PLUGIN_MODE: 'overlay' }],
    ['METADATA_SOURCE', { METADATA_SOURCE: 'talos' }],
    ['ADOPT_POOLS', { MODE: 'adoption-only', ADOPT_POOLS: 'false' }],
    ['VM_MEMORY_OVERHEAD_PERCENT', { VM_MEMORY_OVERHEAD_PERCENT: '7.5' }],
    ['MAX_HOURLY_COST', { MAX_HOURLY_COST: '1,000' }],
    ['MAX_HOURLY_COST', { MAX_HOURLY_COST: '1e999' }],
    ['MAX_VCPUS', { MAX_VCPUS: '-1' }],
    ['VNET_SUBNET_ID', { VNET_SUBNET_ID: `${GROUP}/Microsoft.Network/virtualNetworks/v` }],
    ['CLUSTER_CA_CERT', { CLUSTER_CA_CERT: LOCAL_CA_CERTIFICATE.replace(/\n.{8}/, '\n') }],
    ['CLUSTER_CA_CERT', { CLUSTER_CA_CERT: LOCAL_CA_CERTIFICATE.repeat(100) }],
    ['ADDITIONAL_TAGS', { ADDITIONAL_TAGS: 'a=1,A=2' }],
    ['ADDITIONAL_TAGS', { ADDITIONAL_TAGS: 'a/b=1' }],
    ['ADDITIONAL_TAGS', { ADDITIONAL_TAGS: 'team' }],
    ['ADDITIONAL_TAGS', { ADDITIONAL_TAGS: 'Karpenter.sh_nodepool=default' }],
  ])('blames only %s, in case %#', (name, overrides) => {
    expect(faultyNames(localSettings(overrides))).toEqual([name]);
  });

  it.each([
    ['LOCATION', 'West Europe', 'westeurope'],
    ['CLUSTER_NAME', '\uFEFFprod\r\n', 'prod'],
    ['AUTH_METHOD', 'Workload-Identity', 'from-environment'],
    ['NOMINATE_PODS', 'False', 'false'],
    ['MAX_VCPUS', '1e3', '1000'],
    ['MAX_VCPUS', 0, '0'],
    ['AZURE_TENANT_ID', GUID.toUpperCase(), GUID],
    ['ADDITIONAL_TAGS', ' a = 1 , b=x=y, ', 'a=1,b=x=y'],
    ['CLUSTER_CA_CERT', btoa(LOCAL_CA_CERTIFICATE), LOCAL_CA_CERTIFICATE],
    ...['\r\n', ' ', '\\n'].map((end) => [
      'CLUSTER_CA_CERT',
      LOCAL_CA_CERTIFICATE.replaceAll('\n', end),
      LOCAL_CA_CERTIFICATE,
    ]),
  ])('reads an untidy %s as the clean one, in case %#', (name, untidy, clean) => {
    expect(parse({ [name]: untidy })).toEqual(parse({ [name]: clean }));
  });

  it('gives a certificate as PEM, and any tag key as text', () => {
    const { cluster, nodes } = parse({
      CLUSTER_CA_CERT: btoa(LOCAL_CA_CERTIFICATE),
      ADDITIONAL_TAGS: '__proto__=a=b,empty=',
    });
    expect(cluster.caCertificate).toBe(LOCAL_CA_CERTIFICATE);
    expect(Object.entries(nodes.tags)).toEqual([
      ['__proto__', 'a=b'],
      ['empty', ''],
    ]);
  });

  it('either accepts any text in any setting, or names a setting and repeats none of the text', () => {
    const property = fc.property(fc.constantFrom(...NAMES), fc.string({ unit: 'binary' }), (name, text) => {
      for (const problem of problemsOf(
        localSettings({ OTLP_ENDPOINT: 'https://otlp.invalid', [name]: `${text}s3cret${text}` }),
      )) {
        expect(problem).toMatch(new RegExp(`^${name}: `));
        expect(problem).not.toContain('s3cret');
      }
    });
    fc.assert(property, { seed: 1, numRuns: 1000 });
  });

  it('reads back any tags that Azure allows', () => {
    const pair = fc.tuple(fc.stringMatching(/^[a-z_.-]{1,8}$/), fc.stringMatching(/^[\w=/:']{0,12}$/));
    const property = fc.property(fc.uniqueArray(pair, { selector: ([key]) => key }), (pairs) => {
      const { nodes } = parse({ ADDITIONAL_TAGS: pairs.map((parts) => parts.join('=')).join(',') });
      expect(Object.entries(nodes.tags)).toEqual(pairs);
    });
    fc.assert(property, { seed: 1 });
  });
});

// Building a credential asks nobody for a token.
it.each([
  ['workload-identity', 'DefaultAzureCredential'],
  ['system-assigned-msi', 'ManagedIdentityCredential'],
  ['user-assigned-msi', 'ManagedIdentityCredential'],
])('signs in for %s with %s', async (method, name) => {
  const credential = await loadCredential(parse({ AUTH_METHOD: method, AZURE_CLIENT_ID: GUID }).azure);
  expect(credential.constructor.name).toBe(name);
});
