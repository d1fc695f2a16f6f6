import { execFile } from 'node:child_process';
import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { beforeAll, describe, expect, it } from 'vitest';
import { readDeployment } from '../../cli/connect.ts';
import { readInstallation } from '../../cli/deploy/record.ts';
import { registerFunctions } from '../../functions/register.ts';
import storedFormat from '../../infra/stored-format.json' with { type: 'json' };
import { LOCAL_CA_CERTIFICATE, LOCAL_SSH_PUBLIC_KEY } from '../../local/azure/identities.ts';
import { eventSchemas } from '../../shared/events/events.ts';
import { lockSecondsOf, matchesRule, RULE_NAME, ruleText } from '../../shared/events/rules.ts';
import topology from '../../shared/events/topology.json' with { type: 'json' };
import { parseOptions } from '../../shared/options/parse.ts';
import { SETTINGS } from '../../shared/options/settings.ts';
import { isAllowed, type PermissionScope, requiredPermissions } from '../../shared/ports/arm-permissions.ts';
import containers from '../../shared/ports/containers.json' with { type: 'json' };
import { toolsOrSkip } from '../support/tools.ts';
import { AKS, deployRig, selfManaged } from '../unit/deploy/rig.ts';
import { fileOf } from '../unit/input/harness.ts';
import { deployTemplate, SUBSCRIPTION } from './bicep/deployment.ts';
import { kustoProblems } from './bicep/kusto.ts';

const tools = toolsOrSkip('bicep');
const inRepository = (path: string) => fileURLToPath(new URL(`../../${path}`, import.meta.url));
const idIn = (group: string, rest = '') =>
  `/subscriptions/${SUBSCRIPTION}/resourceGroups/${group}${rest && `/providers/Microsoft.${rest}`}`;
const BLOB_DATA_OWNER = 'b7e6dc6d-f1e8-4753-8033-0f276bb0955b';
const TABLE_DATA_CONTRIBUTOR = '0a9a7e1f-b9d0-4cc4-a60d-0319b160aaa3';
const DATA_SENDER = '69a216fc-b8fb-44d8-bc22-1f3c2cd27a39';

/** Bicep exits with 0 on a misspelt property, so any diagnostic is a failure. */
async function bicep(command: string, file: string) {
  const env = { ...tools.env, CLUSTER_CA_CERT: btoa(LOCAL_CA_CERTIFICATE), SSH_PUBLIC_KEY: LOCAL_SSH_PUBLIC_KEY };
  const args = [command, file, '--no-restore', '--stdout'];
  const { stdout, stderr } = await promisify(execFile)(tools.path('bicep'), args, { env });
  if (stderr.trim() !== '') throw new Error(stderr);
  return JSON.parse(stdout);
}

type Deployed = ReturnType<typeof deployTemplate>;

function appSettings(deployed: Deployed): Record<string, string> {
  const [app] = deployed.all('Web/sites');
  return Object.fromEntries(app.properties.siteConfig.appSettings.map(({ name, value }) => [name, value]));
}

function assignmentsOf(deployed: Deployed, principalId: string) {
  return deployed
    .all('Authorization/roleAssignments')
    .filter(({ properties }) => properties.principalId === principalId);
}

/** Whether a custom role, assigned to the functions on `id` or above it, allows the action. */
function allows(deployed: Deployed, action: string, id: string): boolean {
  const covers = (scope: string) => `${id}/`.toLowerCase().startsWith(`${scope}/`.toLowerCase());
  const grants = assignmentsOf(deployed, deployed.outputs.functionsPrincipalId.value)
    .filter(({ scope }) => covers(scope))
    .flatMap(({ properties }) =>
      deployed
        .all('Authorization/roleDefinitions')
        .filter(
          (role) => properties.roleDefinitionId.endsWith(role.name) && role.properties.assignableScopes.some(covers),
        ),
    )
    .map(({ properties }) => ({ actions: properties.permissions[0].actions, notActions: [] }));
  return isAllowed(grants, action);
}

function triggersOf(settings: Record<string, string>) {
  const triggers = { topics: [], routes: [] };
  const credential = { getToken: () => Promise.reject(new Error('Registering asks for no token')) };
  const app = {
    serviceBusTopic: (_, options) => triggers.topics.push(options),
    http: (_, options) => triggers.routes.push(options),
    timer() {},
  };
  registerFunctions({ options: parseOptions(settings), credential }, app);
  return triggers;
}

