import { readdirSync, readFileSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { unzipSync } from 'fflate';
import storedFormat from '../../../infra/stored-format.json' with { type: 'json' };
import { LOCAL, LOCAL_SSH_PUBLIC_KEY } from '../../../local/azure/identities.ts';
import { normalizeLocation } from '../../../shared/base/location.ts';
import { RULE_NAME, ruleText } from '../../../shared/events/rules.ts';
import topology from '../../../shared/events/topology.json' with { type: 'json' };
import type { FakeCommand } from './fake-tools.ts';

export const DEPLOYER = '00000000-0000-4000-8000-0000000000d1';
export const SUBSCRIPTION = `/subscriptions/${LOCAL.subscriptionId}`;
export const NAME = 'joiner-abcdefghijklm';
export const COSMOS = 'DocumentDB/databaseAccounts';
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
      SERVICE_BUS__fullyQualifiedNamespace: `${NAME}.servicebus.invalid`,
      COSMOS_ENDPOINT: `https://${NAME}.documents.invalid/`,
      KEY_VAULT_URL: given.clusterAuth === 'entra' ? '' : `https://${NAME}.vault.invalid/`,
    },
    functionAppId: `${group}/Microsoft.Web/sites/${NAME}`,
    functionsPrincipalId: 'functions-principal',
    forwarderPrincipalId: given.forwarderPrincipalId ?? 'forwarder-principal',
    forwarderClientId: 'forwarder-client',
    forwarderIdentityId: `${group}/Microsoft.ManagedIdentity/userAssignedIdentities/${NAME}-forwarder`,
    workbookId: `${group}/Microsoft.Insights/workbooks/own`,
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

