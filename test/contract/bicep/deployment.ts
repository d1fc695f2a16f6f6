import { evaluate, type Functions, guid, PURE_FUNCTIONS } from './expressions.ts';

export const SUBSCRIPTION = '00000000-0000-0000-0000-000000000000';
const TENANT = '00000000-0000-0000-0000-0000000000ee';

const NESTED = 'Microsoft.Resources/deployments';

/** What Azure would fill in, by type. */
const ASSIGNED = {
  'Microsoft.ManagedIdentity/userAssignedIdentities': (name) => ({
    clientId: guid(name, 'client'),
    principalId: guid(name, 'principal'),
  }),
  'Microsoft.ServiceBus/namespaces': (name) => ({ serviceBusEndpoint: `https://${name}.servicebus.windows.net:443/` }),
  'Microsoft.DocumentDB/databaseAccounts': (name) => ({ documentEndpoint: `https://${name}.documents.azure.com:443/` }),
  'Microsoft.KeyVault/vaults': (name) => ({ vaultUri: `https://${name}.vault.azure.net/` }),
  'Microsoft.Insights/components': (name) => ({ ConnectionString: `InstrumentationKey=${guid(name)}` }),
  'Microsoft.Network/publicIPAddresses': () => ({ ipAddress: '203.0.113.7' }),
  'Microsoft.ContainerRegistry/registries': (name) => ({ loginServer: `${name}.azurecr.io` }),
  'Microsoft.Storage/storageAccounts': (name) => ({
    primaryEndpoints: { blob: `https://${name}.blob.core.windows.net/` },
  }),
};

/** The oldest API version that Azure has announced it will go on serving. */
const OLDEST_VERSION = { 'Microsoft.KeyVault/vaults': '2026-02-01' };

interface Place {
  subscriptionId: string;
  resourceGroup?: string;
}

function scopeOf({ subscriptionId, resourceGroup }: Place): string {
  return `/subscriptions/${subscriptionId}${resourceGroup === undefined ? '' : `/resourceGroups/${resourceGroup}`}`;
}

function idOf(scope: string, type: string, ...names: string[]): string {
  const [provider, ...types] = type.split('/');
  const parts = names.join('/').split('/');
  if (parts.length !== types.length || parts.includes('')) throw new Error(`${type} cannot be named "${names}"`);
  return `${scope}/providers/${provider}/${types.map((one, index) => `${one}/${parts[index]}`).join('/')}`;
}

function checkParameters(declared, given): void {
  for (const name of Object.keys(given)) if (!declared[name]) throw new Error(`There is no parameter ${name}`);
  for (const [name, { type, defaultValue, allowedValues }] of Object.entries<never>(declared)) {
    const value = given[name]?.value;
    if (value === undefined && defaultValue === undefined) throw new Error(`Parameter ${name} is required`);
    if (value === undefined) continue;
    const actual = Array.isArray(value) ? 'array' : ({ number: 'int', boolean: 'bool' }[typeof value] ?? typeof value);
    if (value === null || actual !== type) throw new Error(`Parameter ${name} must be of type ${type}`);
    if (allowedValues && !allowedValues.includes(value)) throw new Error(`Parameter ${name} cannot be ${value}`);
  }
}

/** Works out the resources that ARM would make from a compiled template, each with its `id` and `scope`. */
export function deployTemplate(
  template,
  parameters,
  place: Place = { subscriptionId: SUBSCRIPTION },
  made = new Map(),
) {
  checkParameters(template.parameters, parameters);
  const functions: Functions = {
    ...PURE_FUNCTIONS,
    parameters: (name) => parameters[name]?.value ?? evaluate(template.parameters[name].defaultValue, functions),
    variables: (name) => evaluate(template.variables[name], functions),
    subscription: () => ({
      id: `/subscriptions/${place.subscriptionId}`,
      subscriptionId: place.subscriptionId,
      tenantId: TENANT,
    }),
    resourceGroup: () => ({ id: scopeOf(place) }),
    deployment: () => ({ location: 'westeurope' }),
    resourceId: (...args) => idOf(scopeOf(place), ...(args as [string])),
    subscriptionResourceId: (...args) => idOf(`/subscriptions/${place.subscriptionId}`, ...(args as [string])),
    extensionResourceId: idOf,
    reference: (id) => made.get(id.toLowerCase())?.properties,
  };

  function make({ copy: _, dependsOn: __, condition, properties, ...resource }, inLoop: Functions): void {
    if (evaluate(condition, inLoop) === false) return;
    const head = evaluate(resource, inLoop);
    const where = head.resourceGroup === undefined ? place : { ...place, ...head };
    const scope = scopeOf(where) + (head.scope ? `/providers/${head.scope}` : '');
    const id = idOf(scope, head.type, head.name);
    if (head.apiVersion < OLDEST_VERSION[head.type]) throw new Error(`${head.type}@${head.apiVersion} is retired`);
    if (made.has(id.toLowerCase())) throw new Error(`${id} is defined twice`);
    if (head.type === NESTED && head.name.length > 64) throw new Error(`${head.name} is too long for a deployment`);
    const result =
      head.type === NESTED
        ? { outputs: deployTemplate(properties.template, evaluate(properties.parameters, inLoop), where, made).outputs }
        : { ...evaluate(properties, inLoop), ...ASSIGNED[head.type]?.(head.name) };
    made.set(id.toLowerCase(), { ...head, id, scope, properties: result });
  }

  for (const resource of template.resources) {
    const count = resource.copy ? evaluate(resource.copy.count, functions) : 1;
    for (let index = 0; index < count; index++) make(resource, { ...functions, copyIndex: () => index });
  }
  const resources = [...made.values()];
  return {
    outputs: evaluate(template.outputs ?? {}, functions),
    all: (type: string) => resources.filter((resource) => resource.type === `Microsoft.${type}`),
  };
}