describe.runIf(tools)('the Bicep template', () => {
  let template: object;
  const examples = {};
  const deployed = (example: 'aks' | 'self-managed', changes: object = {}) => {
    const changed = Object.entries(changes).map(([name, value]) => [name, { value }]);
    return deployTemplate(template, { ...examples[example], ...Object.fromEntries(changed) });
  };

  beforeAll(async () => {
    const compile = async (example: string) => {
      const { templateJson, parametersJson } = await bicep(
        'build-params',
        inRepository(`infra/parameters/${example}.bicepparam`),
      );
      examples[example] = JSON.parse(parametersJson).parameters;
      template = JSON.parse(templateJson);
    };
    await Promise.all(['aks', 'self-managed'].map(compile));
  });

  it('would not compile with a misspelt property in a module', async () => {
    const source =
      "resource id 'Microsoft.ManagedIdentity/userAssignedIdentities@2023-01-31' = {\nname: 'abc'\nlocation: resourceGroup().location\ntgas: {}\n}\n";
    const main = fileOf('main.bicep', "module inner 'inner.bicep' = {\nname: 'inner'\n}\n");
    writeFileSync(main.replace(/main(?=\.bicep$)/, 'inner'), source);
    const parameters = main.replace(/\.bicep$/, '.bicepparam');
    writeFileSync(parameters, "using 'main.bicep'\n");
    await expect(bicep('build-params', parameters)).rejects.toThrow('tgas');
  });

  it('gives each trigger its subscription, in the same session mode, and has no other', () => {
    const result = deployed('aks');
    const settings = appSettings(result);
    const { topics, routes } = triggersOf(settings);
    const made = result.all('ServiceBus/namespaces/topics/subscriptions');

    expect(
      made.map(({ name, properties }) => `${name.replace(/^.*?\//, '')} ${properties.requiresSession}`).sort(),
    ).toEqual(
      topics.map((trigger) => `${trigger.topicName}/${trigger.subscriptionName} ${trigger.isSessionsEnabled}`).sort(),
    );
    for (const { name, properties } of made) {
      expect(properties).toMatchObject({
        lockDuration: `PT${lockSecondsOf(name.split('/')[2])}S`,
        maxDeliveryCount: topology.maxDeliveryCount,
        deadLetteringOnMessageExpiration: true,
      });
    }
    for (const { connection } of topics) {
      expect(settings[`${connection}__fullyQualifiedNamespace`]).toMatch(/^joiner-\w+\.servicebus\.windows\.net$/);
      expect(settings[`${connection}__clientId`]).toBe(settings.AZURE_CLIENT_ID);
    }
    expect(routes.map(({ authLevel }) => authLevel)).toEqual(['function']);
    expect(result.all('ServiceBus/namespaces/topics')[0].properties.requiresDuplicateDetection).toBe(true);
  });

  it('brings each event type to exactly its consumers, and a replay to one', () => {
    const rules = deployed('aks').all('ServiceBus/namespaces/topics/subscriptions/rules');
    expect(rules.map(({ name, properties }) => [name.split('/').slice(2), properties.sqlFilter.sqlExpression])).toEqual(
      topology.subscriptions.map((spec) => [[spec.name, RULE_NAME], ruleText(spec)]),
    );
    const reached = (type: string, target: string) =>
      topology.subscriptions.filter((spec) => matchesRule(spec, { type, target })).map(({ name }) => name);
    for (const type of Object.keys(eventSchemas)) {
      expect(reached(type, 'all'), type).not.toEqual([]);
      for (const consumer of reached(type, 'all')) expect(reached(type, consumer)).toEqual([consumer]);
    }
    expect(Object.keys(eventSchemas)).toEqual(
      expect.arrayContaining(topology.subscriptions.flatMap(({ types }) => types)),
    );
  });

  it.each(['aks', 'self-managed'] as const)('sets every required option for %s, and no unknown one', (example) => {
    const result = deployed(example, { settings: { MAX_VCPUS: '9999', LOG_LEVEL: 'warn' } });
    const settings = appSettings(result);
    const required = Object.keys(SETTINGS).filter((name) => ['always', example].includes(SETTINGS[name].required));

    expect(Object.keys(settings)).toEqual(expect.arrayContaining(required));
    expect(Object.keys(SETTINGS)).toEqual(expect.arrayContaining(Object.keys(result.outputs.settings.value)));
    expect(parseOptions(settings)).toMatchObject({ logLevel: 'warn', limits: { maxVcpus: 400, maxHourlyCost: 25 } });
    expect(Object.keys(settings).filter((name) => /^(FUNCTIONS_|WEBSITE_|TZ$)/.test(name))).toEqual([]);
  });

  it('makes each container, with expiry and only its own indexes, in a Strong account', () => {
    const result = deployed('aks');
    const made = result.all('DocumentDB/databaseAccounts/sqlDatabases/containers');
    expect(made).toHaveLength(Object.keys(containers).length);
    for (const [id, { partitionKey, indexedPaths }] of Object.entries(containers)) {
      const container = made.find(({ name }) => name.endsWith(`/${appSettings(result).COSMOS_DATABASE}/${id}`));
      expect(container.properties.resource).toMatchObject({
        partitionKey: { paths: [partitionKey] },
        defaultTtl: -1,
        indexingPolicy: { includedPaths: indexedPaths.map((path) => ({ path })), excludedPaths: [{ path: '/*' }] },
      });
    }
    expect(result.all('DocumentDB/databaseAccounts')[0].properties.consistencyPolicy.defaultConsistencyLevel).toBe(
      'Strong',
    );
  });

  it('allows each ARM call where it is made, and none of the writes elsewhere', () => {
    const otherSubscription = (id: string) => id.replace(SUBSCRIPTION, '11111111-1111-1111-1111-111111111111');
    const vnet = idIn('Net', 'Network/virtualNetworks/main');
    const gallery = otherSubscription(idIn('images', 'Compute/galleries/talos'));
    const places: Record<PermissionScope, (action: string) => string> = {
      subscription: () => `/subscriptions/${SUBSCRIPTION}`,
      cluster: () => idIn('shop', 'ContainerService/managedClusters/shop'),
      'node-resource-group': () => idIn('MC_shop_shop_westeurope'),
      vnet: () => vnet,
      'node-identity': () => idIn('ids', 'ManagedIdentity/userAssignedIdentities/kubelet'),
      image: (action) => (action.includes('galleries') ? gallery : idIn('images', 'Compute/images/base')),
      'disk-encryption-set': () => idIn('keys', 'Compute/diskEncryptionSets/os'),
      'capacity-reservation-group': () => idIn('held', 'Compute/capacityReservationGroups/gpus'),
      'instance-resource-group': () => idIn('control-plane'),
    };
    const nodePartIds = [
      ...[`${vnet}/subnets/a`, `${vnet.toLowerCase()}/subnets/b`, `${gallery}/images/worker/versions/1.0.0`],
      ...(['image', 'node-identity', 'disk-encryption-set', 'capacity-reservation-group'] as const).map((scope) =>
        places[scope](''),
      ),
    ];
    const result = deployed('aks', { nodePartIds, instanceResourceGroups: ['control-plane'] });

    for (const { action, scope } of requiredPermissions()) {
      expect(allows(result, action, places[scope](action)), `${action} on ${scope}`).toBe(true);
      if (scope !== 'subscription') expect(allows(result, action, idIn('unrelated')), action).toBe(false);
      if (!action.endsWith('/read')) expect(allows(result, action, idIn('control-plane')), action).toBe(false);
      const isInNodeGroup = ['vnet', 'node-identity', 'instance-resource-group'].includes(scope);
      if (isInNodeGroup) expect(allows(deployed('aks'), action, places['node-resource-group']('')), action).toBe(true);
    }
  });

  it('gives an adoption-only installation no right over VMs, and no node option', () => {
    const result = deployed('self-managed', { mode: 'adoption-only', nodeResourceGroup: '', sshPublicKey: '' });
    const scopes = assignmentsOf(result, result.outputs.functionsPrincipalId.value).map(({ scope }) => scope);
    expect(scopes).not.toEqual([]);
    expect(scopes.filter((scope) => !scope.startsWith(`${idIn('joiner-production')}/providers/`))).toEqual([]);
    expect(parseOptions(appSettings(result)).adoptPools).toBe(true);
    expect(result.all('Insights/scheduledQueryRules')).toEqual([]);
  });

  it('lets the forwarder only send, as its own ServiceAccount', () => {
    const result = deployed('aks', { clusterNamespace: 'scaling' });
    const [grant, ...others] = assignmentsOf(result, result.outputs.forwarderPrincipalId.value);
    expect([grant.scope, others]).toEqual([result.all('ServiceBus/namespaces/topics')[0].id, []]);
    expect(grant.properties.roleDefinitionId).toContain(DATA_SENDER);
    const [federation] = result.all('ManagedIdentity/userAssignedIdentities/federatedIdentityCredentials');
    expect(federation.properties.subject).toBe('system:serviceaccount:scaling:joiner-forwarder');
  });

  it('turns keys off everywhere, and grants the operators what the commands use', () => {
    const result = deployed('self-managed');
    const first = (type: string) => result.all(type)[0].properties;
    expect([
      first('ServiceBus/namespaces').disableLocalAuth,
      first('DocumentDB/databaseAccounts').disableLocalAuth,
      first('Insights/components').DisableLocalAuth,
      first('KeyVault/vaults').enableRbacAuthorization,
      first('Storage/storageAccounts').allowSharedKeyAccess === false,
      first('ContainerRegistry/registries').adminUserEnabled === false,
      ...result.all('Web/sites/basicPublishingCredentialsPolicies').map(({ properties }) => properties.allow === false),
    ]).toEqual(Array(8).fill(true));

    const [operator] = examples['self-managed'].operatorPrincipalIds.value;
    const providers = assignmentsOf(result, operator).map(({ scope }) => /Microsoft\.(\w+)/.exec(scope)?.[1]);
    expect(providers.sort()).toEqual(['Insights', 'Insights', 'KeyVault', 'ServiceBus', 'Web']);
    const cosmosUsers = result
      .all('DocumentDB/databaseAccounts/sqlRoleAssignments')
      .map(({ properties }) => properties.principalId);
    expect(cosmosUsers).toEqual([result.outputs.functionsPrincipalId.value, operator]);
  });

  it('lets the host use blobs and tables, and operators read the logs', () => {
    const result = deployed('aks');
    const onStorage = assignmentsOf(result, result.outputs.functionsPrincipalId.value)
      .filter(({ scope }) => scope.includes('/storageAccounts/'))
      .map(({ properties }) => properties.roleDefinitionId.split('/').at(-1));
    expect(onStorage).toEqual([BLOB_DATA_OWNER, TABLE_DATA_CONTRIBUTOR]);
    const [{ properties }] = result.all('OperationalInsights/workspaces');
    expect(properties.features.enableLogAccessUsingOnlyResourcePermissions).toBe(true);
  });

  it('has the host pass debug lines only when they are asked for', () => {
    const level = (settings: object) =>
      appSettings(deployed('aks', { settings })).AzureFunctionsJobHost__logging__logLevel__Function;
    expect([level({ LOG_LEVEL: 'debug' }), level({})]).toEqual(['Debug', undefined]);
  });

  it("takes joiner deploy's tags and alert time, and leaves a group that exists as it is", async () => {
    const { deploy, azure } = await deployRig();
    let result: Deployed;
    azure.template = (parameters) => {
      result = deployTemplate(template, parameters);
      return result.outputs;
    };
    await deploy(...AKS, '--tag', "cost centre=it's a=b", '--pending-alert-minutes', '5');
    for (const type of ['Resources/resourceGroups', 'Web/sites']) {
      expect(result.all(type)[0].tags, type).toEqual({ 'cost centre': "it's a=b" });
    }
    expect(result.all('DocumentDB/databaseAccounts')[0].tags).toEqual({
      'cost centre': "it's a=b",
      [storedFormat.tag]: String(storedFormat.number),
    });
    expect(result.all('Insights/scheduledQueryRules')[1].properties.criteria.allOf[0].query).toMatch(/value > 300$/);
    expect(deployed('aks', { createResourceGroup: false }).all('Resources/resourceGroups')).toEqual([]);
  });

  it('alerts on metrics that the code records', () => {
    const result = deployed('aks');
    const [{ id: actionGroupId }] = result.all('Insights/actionGroups');
    const recorded = readFileSync(inRepository('shared/telemetry/metrics.ts'), 'utf8');
    const rules = result.all('Insights/scheduledQueryRules').map(({ properties }) => properties);
    const metrics = rules.map(({ criteria }) => /name == "(.*?)"/.exec(criteria.allOf[0].query)?.[1]);

    expect(metrics).toEqual(['joiner.cut.age', 'joiner.pods.pending.oldest']);
    for (const metric of metrics) expect(recorded).toContain(`'${metric}'`);
    for (const { actions } of rules) expect(actions.actionGroups).toEqual([actionGroupId]);
    expect(result.all('Insights/metricAlerts')[0].properties.actions).toEqual([{ actionGroupId }]);
  });

  it('has a workbook on documented metrics, and queries that Kusto accepts', () => {
    const result = deployed('aks');
    const read = (path: string) => readFileSync(inRepository(path), 'utf8');
    const namesIn = (text: string) => [...new Set(text.match(/(?<=["'`])joiner(\.\w+){2,}(?=["'`])/g))].sort();
    const recorded = namesIn(read('shared/telemetry/metrics.ts'));
    expect(namesIn(read('docs/metrics.md'))).toEqual(recorded);

    const [{ id, properties }] = result.all('Insights/workbooks');
    expect(result.outputs.workbookId.value).toBe(id);
    const contents = JSON.parse(properties.serializedData).items.map(({ content }) => content);
    const charts = contents.flatMap(({ query }) => query?.replace('{TimeRange:grain}', '5m') ?? []);
    expect(charts).toHaveLength(8);
    expect(recorded).toEqual(expect.arrayContaining(namesIn(charts.join())));
    expect(contents.at(-1).resourceIds).toEqual([result.all('ServiceBus/namespaces')[0].id]);

    const alerts = result.all('Insights/scheduledQueryRules').map((rule) => rule.properties.criteria.allOf[0].query);
    const pages = readdirSync(inRepository('docs'), { recursive: true }).filter((name) => name.endsWith('.md'));
    const documented = pages.flatMap((page) => read(`docs/${page}`).match(/(?<=```kusto\n)[^`]+/g) ?? []);
    for (const query of [...charts, ...alerts, ...documented]) expect(kustoProblems(query), query).toEqual([]);
    expect(kustoProblems(charts[0].replace('valueMax', 'valueTop'))).toEqual([expect.stringContaining('valueTop')]);
  });

  it("makes a vault for a collector's headers, of which joiner deploy passes only the name", async () => {
    const { deploy, azure } = await deployRig();
    let result: Deployed;
    azure.template = (parameters) => {
      result = deployTemplate(template, parameters);
      return result.outputs;
    };
    const settings = ['OTLP_ENDPOINT=https://otlp.example.com', 'OTLP_HEADERS_SECRET=otlp-headers'];
    const { stdout } = await deploy(...AKS, ...settings.flatMap((setting) => ['--set', setting]));
    const { otlp, cluster, services } = parseOptions(appSettings(result));
    expect([cluster.auth, otlp.endpoint]).toEqual(['entra', 'https://otlp.example.com']);
    expect(stdout).toContain(`${services.keyVaultUrl}secrets/otlp-headers`);
    expect(deployed('aks').all('KeyVault/vaults')).toEqual([]);
  });

  it('joins a subnet, or makes one with a fixed address', () => {
    const app = (...args: Parameters<typeof deployed>) => deployed(...args).all('Web/sites')[0].properties;
    expect(app('aks').virtualNetworkSubnetId).toBeNull();
    expect(app('self-managed').virtualNetworkSubnetId).toBe(examples['self-managed'].functionsSubnetId.value);
    expect(app('aks', { fixedEgress: true }).virtualNetworkSubnetId).toMatch(/joiner-shop.*subnets\/functions$/);
  });

  it('keeps the way from a pod to its node ready, unless told not to or buying nothing', () => {
    const ready = (changes: object) =>
      deployed('aks', changes)
        .all('Web/sites')[0]
        .properties.functionAppConfig.scaleAndConcurrency.alwaysReady.map(({ name }) => name.replace('function:', ''));
    expect(ready({})).toEqual(['plan-nodes', 'create-vm', 'sync-node']);
    expect(ready({ alwaysReady: ['delete-vm', 'plan-nodes'] })).toEqual([...ready({}), 'delete-vm']);
    expect(ready({ scaleToZero: true, alwaysReady: ['plan-nodes'] })).toEqual(['plan-nodes']);
    expect([{ scaleToZero: true }, { mode: 'observe' }, { mode: 'adoption-only' }].flatMap(ready)).toEqual([]);
  });

  it('lets a NIC join a security group and a load balancer that are granted, outside the node resource group', async () => {
    const group = idIn('network', 'Network/networkSecurityGroups/workers');
    const pool = idIn('network', 'Network/loadBalancers/ingress/backendAddressPools/workers');
    const { deploy, azure } = await deployRig();
    await deploy(...selfManaged(), '--grant', group, '--grant', pool);
    const result = deployed('self-managed', { nodePartIds: azure.parameters.nodePartIds });
    expect(allows(result, 'Microsoft.Network/networkSecurityGroups/join/action', group)).toBe(true);
    expect(allows(result, 'Microsoft.Network/loadBalancers/backendAddressPools/join/action', pool)).toBe(true);
  });

  it("makes Joiner's resources in their own regions, and its nodes in the cluster's", () => {
    const result = deployed('self-managed', { joinerLocation: 'northeurope', cosmosLocation: 'swedencentral' });
    const types = ['Web/sites', 'ServiceBus/namespaces', 'KeyVault/vaults', 'DocumentDB/databaseAccounts'];
    expect(types.map((type) => result.all(type)[0].location)).toEqual([
      ...Array(3).fill('northeurope'),
      'swedencentral',
    ]);
    expect(appSettings(result).LOCATION).toBe('westeurope');
  });

  it.each([
    ['AKS', () => [...AKS, '--fixed-egress']],
    ['a self-managed cluster', () => [...selfManaged(), '--image', 'example.com/forwarder:1']],
  ])("ends where joiner deploy does, by an export's steps, for %s", async (_, flags) => {
    const [direct, manual] = [await deployRig(), await deployRig()];
    for (const { azure } of [direct, manual]) {
      azure.template = (parameters) => deployTemplate(template, parameters).outputs;
      azure.keepsDefaultRule = true;
    }
    const folder = join(manual.root, "it's out");
    expect((await direct.deploy(...flags())).code).toBe(0);
    expect((await manual.deploy(...flags(), '--export', folder)).code).toBe(0);
    expect(manual.azure.deployments.size).toBe(0);
    await manual.install(folder);

    const stateOf = async ({ azure, cluster }, settings: string) => ({
      azure: [[...azure.deployments.keys()], azure.rules, azure.images, azure.vault, azure.zip],
      cluster: [cluster.crds, cluster.values],
      settings: [await readInstallation(settings), await readDeployment({ settings }, {})],
    });
    expect(await stateOf(manual, join(folder, 'joiner.settings.json'))).toEqual(await stateOf(direct, direct.settings));
    expect(manual.azure.parameters).toMatchObject(direct.azure.parameters);

    // As an upgrade, they change the forwarder last.
    manual.cluster.values.image.reference = 'example.com/earlier:1';
    const zip = manual.azure.commands['az functionapp deployment source config-zip'];
    let meanwhile: string;
    zip.run = () => {
      meanwhile = manual.cluster.values.image.reference;
    };
    await manual.install(folder);
    expect([meanwhile, manual.cluster.values]).toEqual(['example.com/earlier:1', direct.cluster.values]);
  });

  it.each([
    ['AKS', () => [...AKS, '--fixed-egress', '--always-ready', 'plan-nodes', '--alert-email', 'a@example.com']],
    [
      'a self-managed cluster',
      () => [...selfManaged(), '--read-vms-in', 'masters', '--forwarder-principal', SUBSCRIPTION],
    ],
    ['adoption', () => [...AKS.slice(0, 4), '--mode', 'adoption-only', '--image', 'example.com/forwarder:1']],
  ])('takes what joiner deploy passes for %s, and gives back what it reads', async (_, flags) => {
    const { deploy, azure, settings } = await deployRig();
    let result: Deployed;
    azure.template = (parameters) => {
      result = deployTemplate(template, parameters);
      return result.outputs;
    };
    const { code, stderr } = await deploy(...flags());
    expect(code, stderr).toBe(0);
    expect((await readDeployment({ settings }, {})).options).toEqual(parseOptions(appSettings(result)));
  });
});
