import { z } from 'zod';
import { InputError } from '../../shared/base/errors.ts';
import { clusterTraitsSchema } from '../../shared/domain/catalogue/unsupported-cluster.ts';
import { certificates } from '../../shared/options/values.ts';
import { type Choices, isAks } from './choices.ts';
import { type Argv, argv, type Flags, type Shell } from './shell.ts';

const maybe = <T extends z.ZodType>(schema: T): z.ZodOptional<z.ZodNullable<T>> => schema.nullish();
const text = maybe(z.string());

/** As `az aks show` prints it. */
const aksSchema = clusterTraitsSchema.extend({
  location: z.string(),
  nodeResourceGroup: z.string(),
  fqdn: text,
  privateFqdn: text,
  diskEncryptionSetId: text,
  aadProfile: maybe(z.object({})),
  linuxProfile: maybe(z.object({ ssh: maybe(z.object({ publicKeys: maybe(z.array(z.unknown())) })) })),
  oidcIssuerProfile: maybe(z.object({ issuerUrl: text })),
  identityProfile: maybe(z.object({ kubeletidentity: maybe(z.object({ resourceId: text, objectId: text })) })),
  agentPoolProfiles: maybe(z.array(z.object({ vnetSubnetId: text, podSubnetId: text }))),
  nodeResourceGroupProfile: maybe(z.object({ restrictionLevel: text })),
  nodeProvisioningProfile: maybe(z.object({ mode: text })),
  apiServerAccessProfile: maybe(
    z.object({ enablePrivateCluster: maybe(z.boolean()), authorizedIpRanges: maybe(z.array(z.string())) }),
  ),
});
export type Aks = z.infer<typeof aksSchema>;

const ASSUMED_SERVER = 'https://api-server';
const ASSUMED_AKS: Aks = {
  location: 'region',
  nodeResourceGroup: 'NODE-RESOURCE-GROUP',
  fqdn: new URL(ASSUMED_SERVER).hostname,
  aadProfile: {},
  linuxProfile: { ssh: { publicKeys: ['KEY'] } },
  oidcIssuerProfile: { issuerUrl: 'https://OIDC-ISSUER/' },
  identityProfile: { kubeletidentity: { objectId: 'KUBELET-PRINCIPAL' } },
};

const kubeconfigClusterSchema = z.object({ server: z.url(), 'certificate-authority-data': z.string().optional() });

/** The cluster, held to one context: another terminal may switch the current one while a long command runs. */
export interface Target {
  server: string;
  /** Base64 of PEM. */
  ca: string | undefined;
  aks: Aks | undefined;
  namespace: string;
  kubectl(words: string | readonly string[], flags?: Flags): Argv;
  helm(words: string | readonly string[], flags?: Flags): Argv;
}

function assertSameCluster({ settings }: Choices, { server, ca, aks }: Target): void {
  const hostOf = (url: string): string => new URL(url).host.toLowerCase();
  const urls = [aks?.fqdn, aks?.privateFqdn].map((host) => host && `https://${host}`).concat(settings.CLUSTER_ENDPOINT);
  const hosts = urls.flatMap((url) => (url ? [hostOf(url)] : []));
  // Through a tunnel the address differs, but the authority does not.
  const [theirs, ours] = [ca, settings.CLUSTER_CA_CERT].map((pem) => certificates.safeParse(pem).data);
  const isKnown = aks !== undefined || ours !== undefined;
  if (!isKnown || hosts.includes(hostOf(server)) || (ours !== undefined && theirs === ours)) return;
  const fetch = `az aks get-credentials --resource-group ${settings.CLUSTER_RESOURCE_GROUP} --name ${settings.CLUSTER_NAME}`;
  throw new InputError(
    `kubectl's current context is ${server}, which is not the cluster ${settings.CLUSTER_NAME}. ` +
      (aks ? `Run ${fetch}` : 'Switch to it, or use --kubeconfig'),
  );
}

/** Throws unless the kubeconfig leads to the cluster that `choices` names. */
export async function findTarget(shell: Shell, choices: Choices, kubeconfig: string | undefined): Promise<Target> {
  const { AZURE_SUBSCRIPTION_ID: subscription, CLUSTER_RESOURCE_GROUP: group, CLUSTER_NAME: name } = choices.settings;
  const show = argv('az', 'aks show', { subscription, 'resource-group': group, name, output: 'json' });
  const aks = isAks(choices) ? await shell.read(show, aksSchema, ASSUMED_AKS) : undefined;
  const context = await shell.run(argv('kubectl', 'config current-context', { kubeconfig }), 'CONTEXT');
  const view = { kubeconfig, context, minify: true, flatten: true, output: 'jsonpath={.clusters[0].cluster}' };
  const assumed: z.infer<typeof kubeconfigClusterSchema> = {
    server: choices.settings.CLUSTER_ENDPOINT ?? ASSUMED_SERVER,
  };
  const cluster = await shell.read(argv('kubectl', 'config view', view), kubeconfigClusterSchema, assumed);
  const namespace = choices.settings.CLUSTER_NAMESPACE ?? 'joiner';
  const target: Target = {
    server: cluster.server,
    ca: cluster['certificate-authority-data'],
    aks,
    namespace,
    kubectl: (words, flags) => argv('kubectl', words, { ...flags, kubeconfig, context }),
    helm: (words, flags) => argv('helm', words, { ...flags, namespace, kubeconfig, 'kube-context': context }),
  };
  if (!shell.isDry) assertSameCluster(choices, target);
  return target;
}
