import { z } from 'zod';
import { InputError } from '../../shared/base/errors.ts';
import { isResourceOfType, nameOf, parseResourceId } from '../../shared/base/resource-id.ts';
import { subscriptionNames } from '../../shared/events/rules.ts';
import { SETTINGS, type Setting, type SettingName } from '../../shared/options/settings.ts';
import * as value from '../../shared/options/values.ts';
import type { DeploymentFlags } from '../connect.ts';
import { readText } from '../input/files.ts';
import { didYouMean } from '../input/suggest.ts';

const NODE_PARTS = [
  'Microsoft.Network/virtualNetworks',
  'Microsoft.Network/networkSecurityGroups',
  'Microsoft.Network/loadBalancers',
  'Microsoft.ManagedIdentity/userAssignedIdentities',
  'Microsoft.Compute/galleries',
  'Microsoft.Compute/images',
  'Microsoft.Compute/diskEncryptionSets',
  'Microsoft.Compute/capacityReservationGroups',
];
const nodePart = z
  .string()
  .refine(
    (id) => parseResourceId(id) && NODE_PARTS.some((type) => isResourceOfType(id.split('/', 9).join('/'), type)),
    'must be the ARM ID of a VNet, subnet, security group, load balancer, managed identity, gallery, image, disk encryption set or capacity reservation group',
  );

/** What is not a setting of the functions, by its flag's name. */
const infrastructureSchema = z
  .object({
    resourceGroup: value.resourceGroupName,
    joinerLocation: value.location,
    cosmosLocation: value.location,
    tag: z.array(value.matching(/^[^<>%&\\?/=\n]{1,128}=.{0,256}$/u, 'NAME=value, with none of <>%&\\?/ in the name')),
    grant: z.array(nodePart),
    readVmsIn: z.array(value.resourceGroupName),
    operator: z.array(value.guid),
    alertEmail: z.array(z.email('must be an email address')),
    actionGroup: z.array(value.resourceId('Microsoft.Insights/actionGroups')),
    pendingAlertMinutes: value.matching(/^[1-9]\d{0,3}$/, 'a whole number of minutes, from 1 to 9999'),
    functionsSubnet: value.resourceId('Microsoft.Network/virtualNetworks/subnets'),
    fixedEgress: z.boolean(),
    scaleToZero: z.boolean(),
    alwaysReady: z.array(z.enum(subscriptionNames, `must be one of ${subscriptionNames.join(', ')}`)),
    image: value.matching(/^[a-z0-9][\w.:/@-]*$/, 'an image reference'),
    architecture: value.oneOf('amd64', 'arm64'),
    oidcIssuer: value.httpsUrl,
    forwarderPrincipal: value.guid,
    forwarderVmIdentity: z.boolean(),
  })
  .partial();
type Infrastructure = z.infer<typeof infrastructureSchema>;

export type Settings = Partial<Record<SettingName, string>>;

/** All that the user has asked for, over every run. What is read from the cluster is read again each time. */
export const choicesSchema = infrastructureSchema.extend({
  settings: z.record(z.string(), z.string()).transform((settings): Settings => settings),
  /** Names the functions' current token. */
  tokenNumber: z.int().positive().optional(),
});
export type Choices = z.infer<typeof choicesSchema>;

const SETTING_FLAGS = {
  cluster: 'CLUSTER_NAME',
  kind: 'CLUSTER_KIND',
  clusterResourceGroup: 'CLUSTER_RESOURCE_GROUP',
  subscription: 'AZURE_SUBSCRIPTION_ID',
  namespace: 'CLUSTER_NAMESPACE',
  maxVcpus: 'MAX_VCPUS',
  maxHourlyCost: 'MAX_HOURLY_COST',
  mode: 'MODE',
  location: 'LOCATION',
  nodeResourceGroup: 'AZURE_NODE_RESOURCE_GROUP',
  subnet: 'VNET_SUBNET_ID',
  sshPublicKey: 'SSH_PUBLIC_KEY',
} as const satisfies Record<string, SettingName>;

export type DeployFlags = DeploymentFlags &
  z.input<typeof infrastructureSchema> &
  Partial<Record<keyof typeof SETTING_FLAGS | 'kubeconfig' | 'values' | 'export', string>> & {
    set?: string[];
    rotateToken?: boolean;
    keepNodes?: boolean;
    dryRun?: boolean;
    whatIf?: boolean;
  };

/** The template makes these. Their stand-ins let the other settings be checked before it has run. */
export const GENERATED: Settings = {
  AZURE_TENANT_ID: '',
  AUTH_METHOD: '',
  AZURE_CLIENT_ID: '',
  SERVICE_BUS__fullyQualifiedNamespace: 'NAME.servicebus.windows.net',
  COSMOS_ENDPOINT: 'https://NAME.documents.azure.com/',
  COSMOS_DATABASE: '',
  KEY_VAULT_URL: 'https://NAME.vault.azure.net/',
};

/** A change to one of these would abandon the nodes, or what the first run made. */
const FIXED = [
  'CLUSTER_NAME',
  'CLUSTER_KIND',
  'CLUSTER_RESOURCE_GROUP',
  'CLUSTER_NAMESPACE',
  'AZURE_SUBSCRIPTION_ID',
  'AZURE_NODE_RESOURCE_GROUP',
  'LOCATION',
] as const;

function toFlag(key: string): string {
  return `--${key.replace(/[A-Z]/g, (letter) => `-${letter.toLowerCase()}`)}`;
}