/** A subscription with one AKS cluster, behind `az`. test/contract/az.test.ts has the real one judge the flags. */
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
  /** What the template has made in Joiner's group, by type. */
  made = new Map<string, { id: string; location: string; tags: object }>();
  flexRegions = ['northeurope', 'westeurope'];
  /** `full` is listed as open, and refuses all the same. */
  cosmosRegions: Record<string, 'open' | 'closed' | 'full'> = { 'North Europe': 'open', 'West Europe': 'open' };
  hasFailedCosmos = false;
  cosmosAssignments: ReturnType<typeof assignment>[] = [];
  vnetRegion = 'westeurope';
  zip: Record<string, Uint8Array> = {};
  images = new Map<string, string[]>();
  vault = new Map<string, string>();
  assignments: ReturnType<typeof assignment>[] = [];
  roles = new Set<string>();
  resources = (): object[] => [];
  onAppDeleted = (): unknown => undefined;

  readonly commands: Record<string, FakeCommand> = {
    'az version': { run: () => ({ 'azure-cli': '2.80.0' }) },
    'az account show': { run: () => ({ id: LOCAL.subscriptionId }) },
    'az account get-access-token': {
      run: () => ({
        accessToken: `header.${Buffer.from(JSON.stringify({ oid: DEPLOYER })).toString('base64url')}.stub-signature`,
      }),
    },
    'az aks show': { run: () => this.aks },
    'az group exists': { run: ({ name }) => this.groups.has(name) },
    'az provider register': { run: () => '' },
    'az deployment sub show': {
      run: ({ name }) => this.deployments.get(name) ?? refuse(`(DeploymentNotFound) '${name}' could not be found.`),
    },
    'az deployment sub create': {
      run: (flags, _, fullPath) => {
        assertWhole(fullPath(flags['template-file']));
        const file = readJson(fullPath(flags.parameters));
        return this.#deploy(flags.name, file.parameters ?? file);
      },
    },
    'az deployment sub what-if': {
      run: ({ parameters }) => `~ maxVcpus: ${readJson(parameters).maxVcpus.value}\n`,
    },
    'az functionapp list-flexconsumption-locations': {
      run: () => this.flexRegions.map((name) => ({ name })),
    },
    'az cosmosdb locations list': {
      run: () =>
        Object.entries(this.cosmosRegions).map(([name, state]) => ({
          name,
          properties: { isSubscriptionRegionAccessAllowedForRegular: state !== 'closed' },
        })),
    },
    'az cosmosdb sql role assignment list': {
      run: () => this.cosmosAssignments,
    },
    'az cosmosdb sql role assignment delete': {
      run: (flags) => {
        this.cosmosAssignments = this.cosmosAssignments.filter(({ id }) => id !== flags['role-assignment-id']);
      },
    },
    'az network vnet show': { run: () => ({ location: this.vnetRegion }) },
    'az servicebus topic subscription list': { run: () => [...this.rules.keys()].map((name) => ({ name })) },
    'az servicebus topic subscription rule list': {
      run: (flags) =>
        [...this.rules.get(flags['subscription-name'])].map(([name, sqlExpression]) => ({
          name,
          action: {},
          sqlFilter: { compatibilityLevel: 20, sqlExpression },
        })),
    },
    'az servicebus topic subscription rule delete': {
      run: (flags) => void this.rules.get(flags['subscription-name']).delete(flags.name),
    },
    'az acr build': {
      run: ({ image }, [folder], fullPath) => void this.images.set(image, readdirSync(fullPath(folder))),
    },
    'az keyvault secret set': {
      run: ({ name, file }) => void this.vault.set(name, readFileSync(file, 'utf8')),
    },
    'az functionapp deployment source config-zip': {
      run: ({ src }, _, fullPath) => {
        this.zip = unzipSync(readFileSync(fullPath(src)));
      },
    },
    'az resource show': {
      run: () => (this.hasApp ? '' : refuse('(ResourceNotFound) Not found.')),
    },
    'az resource list': {
      run: (flags) =>
        this.groups.has(flags['resource-group'])
          ? [...this.made.values()].filter(({ id }) => this.hasApp || !id.includes('/sites/'))
          : this.resources(),
    },
    'az resource delete': {
      run: async () => {
        this.hasApp = false;
        await this.onAppDeleted();
      },
    },
    'az role assignment list': { run: () => this.assignments },
    'az role assignment delete': {
      run: ({ ids }) => {
        this.assignments = this.assignments.filter(({ id }) => id !== ids);
      },
    },
    'az role definition delete': {
      run: ({ name }) => {
        const isUsed = this.assignments.some(({ roleDefinitionId }) => basename(roleDefinitionId) === name);
        if (isUsed) refuse('(RoleDefinitionHasAssignments) There are existing role assignments.');
        this.roles.delete(name);
      },
    },
  };

  #deploy(name: string, parameters) {
    const deployment = { properties: { parameters, outputs: null } };
    this.deployments.set(name, deployment);
    this.parameters = unwrap(parameters);
    const { resourceGroupName, joinerLocation, cosmosLocation } = this.parameters;
    this.groups.add(resourceGroupName);
    const make = (type: string, location: string, tags = {}) => {
      const id = `${SUBSCRIPTION}/resourceGroups/${resourceGroupName}/providers/Microsoft.${type}/${NAME}`;
      this.made.set(type, { id, location, tags });
    };
    make('ServiceBus/namespaces', joinerLocation);
    if (this.hasFailedCosmos) refuse(`DatabaseAccount ${NAME} is in a failed provisioning state`);
    const [shown, state] = Object.entries(this.cosmosRegions).find(
      ([one]) => normalizeLocation(one) === cosmosLocation,
    );
    this.hasFailedCosmos = state !== 'open' && !this.made.has(COSMOS);
    make(COSMOS, shown, { [storedFormat.tag]: String(storedFormat.number) });
    if (this.hasFailedCosmos) refuse('(ServiceUnavailable) We are currently experiencing high demand in this region');
    if (!this.flexRegions.includes(joinerLocation)) refuse('(BadRequest) Flex Consumption is not offered here');
    make('Web/sites', joinerLocation);
    deployment.properties.outputs = this.template(parameters);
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

/** Throws unless every file that a template loads is there. */
function assertWhole(path: string): void {
  for (const [, loaded] of readFileSync(path, 'utf8').matchAll(/(?:loadJsonContent\(|^module \w+ )'(.*?)'/gm)) {
    assertWhole(join(dirname(path), loaded));
  }
}

function refuse(message: string): never {
  throw new Error(message);
}
