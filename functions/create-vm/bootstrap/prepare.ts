import { Label, TaintKey } from '../../../shared/api/labels.ts';
import type { NodeClass } from '../../../shared/api/node-class.ts';
import { bootstrapSecretOf } from '../../../shared/api/node-class.ts';
import { InputError, LastingError } from '../../../shared/base/errors.ts';
import { ensureBootstrapToken, readClusterToken } from '../../../shared/cluster/bootstrap-tokens.ts';
import type { Services } from '../../../shared/services/services.ts';
import { aksBootstrapper } from './aks.ts';
import type { Bootstrapper, Launch } from './bootstrapper.ts';
import { cloudInitBootstrapper } from './cloud-init.ts';
import { talosBootstrapper } from './talos.ts';

type BootstrapServices = Pick<Services, 'options' | 'clock' | 'random' | 'kubernetes' | 'discovery' | 'secrets'>;

export interface NewNode extends Launch {
  claim: string;
  nodeClass: NodeClass;
}

/** Azure's limit, before base64. */
export const MAX_CUSTOM_DATA_BYTES = 65_535;

/** Every token is as long as this one. */
const TRIAL_TOKEN = '000000.0000000000000000';

function describe({ kind, metadata }: NodeClass): string {
  return `${kind} ${metadata.name}`;
}

async function bootstrapperFor(services: BootstrapServices, nodeClass: NodeClass): Promise<Bootstrapper> {
  const { options, discovery, secrets } = services;
  if (nodeClass.kind === 'AKSNodeClass') {
    const cluster = { settings: await discovery.settings(), network: await discovery.aksNetwork() };
    return aksBootstrapper(nodeClass, { ...cluster, subscriptionId: options.azure.subscriptionId });
  }
  const { bootstrap, kubelet } = nodeClass.spec;
  if (!bootstrap.talos)
    return cloudInitBootstrapper(await discovery.settings(), bootstrap.cloudInit?.cloudConfig, kubelet);
  const workerConfig = await secrets.getSecret(bootstrap.talos.configSecret);
  if (workerConfig !== undefined) return talosBootstrapper(workerConfig, kubelet);
  throw new LastingError(
    'BootstrapSecretMissing',
    `Key Vault has no secret "${bootstrap.talos.configSecret}", which ${describe(nodeClass)} names as its worker config`,
  );
}

/** Renders once without a token, so that a launch that cannot work leaves no Secret behind. */
async function provenBootstrapper(services: BootstrapServices, node: NewNode): Promise<Bootstrapper> {
  const { nodeClass } = node;
  try {
    const bootstrapper = await bootstrapperFor(services, nodeClass);
    const bytes = Buffer.byteLength(bootstrapper.customData(node, TRIAL_TOKEN));
    if (bytes <= MAX_CUSTOM_DATA_BYTES) return bootstrapper;
    throw new LastingError(
      'CustomDataTooLarge',
      `The custom data for ${describe(nodeClass)} is ${bytes} bytes, and Azure takes ${MAX_CUSTOM_DATA_BYTES}`,
    );
  } catch (error) {
    if (!(error instanceof InputError)) throw error;
    const secret = bootstrapSecretOf(nodeClass);
    const source = secret
      ? `The worker config in Key Vault secret "${secret}"`
      : `The bootstrap of ${describe(nodeClass)}`;
    throw new LastingError('BootstrapConfigInvalid', `${source} cannot be used: ${error.message}`);
  }
}

/** The version goes into URLs, image tags and a command, and servers add such suffixes as `+k3s1`. */
function plainVersion(version: string): string {
  const plain = /^v?(\d+\.\d+\.\d+)/.exec(version)?.[1];
  if (plain) return plain;
  throw new LastingError('KubernetesVersionInvalid', `${JSON.stringify(version)} is not a version such as 1.34.3`);
}

/** A VM's custom data, as plain text that holds a token. A repeat for the same VM gives the same token. */
export async function prepareCustomData(services: BootstrapServices, wanted: NewNode): Promise<string> {
  const node: NewNode = {
    ...wanted,
    kubernetesVersion: plainVersion(wanted.kubernetesVersion),
    labels: { ...wanted.labels, [Label.claim]: wanted.claim },
    taints: [...wanted.taints, { key: TaintKey.unregistered, effect: 'NoExecute' }],
  };
  const bootstrapper = await provenBootstrapper(services, node);
  const groups = bootstrapper.tokenGroups;
  const token =
    services.options.nodes.bootstrapToken === 'existing'
      ? await readClusterToken(services, groups)
      : await ensureBootstrapToken(services, { vmName: node.vmName, claim: node.claim, groups });
  return bootstrapper.customData(node, token);
}