/** How a user gives a setting. */
export function flagOf(name: string): string {
  const key = Object.entries(SETTING_FLAGS).find(([, setting]) => setting === name)?.[0];
  return key ? toFlag(key) : `--set ${name}`;
}

async function* givenSettings(flags: DeployFlags): AsyncGenerator<[string, string | undefined]> {
  for (const pair of flags.set ?? []) {
    const [name = '', text] = pair.split(/=(.*)/s);
    yield [name, text];
  }
  for (const [key, name] of Object.entries(SETTING_FLAGS)) {
    const text = flags[key as keyof typeof SETTING_FLAGS];
    if (text !== undefined) yield [name, name === 'SSH_PUBLIC_KEY' && text ? await readText(text) : text];
  }
}

/** Gives the text in the spelling that the template and the chart accept, or else adds to `problems`. */
function checkSetting(name: string, text: string | undefined, problems: string[]): string {
  const setting: Setting | undefined = Object.hasOwn(SETTINGS, name) ? SETTINGS[name as SettingName] : undefined;
  const parsed = text ? setting?.schema.safeParse(text) : undefined;
  if (text === undefined) problems.push('--set: expected NAME=value');
  else if (!setting) problems.push(`--set: there is no setting ${name}${didYouMean(name, Object.keys(SETTINGS))}`);
  else if (name in GENERATED) problems.push(`--set: ${name} is set by the deployment itself`);
  else problems.push(...(parsed?.error?.issues ?? []).map(({ message }) => `${flagOf(name)}: ${message}`));
  const isOneLine = ['string', 'number', 'boolean'].includes(typeof parsed?.data) && name !== 'CLUSTER_CA_CERT';
  return isOneLine ? String(parsed?.data) : (text ?? '');
}

/** One run's flags. An empty value stands for a removal. */
export interface Changes {
  settings: Settings;
  infrastructure: Infrastructure;
}

export async function readChanges(flags: DeployFlags): Promise<Changes> {
  const problems: string[] = [];
  const settings = new Map<string, string>();
  for await (const [name, text] of givenSettings(flags)) settings.set(name, checkSetting(name, text?.trim(), problems));
  const given = Object.entries(flags).map(([key, flag]) => {
    if (Array.isArray(flag)) return [key, [...new Set(flag.filter(Boolean))]];
    return [key, flag === '' ? undefined : flag];
  });
  const parsed = infrastructureSchema.safeParse(Object.fromEntries(given));
  problems.push(...(parsed.error?.issues ?? []).map(({ path, message }) => `${toFlag(String(path[0]))}: ${message}`));
  if (flags.functionsSubnet && nameOf(flags.functionsSubnet).includes('_')) {
    problems.push('--functions-subnet: Flex Consumption cannot join a subnet that has _ in its name');
  }
  if (!parsed.success || problems.length > 0) throw new InputError(problems);
  return { settings: Object.fromEntries(settings), infrastructure: parsed.data };
}

/** Throws when `changes` would make `earlier` another installation. `advice` says what to do about it. */
export function applyChanges(earlier: Choices | undefined, changes: Changes, advice: string): Choices {
  const problems = FIXED.flatMap((name) => {
    const was = earlier && (earlier.settings[name] ?? (SETTINGS[name] as Setting).default);
    const now = changes.settings[name];
    // The cluster's name is in stored keys, where case counts.
    const isSame = name === 'CLUSTER_NAME' ? was === now : was?.toLowerCase() === now?.toLowerCase();
    return was === undefined || now === undefined || isSame ? [] : [`${flagOf(name)}: it is ${was} ${advice}`];
  });
  const [was, now] = [earlier?.resourceGroup, changes.infrastructure.resourceGroup];
  if (was && now && was.toLowerCase() !== now.toLowerCase()) problems.push(`--resource-group: it is ${was} ${advice}`);
  if (problems.length > 0) throw new InputError(problems);
  const settings = Object.entries({ ...earlier?.settings, ...changes.settings }).filter(([, text]) => text);
  return { ...earlier, ...changes.infrastructure, settings: Object.fromEntries(settings) };
}

export function isAks({ settings }: Choices): boolean {
  return settings.CLUSTER_KIND !== 'self-managed';
}

export function makesNodes({ settings }: Choices): boolean {
  return settings.MODE !== 'adoption-only';
}

export function requireChoices(choices: Choices): void {
  const required: SettingName[] = ['CLUSTER_NAME', isAks(choices) ? 'CLUSTER_RESOURCE_GROUP' : 'LOCATION'];
  if (makesNodes(choices)) required.push('MAX_VCPUS', 'MAX_HOURLY_COST');
  if (makesNodes(choices) && !isAks(choices)) required.push('AZURE_NODE_RESOURCE_GROUP', 'SSH_PUBLIC_KEY');
  const problems = required
    .filter((name) => !choices.settings[name])
    .map((name) => `${flagOf(name)} is required. ${SETTINGS[name].description}`);
  if (choices.fixedEgress && choices.functionsSubnet) {
    problems.push('--fixed-egress: with --functions-subnet, give that subnet a NAT gateway of your own');
  }
  if (choices.settings.METADATA_SOURCE === 'talos' && !choices.functionsSubnet) {
    problems.push("--functions-subnet is required to reach the nodes' Talos API");
  }
  if (problems.length > 0) throw new InputError(problems);
}
