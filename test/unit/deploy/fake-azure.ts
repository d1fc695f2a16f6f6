import { readdirSync, readFileSync } from 'node:fs';
import { basename } from 'node:path';
import { unzipSync } from 'fflate';
import { LOCAL, LOCAL_SSH_PUBLIC_KEY } from '../../../local/azure/identities.ts';
import { RULE_NAME, ruleText } from '../../../shared/events/rules.ts';
import topology from '../../../shared/events/topology.json' with { type: 'json' };
import type { FakeCommand } from './fake-tools.ts';

export const DEPLOYER = '00000000-0000-4000-8000-0000000000d1';
export const SUBSCRIPTION = `/subscriptions/${LOCAL.subscriptionId}`;
export const API_SERVER = 'shop-1234.hcp.westeurope.azmk8s.io';

export const readJson = (path: string) => JSON.parse(readFileSync(path, 'utf8'));
const unwrap = (entries) => Object.fromEntries(Object.entries(entries).map(([key, { value }]) => [key, value]));
const wrap = (entries) => Object.fromEntries(Object.entries(entries).map(([key, value]) => [key, { value }]));

/** Stands for the template, which test/contract/bicep.test.ts puts in its place. */
function plainOutputs(parameters) {
  const given = unwrap(parameters);
  const group = `${SUBSCRIPTION}/resourceGroups/${given.resourceGroupName}/providers`;
  return wrap({
    settings: {
      ...given.settings,
      MODE: given.mode,
      AZURE_NODE_RESOURCE_GROUP: given.nodeResourceGroup ?? '',
      AZURE_TENANT_ID: LOCAL.tenantId,
      SERVICE_BUS__fullyQualifiedNamespace: 'joiner-abc.servicebus.invalid',
      COSMOS_ENDPOINT: 'https://joiner-abc.documents.invalid/',
      KEY_VAULT_URL: given.clusterAuth === 'entra' ? '' : 'https://joiner-abc.vault.invalid/',
    },
    functionAppId: `${group}/Microsoft.Web/sites/joiner-abc`,
    functionsPrincipalId: 'functions-principal',
    forwarderPrincipalId: given.forwarderPrincipalId ?? 'forwarder-principal',
    forwarderClientId: 'forwarder-client',
    forwarderIdentityId: `${group}/Microsoft.ManagedIdentity/userAssignedIdentities/joiner-abc-forwarder`,
    roleNames: ['role-a', 'role-b'],
    roleScopes: [SUBSCRIPTION],
    registry: given.createRegistry ? 'joinerabc.azurecr.invalid' : '',
    egressAddress: given.fixedEgress ? '203.0.113.7' : '',
  });
}

export const assignment = (scope: string, principalId: string, role: string) => ({
  id: `${scope}/providers/Microsoft.Authorization/roleAssignments/${principalId}-${role}`,
  principalId,
  roleDefinitionId: `${SUBSCRIPTION}/providers/Microsoft.Authorization/roleDefinitions/${role}`,
});

/** A subscription with one AKS cluster, behind `az`. */
export class FakeAzure {
  aks: Record<string, unknown> = {
    location: 'westeurope',
    nodeResourceGroup: 'MC_shop',
    fqdn: API_SERVER,
    privateFqdn: null,
    diskEncryptionSetId: null,
    apiServerAccessProfile: null,
    aadProfile: { managed: true },
    linuxProfile: { ssh: { publicKeys: [{ keyData: LOCAL_SSH_PUBLIC_KEY }] } },
    oidcIssuerProfile: { enabled: true, issuerUrl: 'https://issuer.invalid/shop/' },
    networkProfile: { networkPlugin: 'azure' },
    agentPoolProfiles: [{ name: 'system', vnetSubnetId: null }],
    identityProfile: {
      kubeletidentity: {
        objectId: 'kubelet-principal',
        resourceId: `${SUBSCRIPTION}/resourcegroups/MC_shop/providers/Microsoft.ManagedIdentity/userAssignedIdentities/kubelet`,
      },
    },
  };
  template = plainOutputs;
  groups = new Set<string>();
  deployments = new Map();
  /** Of the last deployment. */
  parameters;
  /** Each Service Bus subscription's SQL filters, by their rules' names. */
  rules = new Map<string, Map<string, string>>();
  /** What the template puts, as a subscription, a name and a filter each. */
  templateRules = () => topology.subscriptions.map((spec) => [spec.name, RULE_NAME, ruleText(spec)]);
  /** Reports differ on whether ARM removes `$Default` when another rule is put. One that is put itself never lasts. */
  keepsDefaultRule = false;
  hasApp = false;
  zip: Record<string, Uint8Array> = {};
  images = new Map<string, string[]>();
  vault = new Map<string, string>();
  assignments: ReturnType<typeof assignment>[] = [];
  roles = new Set<string>();
  resources = (): object[] => [];
  onAppDeleted = (): unknown => undefined;

