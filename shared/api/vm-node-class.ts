import { z } from 'zod';
import { messageOf } from '../base/errors.ts';
import { classStatusSchema, reservationGroupSchema } from './aks-node-class.ts';
import { parseCloudConfig } from './cloud-config.ts';
import { durationSchema } from './duration.ts';
import { celRules, ignoringNulls, manifestMetaSchema, unquoted, userMap } from './manifest-fields.ts';
import { vmSecuritySchema } from './vm-security.ts';

/** ARM IDs ignore case, and a CRD's patterns cannot, so the check is not a pattern. */
function armId(pattern: string, example: string): z.ZodString {
  const expression = new RegExp(`^${pattern}$`, 'i');
  return z.string().refine((id) => expression.test(id), { error: `must be an ID such as ${example}` });
}

const NAME = '[^/\\s]+';
const PROVIDERS = `/subscriptions/${NAME}/resourceGroups/${NAME}/providers`;
const NETWORK = `${PROVIDERS}/Microsoft\\.Network`;
const GALLERY = `(${PROVIDERS}/Microsoft\\.Compute/galleries|/CommunityGalleries|/SharedGalleries)/${NAME}`;

const ONE_SOURCE = 'needs exactly one of id and marketplace';
const ONE_BOOTSTRAP = 'needs exactly one of talos and cloudInit';

export const purchasePlanSchema = z.strictObject({
  publisher: z.string().min(1).describe("The plan's publisher."),
  product: z.string().min(1).describe("The plan's product, which is the image's offer."),
  name: z.string().min(1).describe("The plan's name."),
});
export type PurchasePlan = z.infer<typeof purchasePlanSchema>;

const imageSchema = z
  .strictObject({
    id: armId(
      `(${GALLERY}/images/${NAME}(/versions/${NAME})?|${PROVIDERS}/Microsoft\\.Compute/images/${NAME})`,
      '/subscriptions/S/resourceGroups/G/providers/Microsoft.Compute/galleries/GALLERY/images/IMAGE',
    )
      .optional()
      .describe('A managed image, or a gallery image. A definition without a version means its newest.'),
    marketplace: z
      .strictObject({
        publisher: z.string().min(1).describe("The image's publisher."),
        offer: z.string().min(1).describe("The image's offer."),
        sku: z.string().min(1).describe("The image's SKU."),
        version: z.string().min(1).optional().describe('Absent or latest means the newest.'),
      })
      .optional()
      .describe('An image from Azure Marketplace, in place of id.'),
    plan: purchasePlanSchema
      .optional()
      .describe('For an image that was made from one with a purchase plan, and does not say so itself.'),
    architecture: z.enum(['amd64', 'arm64']).default('amd64').describe('The processors that it boots on.'),
    hyperVGeneration: z.int().min(1).max(2).default(2).describe('The VM generation that it boots on.'),
  })
  .refine((image) => (image.id === undefined) !== (image.marketplace === undefined), {
    error: ONE_SOURCE,
  })
  .refine((image) => image.architecture === 'amd64' || image.hyperVGeneration === 2, {
    error: 'arm64 sizes boot only generation 2 images',
  })
  .meta(celRules({ rule: 'has(self.id) != has(self.marketplace)', message: ONE_SOURCE }));
export type VmImage = z.infer<typeof imageSchema>;

const cloudConfigSchema = z
  .string()
  .max(65_535, { abort: true })
  .superRefine((text, context) => {
    try {
      parseCloudConfig(text);
    } catch (error) {
      context.addIssue({ code: 'custom', message: messageOf(error) });
    }
  });

const bootstrapSchema = z
  .strictObject({
    talos: z
      .strictObject({
        configSecret: z
          .string()
          .regex(/^[0-9A-Za-z-]{1,127}$/, 'must be the name of a Key Vault secret')
          .describe("The Key Vault secret that holds the worker's machine config."),
      })
      .optional()
      .describe('Joins a Talos cluster.'),
    cloudInit: z
      .strictObject({
        cloudConfig: cloudConfigSchema.optional().describe('Your own cloud-config, to which Joiner adds the join.'),
      })
      .optional()
      .describe('Joins a kubeadm cluster.'),
  })
  .refine((bootstrap) => (bootstrap.talos === undefined) !== (bootstrap.cloudInit === undefined), {
    error: ONE_BOOTSTRAP,
  })
  .meta(celRules({ rule: 'has(self.talos) != has(self.cloudInit)', message: ONE_BOOTSTRAP }));

const percentSchema = z.int().min(0).max(100);

