import { rootCertificates } from 'node:tls';
import ipaddr from 'ipaddr.js';
import { InputError } from '../../shared/base/errors.ts';
import { parseOptions } from '../../shared/options/parse.ts';
import type { Options } from '../../shared/options/types.ts';
import { type Choices, flagOf, GENERATED, makesNodes, type Settings } from './choices.ts';
import type { Outputs } from './record.ts';
import type { Aks, Target } from './target.ts';
import { mergeValues } from './values.ts';

/** The choices, completed from the cluster. */
export interface Blueprint {
  choices: Choices;
  settings: Settings;
  options: Options;
  aks: Aks | undefined;
  oidcIssuer: string | undefined;
  forwarderAuth: 'workload-identity' | 'user-assigned-msi' | 'secret';
  regions: { joiner: string; cosmos: string };
  architecture: string;
  /** The names of the functions' tokens, on a cluster without Entra. */
  tokens: string[];
}

/** A name may stand for any address, so only a literal one tells. */
function rangeOf(endpoint: string): string | undefined {
  const host = new URL(endpoint).hostname.replace(/^\[|\]$/g, '');
  if (host === 'localhost') return 'loopback';
  return ipaddr.isValid(host) ? ipaddr.process(host).range() : undefined;
}

/** What would install without complaint, and then never work or do harm. */
function* obstacles(blueprint: Blueprint): Generator<string> {
  const { choices, options, aks } = blueprint;
  const { endpoint, resourceGroup: clusterGroup } = options.cluster;
  const range = (endpoint && rangeOf(endpoint)) ?? '';
  if (['loopback', 'unspecified'].includes(range)) {
    yield `--set CLUSTER_ENDPOINT is required: the functions and the nodes cannot reach ${endpoint}`;
  }
  if (['private', 'uniqueLocal', 'carrierGradeNat'].includes(range) && !choices.functionsSubnet) {
    yield `--functions-subnet is required, because ${endpoint} is private`;
  }
  const theirs = [clusterGroup, options.nodes.resourceGroup, aks?.nodeResourceGroup];
  if (theirs.some((group) => group?.toLowerCase() === choices.resourceGroup?.toLowerCase())) {
    yield `--resource-group: ${choices.resourceGroup} is the cluster's. Joiner needs its own, which is deleted after an uninstall`;
  }
  if (aks) yield* aksObstacles(blueprint, aks);
  else if (blueprint.forwarderAuth === 'user-assigned-msi' && !choices.forwarderVmIdentity) {
    yield 'Say how the forwarder signs in: --oidc-issuer, --forwarder-principal, or --forwarder-vm-identity. ' +
      "With the last, any pod on the forwarder's VMs can send Joiner false reports of the cluster";
  }
}

function* aksObstacles({ choices, settings, oidcIssuer }: Blueprint, aks: Aks): Generator<string> {
  const access = aks.apiServerAccessProfile;
  if (access?.enablePrivateCluster && !choices.functionsSubnet) {
    yield '--functions-subnet is required, because the API server is private';
  }
  if (access?.authorizedIpRanges?.length && !choices.functionsSubnet && !choices.fixedEgress) {
    yield '--fixed-egress or --functions-subnet is required, because the API server has authorised IP ranges';
  }
  if (!oidcIssuer && !choices.forwarderPrincipal) {
    yield 'The cluster has no OIDC issuer. Run az aks update --enable-oidc-issuer, or use --forwarder-principal';
  }
  if (!aks.aadProfile && settings.CLUSTER_AUTH === 'entra') yield '--set CLUSTER_AUTH: the cluster does not use Entra';
  if (!makesNodes(choices)) return;
  if (!aks.linuxProfile?.ssh?.publicKeys?.length && !settings.SSH_PUBLIC_KEY) {
    yield '--ssh-public-key is required, because the cluster has no key of its own';
  }
  if (aks.nodeResourceGroupProfile?.restrictionLevel === 'ReadOnly') {
    yield 'The node resource group is locked down. Run az aks update --nrg-lockdown-restriction-level Unrestricted';
  }
}

function readFromCluster(choices: Choices, { aks, server, ca }: Target): Settings {
  if (!aks) return { CLUSTER_ENDPOINT: server, CLUSTER_CA_CERT: ca };
  return {
    LOCATION: aks.location,
    CLUSTER_AUTH: aks.aadProfile ? 'entra' : 'key-vault-token',
    ...(makesNodes(choices) && { AZURE_NODE_RESOURCE_GROUP: aks.nodeResourceGroup }),
  };
}

/** Checks the settings as the functions will at start. A dry run has read no certificate, so any will do. */
function toOptions(settings: Settings, isDry: boolean): Options {
  const unread = isDry && !settings.CLUSTER_CA_CERT && { CLUSTER_CA_CERT: rootCertificates[0] };
  try {
    return parseOptions({ ...settings, ...GENERATED, ...unread });
  } catch (error) {
    if (!(error instanceof InputError)) throw error;
    throw new InputError(error.problems.map((problem) => problem.replace(/^\w+/, flagOf)));
  }
}