  readonly commands: Record<string, FakeCommand> = {
    'az version': { flags: '', run: () => ({ 'azure-cli': '2.80.0' }) },
    'az account show': { flags: 'query output', run: () => JSON.stringify(LOCAL.subscriptionId) },
    'az account get-access-token': {
      flags: 'subscription query output',
      run: () => `header.${Buffer.from(JSON.stringify({ oid: DEPLOYER })).toString('base64url')}.stub-signature\n`,
    },
    'az aks show': { flags: 'subscription resource-group name output', run: () => this.aks },
    'az group exists': { flags: 'subscription name output', run: ({ name }) => this.groups.has(name) },
    'az provider register': { flags: 'subscription namespace wait!', run: () => '' },
    'az deployment sub show': {
      flags: 'subscription name output',
      run: ({ name }) => this.deployments.get(name) ?? refuse(`(DeploymentNotFound) '${name}' could not be found.`),
    },
    'az deployment sub create': {
      flags: 'subscription name location template-file parameters output',
      run: (flags) => this.#deploy(flags.name, readJson(flags.parameters)),
    },
    'az servicebus topic subscription rule list': {
      flags: 'subscription resource-group namespace-name topic-name subscription-name output',
      run: (flags) =>
        [...this.rules.get(flags['subscription-name'])].map(([name, sqlExpression]) => ({
          name,
          action: {},
          sqlFilter: { compatibilityLevel: 20, sqlExpression },
        })),
    },
    'az servicebus topic subscription rule delete': {
      flags: 'subscription resource-group namespace-name topic-name subscription-name name',
      run: (flags) => void this.rules.get(flags['subscription-name']).delete(flags.name),
    },
    'az acr build': {
      flags: 'subscription resource-group registry image platform',
      operands: 1,
      run: ({ image }, [folder]) => void this.images.set(image, readdirSync(folder)),
    },
    'az keyvault secret set': {
      flags: 'subscription vault-name name file output',
      run: ({ name, file }) => void this.vault.set(name, readFileSync(file, 'utf8')),
    },
    'az functionapp deployment source config-zip': {
      flags: 'subscription resource-group name src build-remote',
      run: ({ src }) => {
        this.zip = unzipSync(readFileSync(src));
      },
    },
    'az resource show': {
      flags: 'ids output',
      run: () => (this.hasApp ? '' : refuse('(ResourceNotFound) Not found.')),
    },
    'az resource list': { flags: 'subscription resource-group output', run: () => this.resources() },
    'az resource delete': {
      flags: 'ids',
      run: async () => {
        this.hasApp = false;
        await this.onAppDeleted();
      },
    },
    'az role assignment list': { flags: 'subscription all! output', run: () => this.assignments },
    'az role assignment delete': {
      flags: 'subscription ids',
      run: ({ ids }) => {
        this.assignments = this.assignments.filter(({ id }) => id !== ids);
      },
    },
    'az role definition delete': {
      flags: 'subscription name',
      run: ({ name }) => {
        const isUsed = this.assignments.some(({ roleDefinitionId }) => basename(roleDefinitionId) === name);
        if (isUsed) refuse('(RoleDefinitionHasAssignments) There are existing role assignments.');
        this.roles.delete(name);
      },
    },
  };

  #deploy(name: string, parameters) {
    const deployment = { properties: { parameters, outputs: this.template(parameters) } };
    this.deployments.set(name, deployment);
    this.parameters = unwrap(parameters);
    this.groups.add(this.parameters.resourceGroupName);
    for (const [subscription, rule, filter] of this.templateRules()) {
      const rules = this.rules.get(subscription) ?? new Map([['$Default', '1=1']]);
      this.rules.set(subscription, rules.set(rule, filter));
      if (rule === '$Default' || !this.keepsDefaultRule) rules.delete('$Default');
    }
    this.hasApp = true;
    this.roles = new Set(['role-a', 'role-b']);
    this.assignments.push(
      assignment(SUBSCRIPTION, 'functions-principal', 'role-a'),
      assignment(`${SUBSCRIPTION}/resourceGroups/MC_shop`, 'functions-principal', 'role-b'),
    );
    return deployment;
  }
}

function refuse(message: string): never {
  throw new Error(message);
}