/** No defaults: what a class leaves out stays as the cluster's own kubelet configuration has it. */
const kubeletSchema = z
  .strictObject({
    cpuManagerPolicy: z
      .enum(['none', 'static'])
      .describe('static gives Guaranteed pods that ask for whole CPUs cores of their own.'),
    cpuCFSQuota: z.boolean().describe('Whether CPU limits are enforced.'),
    cpuCFSQuotaPeriod: z
      .string()
      .regex(/^\d+(us|ms|s)$/, 'must be a duration such as 100ms')
      .describe('The period over which CPU limits are enforced.'),
    imageGCHighThresholdPercent: percentSchema.describe('The disk usage at which unused images begin to be deleted.'),
    imageGCLowThresholdPercent: percentSchema.describe('The disk usage at which that stops.'),
    topologyManagerPolicy: z
      .enum(['none', 'restricted', 'best-effort', 'single-numa-node'])
      .describe("How strictly a pod's CPUs and devices are kept on one NUMA node."),
    containerLogMaxSize: z
      .string()
      .regex(/^\d+([EPTGM]i?|Ki|k)$/, 'must be a size such as 50Mi')
      .describe("The size at which a container's log is rotated."),
    containerLogMaxFiles: z.int().min(2).describe('How many log files a container keeps.'),
    podPidsLimit: z.int().min(-1).describe('The most processes in a pod, or -1 for no limit.'),
    allowedUnsafeSysctls: z
      .array(z.string().regex(/^[a-z0-9_./-]+\*?$/, 'must be a sysctl, or a prefix and *'))
      .describe('Unsafe sysctls that pods may set. A final * matches any ending.'),
    failSwapOn: z.boolean().describe('Whether the kubelet refuses to start on a node with swap.'),
  })
  .partial()
  .refine((kubelet) => (kubelet.imageGCHighThresholdPercent ?? 85) > (kubelet.imageGCLowThresholdPercent ?? 80), {
    error: 'imageGCHighThresholdPercent (85 if absent) must be above imageGCLowThresholdPercent (80 if absent)',
  });
export type KubeletSettings = z.infer<typeof kubeletSchema>;

const tagsSchema = z.record(z.string(), unquoted(z.string().max(256))).superRefine((tags, context) => {
  for (const key of Object.keys(tags).filter((name) => !/^[^<>%&?\\]{1,512}$/.test(name))) {
    context.addIssue({ code: 'custom', path: [key], message: 'a tag name has 1 to 512 characters, none of <>%&?\\' });
  }
});

const specSchema = z.strictObject({
  bootstrap: bootstrapSchema.describe('How a node joins the cluster: exactly one of talos and cloudInit.'),
  images: z.array(imageSchema).min(1).max(20).describe('A size takes the first image that it can boot.'),
  imageVersion: z.string().min(1).optional().describe('Pins the version of each image that names none.'),
  minImageAge: durationSchema.optional().describe('Takes only image versions that are at least this old.'),
  kubernetesVersion: z
    .string('must be a whole version such as 1.34.3')
    .regex(/^1\.\d+\.\d+$/, 'must be a whole version such as 1.34.3')
    .optional()
    .describe("Pins the kubelet's version, which otherwise follows the control plane."),
  subnetID: armId(
    `${NETWORK}/virtualNetworks/${NAME}/subnets/${NAME}`,
    '/subscriptions/S/resourceGroups/G/providers/Microsoft.Network/virtualNetworks/VNET/subnets/SUBNET',
  ).describe("The ARM ID of the nodes' subnet."),
  securityGroupID: armId(
    `${NETWORK}/networkSecurityGroups/${NAME}`,
    '/subscriptions/S/resourceGroups/G/providers/Microsoft.Network/networkSecurityGroups/NSG',
  )
    .optional()
    .describe('The ARM ID of a network security group for each NIC.'),
  backendPoolIDs: z
    .array(
      armId(
        `${NETWORK}/loadBalancers/${NAME}/backendAddressPools/${NAME}`,
        '/subscriptions/S/resourceGroups/G/providers/Microsoft.Network/loadBalancers/LB/backendAddressPools/POOL',
      ),
    )
    .default([])
    .describe('The ARM IDs of load balancer pools that each NIC joins.'),
  publicIP: z.boolean().default(false).describe('Gives each node a public address.'),
  ipForwarding: z.boolean().optional().describe("For a CNI that routes pods' packets without a tunnel."),
  capacityReservationGroupID: reservationGroupSchema,
  osDiskSizeGB: z
    .int()
    .min(30)
    .max(2048)
    .default(128)
    .describe("The size of the OS disk, which also holds pods' ephemeral storage."),
  osDiskType: z.enum(['Managed']).optional().describe('Without it, the OS disk is ephemeral where it fits.'),
  maxPods: z.int().min(10).max(250).optional().describe('The most pods on a node.'),
  tags: userMap(tagsSchema).optional().describe('Azure tags for each VM. A change is patched onto running VMs.'),
  security: vmSecuritySchema,
  kubelet: kubeletSchema.optional().describe('Settings of the kubelet. What is left out stays as the cluster has it.'),
});

/** Nodes for a Talos or kubeadm cluster, from the user's own images and network. */
export const vmNodeClassSchema = z
  .object({
    apiVersion: z.literal('joiner.dev/v1alpha1'),
    kind: z.literal('VMNodeClass'),
    metadata: manifestMetaSchema,
    spec: ignoringNulls(specSchema).describe('How each node is built.'),
    status: ignoringNulls(classStatusSchema).optional().describe('What the class resolves to now.'),
  })
  .describe('How nodes that join a Talos or kubeadm cluster are built.');
export type VmNodeClass = z.infer<typeof vmNodeClassSchema>;
