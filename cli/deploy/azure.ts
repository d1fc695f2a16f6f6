import { join } from 'node:path';
import { z } from 'zod';
import { nameOf } from '../../shared/base/resource-id.ts';
import { guid } from '../../shared/options/values.ts';
import type { ImageSource } from './artefacts.ts';
import { type Blueprint, templateParameters } from './blueprint.ts';
import { GENERATED } from './choices.ts';
import type { OwnGroup } from './own-resources.ts';
import { deploymentName, deploymentOutputsSchema, type Outputs, ownGroupOf } from './record.ts';
import { explainCosmosRefusal } from './regions.ts';
import { argv, type Flags, type Shell } from './shell.ts';

const ASSUMED_GUID = '00000000-0000-0000-0000-000000000000';

/** A new identity, custom role or workspace table is not known everywhere at once. */
const NOT_YET_KNOWN =
  /PrincipalNotFound|RoleDefinitionDoesNotExist|ScopeNotAssignableToRoleDefinition|was not found in the AAD tenant|Failed to resolve table/;
/**
 * The app keeps its package and its keys in storage, where its role is new. After the upload, az syncs the triggers,
 * fetches a key and asks the host for its status, and each of those fails in its own words.
 */
const APP_NOT_READY = new RegExp(
  [
    /\b(403|502|503)\b|Forbidden|not authorized|InaccessibleStorage/,
    /partially successful|Failed to fetch host key|appears to be unhealthy/,
    /ongoing deployment|another deployment is in progress|Failed to retrieve deployment status/,
  ]
    .map(({ source }) => source)
    .join('|'),
  'i',
);

export function currentSubscription(shell: Shell): Promise<string> {
  return shell.read(argv('az', 'account show', { query: 'id', output: 'json' }), guid, ASSUMED_GUID);
}

/** From the caller's own token, which unlike `az ad` needs no right to read the directory. */
export async function signedInPrincipal(shell: Shell, subscription: string): Promise<string> {
  const token = await shell.run(
    argv('az', 'account get-access-token', { subscription, query: 'accessToken', output: 'tsv' }),
  );
  if (shell.isDry) return 'YOUR-OBJECT-ID';
  const claims = Buffer.from(token.split('.')[1] ?? '', 'base64url').toString();
  return z.object({ oid: guid }).parse(JSON.parse(claims)).oid;
}

/** What a dry run shows in place of the template's outputs. */
export function assumedOutputs({ choices, settings }: Blueprint): Outputs {
  const group = `/subscriptions/${settings.AZURE_SUBSCRIPTION_ID}/resourceGroups/${choices.resourceGroup}`;
  return {
    settings: { ...settings, ...GENERATED, AZURE_TENANT_ID: 'TENANT' },
    functionAppId: `${group}/providers/Microsoft.Web/sites/NAME`,
    functionsPrincipalId: 'FUNCTIONS-PRINCIPAL',
    forwarderPrincipalId: 'FORWARDER-PRINCIPAL',
    forwarderClientId: 'FORWARDER-CLIENT',
    forwarderIdentityId: `${group}/providers/Microsoft.ManagedIdentity/userAssignedIdentities/NAME-forwarder`,
    roleNames: [],
    roleScopes: [],
    registry: 'NAME.azurecr.io',
    egressAddress: '',
  };
}

/** All that decides a deployment of the template. */
export interface Order {
  blueprint: Blueprint;
  group: OwnGroup;
  /** The object ID of whoever runs the command. */
  deployer: string;
}

/** The flags that name the deployment and all that goes into it. */
export async function deploymentFlags(
  shell: Shell,
  root: string,
  { blueprint, deployer, group }: Order,
): Promise<Flags> {
  const { subscriptionId: subscription, location } = blueprint.options.azure;
  return {
    subscription,
    name: deploymentName(blueprint.choices.resourceGroup ?? ''),
    location,
    'template-file': join(root, 'infra', 'main.bicep'),
    parameters: await shell.writeJson('parameters.json', templateParameters(blueprint, deployer, group.exists)),
  };
}

export async function deployTemplate(shell: Shell, root: string, order: Order): Promise<Outputs> {
  const { blueprint } = order;
  const { choices, options } = blueprint;
  if (choices.functionsSubnet || choices.fixedEgress) {
    // The template has no resource of this provider, so ARM would not register it.
    const subscription = options.azure.subscriptionId;
    await shell.run(argv('az', 'provider register', { subscription, namespace: 'Microsoft.App', wait: true }));
  }
  const command = argv('az', 'deployment sub create', {
    ...(await deploymentFlags(shell, root, order)),
    output: 'json',
  });
  return shell
    .patiently(NOT_YET_KNOWN, () => shell.read(command, deploymentOutputsSchema, assumedOutputs(blueprint)))
    .catch((error: unknown) => explainCosmosRefusal(shell, blueprint, error));
}

/** In the registry itself, so that no Docker is needed. Gives the image's reference. */
export async function buildImage(
  shell: Shell,
  outputs: Outputs,
  source: ImageSource,
  architecture: string,
): Promise<string> {
  for (const [name, content] of Object.entries(source.files)) await shell.write(join('image', name), content);
  const { image } = source;
  await shell.runLogged(
    argv('az', ['acr', 'build', await shell.pathOf('image')], {
      // Without the group az searches the subscription's list of resources, which a new one joins late.
      ...ownGroupOf(outputs),
      registry: outputs.registry.split('.')[0],
      image,
      platform: `linux/${architecture}`,
    }),
  );
  return `${outputs.registry}/${image}`;
}

export async function deployZip(shell: Shell, outputs: Outputs, zip: Uint8Array): Promise<void> {
  const command = argv('az', 'functionapp deployment source config-zip', {
    ...ownGroupOf(outputs),
    name: nameOf(outputs.functionAppId),
    src: await shell.write('functions.zip', zip),
    'build-remote': 'false',
  });
  await shell.patiently(APP_NOT_READY, () => shell.run(command));
}