export function drawBlueprint(choices: Choices, target: Target, isDry: boolean): Blueprint {
  const { aks } = target;
  const settings = { ...readFromCluster(choices, target), ...choices.settings };
  const oidcIssuer = choices.oidcIssuer ?? aks?.oidcIssuerProfile?.issuerUrl ?? undefined;
  const byIdentity = oidcIssuer ? 'workload-identity' : 'user-assigned-msi';
  const options = toOptions(settings, isDry);
  const joiner = choices.joinerLocation ?? options.azure.location ?? '';
  const blueprint: Blueprint = {
    // A self-managed cluster's address and authority are kept, since they are how a later run knows it.
    choices: aks ? choices : { ...choices, settings },
    settings,
    options,
    aks,
    oidcIssuer,
    forwarderAuth: choices.forwarderPrincipal ? 'secret' : byIdentity,
    regions: { joiner, cosmos: choices.cosmosLocation ?? joiner },
    architecture: choices.architecture ?? 'amd64',
    tokens: options.cluster.auth === 'key-vault-token' ? [String(choices.tokenNumber ?? 1)] : [],
  };
  const problems = [...obstacles(blueprint)];
  if (problems.length > 0) throw new InputError(problems);
  return blueprint;
}

export function nodePartIds({ choices, options, aks }: Blueprint): string[] {
  const { network, nodes } = options;
  const ids = [
    ...(choices.grant ?? []),
    network.subnetId,
    ...(aks?.agentPoolProfiles ?? []).map((pool) => pool.vnetSubnetId),
    ...(nodes.identityIds ?? [aks?.identityProfile?.kubeletidentity?.resourceId]),
    nodes.diskEncryptionSetId ?? aks?.diskEncryptionSetId,
  ];
  return [...new Set(ids)].filter((id) => typeof id === 'string');
}

/** For infra/main.bicep, each wrapped as ARM takes it. */
export function templateParameters(blueprint: Blueprint, deployer: string, groupExists: boolean): object {
  const { choices, options, settings, aks, regions } = blueprint;
  const parameters = {
    resourceGroupName: choices.resourceGroup,
    createResourceGroup: !groupExists,
    location: options.azure.location,
    joinerLocation: regions.joiner,
    cosmosLocation: regions.cosmos,
    clusterName: options.cluster.name,
    clusterKind: options.cluster.kind,
    clusterResourceGroup: options.cluster.resourceGroup,
    clusterEndpoint: options.cluster.endpoint,
    clusterCaCertificate: options.cluster.caCertificate && settings.CLUSTER_CA_CERT,
    clusterAuth: options.cluster.auth,
    clusterNamespace: options.cluster.namespace,
    nodeResourceGroup: options.nodes.resourceGroup,
    sshPublicKey: options.nodes.sshPublicKey,
    mode: options.mode,
    maxVcpus: options.limits.maxVcpus ?? 0,
    maxHourlyCost: String(options.limits.maxHourlyCost ?? 0),
    settings: choices.settings,
    nodePartIds: nodePartIds(blueprint),
    instanceResourceGroups: choices.readVmsIn,
    oidcIssuerUrl: blueprint.oidcIssuer,
    forwarderPrincipalId: choices.forwarderPrincipal,
    operatorPrincipalIds: [...new Set([deployer, ...(choices.operator ?? [])])],
    functionsSubnetId: choices.functionsSubnet,
    fixedEgress: choices.fixedEgress,
    scaleToZero: choices.scaleToZero,
    alwaysReady: choices.alwaysReady,
    createRegistry: !choices.image,
    imagePullPrincipalId: aks?.identityProfile?.kubeletidentity?.objectId ?? undefined,
    alertEmails: choices.alertEmail,
    actionGroupIds: choices.actionGroup,
    pendingPodsAlertMinutes: choices.pendingAlertMinutes && Number(choices.pendingAlertMinutes),
    tags: Object.fromEntries((choices.tag ?? []).map((pair) => pair.split(/=(.*)/, 2))),
    choices,
  };
  const given = Object.entries(parameters).filter(([, value]) => value !== undefined);
  return Object.fromEntries(given.map(([name, value]) => [name, { value }]));
}

/** The chart's values that are known before the template has run. */
export function chosenValues({ options, architecture, tokens, forwarderAuth: method }: Blueprint): object {
  return {
    clusterName: options.cluster.name,
    mode: options.mode,
    adoptPools: options.adoptPools,
    cloudController: options.metadata.actAsCloudController,
    image: { architecture },
    forwarder: { auth: { method, secretName: 'joiner-forwarder' } },
    functions: { tokens },
    // AKS does not document which groups may join, so Joiner's tokens bring their own bindings.
    bootstrap: { tokens: options.nodes.bootstrapToken, bindings: options.nodes.bootstrapToken === 'per-launch' },
  };
}

/** For infra/chart. Each is set on every run, since Helm keeps what it is not given. */
export function chartValues(blueprint: Blueprint, outputs: Outputs, image: string): object {
  const { AZURE_TENANT_ID: tenantId, SERVICE_BUS__fullyQualifiedNamespace: serviceBusNamespace } = outputs.settings;
  return mergeValues(chosenValues(blueprint), {
    serviceBusNamespace,
    image: { reference: image },
    forwarder: { auth: { clientId: outputs.forwarderClientId, tenantId } },
    functions: { principalId: blueprint.options.cluster.auth === 'entra' ? outputs.functionsPrincipalId : '' },
  });
}
