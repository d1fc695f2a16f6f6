import { z } from 'zod';
import { messageOf } from '../base/errors.ts';
import { classStatusSchema } from './aks-node-class.ts';
import { parseCloudConfig } from './cloud-config.ts';
import { durationSchema } from './duration.ts';
import { celRules, ignoringNulls, manifestMetaSchema, unquoted, userMap } from './manifest-fields.ts';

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
  publisher: z.string().min(1),
  product: z.string().min(1),
  name: z.string().min(1),
});
export type PurchasePlan = z.infer<typeof purchasePlanSchema>;

const imageSchema = z
  .strictObject({
    /** A managed image, or a gallery image. A definition without `/versions/...` means its newest version. */
    id: armId(
      `(${GALLERY}/images/${NAME}(/versions/${NAME})?|${PROVIDERS}/Microsoft\\.Compute/images/${NAME})`,
      '/subscriptions/S/resourceGroups/G/providers/Microsoft.Compute/galleries/GALLERY/images/IMAGE',
    ).optional(),
    marketplace: z
      .strictObject({
        publisher: z.string().min(1),
        offer: z.string().min(1),
        sku: z.string().min(1),
        /** Absent or `latest` means the newest. */
        version: z.string().min(1).optional(),
      })
      .optional(),
    /** For an image that was made from one with a purchase plan, and does not say so itself. */
    plan: purchasePlanSchema.optional(),
    architecture: z.enum(['amd64', 'arm64']).default('amd64'),
    hyperVGeneration: z.int().min(1).max(2).default(2),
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
        /** The Key Vault secret that holds the worker's machine config. */
        configSecret: z.string().regex(/^[0-9A-Za-z-]{1,127}$/, 'must be the name of a Key Vault secret'),
      })
      .optional(),
    cloudInit: z.strictObject({ cloudConfig: cloudConfigSchema.optional() }).optional(),
  })
  .refine((bootstrap) => (bootstrap.talos === undefined) !== (bootstrap.cloudInit === undefined), {
    error: ONE_BOOTSTRAP,
  })
  .meta(celRules({ rule: 'has(self.talos) != has(self.cloudInit)', message: ONE_BOOTSTRAP }));

const percentSchema = z.int().min(0).max(100);

/** No defaults: what a class leaves out stays as the cluster's own kubelet configuration has it. */
const kubeletSchema = z
  .strictObject({
    cpuManagerPolicy: z.enum(['none', 'static']),
    cpuCFSQuota: z.boolean(),
    cpuCFSQuotaPeriod: z.string().regex(/^\d+(us|ms|s)$/, 'must be a duration such as 100ms'),
    imageGCHighThresholdPercent: percentSchema,
    imageGCLowThresholdPercent: percentSchema,
    topologyManagerPolicy: z.enum(['none', 'restricted', 'best-effort', 'single-numa-node']),
    containerLogMaxSize: z.string().regex(/^\d+([EPTGM]i?|Ki|k)$/, 'must be a size such as 50Mi'),
    containerLogMaxFiles: z.int().min(2),
    podPidsLimit: z.int().min(-1),
    allowedUnsafeSysctls: z.array(z.string().regex(/^[a-z0-9_./-]+\*?$/, 'must be a sysctl, or a prefix and *')),
    failSwapOn: z.boolean(),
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
  bootstrap: bootstrapSchema,
  /** A size takes the first image that it can boot. */
  images: z.array(imageSchema).min(1).max(20),
  imageVersion: z.string().min(1).optional(),
  minImageAge: durationSchema.optional(),
  kubernetesVersion: z
    .string('must be a whole version such as 1.34.3')
    .regex(/^1\.\d+\.\d+$/, 'must be a whole version such as 1.34.3')
    .optional(),
  subnetID: armId(
    `${NETWORK}/virtualNetworks/${NAME}/subnets/${NAME}`,
    '/subscriptions/S/resourceGroups/G/providers/Microsoft.Network/virtualNetworks/VNET/subnets/SUBNET',
  ),
  securityGroupID: armId(
    `${NETWORK}/networkSecurityGroups/${NAME}`,
    '/subscriptions/S/resourceGroups/G/providers/Microsoft.Network/networkSecurityGroups/NSG',
  ).optional(),
  backendPoolIDs: z
    .array(
      armId(
        `${NETWORK}/loadBalancers/${NAME}/backendAddressPools/${NAME}`,
        '/subscriptions/S/resourceGroups/G/providers/Microsoft.Network/loadBalancers/LB/backendAddressPools/POOL',
      ),
    )
    .default([]),
  publicIP: z.boolean().default(false),
  ipForwarding: z.boolean().optional(),
  osDiskSizeGB: z.int().min(30).max(2048).default(128),
  osDiskType: z.enum(['Managed']).optional().describe('Without it, the OS disk is ephemeral where it fits.'),
  maxPods: z.int().min(10).max(250).optional(),
  tags: userMap(tagsSchema).optional(),
  security: z
    .strictObject({
      encryptionAtHost: z.boolean().optional(),
      trustedLaunch: z.strictObject({ vtpm: z.boolean().optional(), secureBoot: z.boolean().optional() }).optional(),
    })
    .optional(),
  kubelet: kubeletSchema.optional(),
});

/** Nodes for a Talos or kubeadm cluster, from the user's own images and network. */
export const vmNodeClassSchema = z
  .object({
    apiVersion: z.literal('joiner.dev/v1alpha1'),
    kind: z.literal('VMNodeClass'),
    metadata: manifestMetaSchema,
    spec: ignoringNulls(specSchema),
    status: ignoringNulls(classStatusSchema).optional(),
  })
  .describe('How nodes that join a Talos or kubeadm cluster are built.');
export type VmNodeClass = z.infer<typeof vmNodeClassSchema>;
