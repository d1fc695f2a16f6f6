import { z } from 'zod';
import { linuxOsConfigSchema, localDnsSchema } from './aks-os-config.ts';
import { conditionSchema } from './core/meta.ts';
import { durationSchema } from './duration.ts';
import { celRules, ignoringNulls, manifestMetaSchema, unquoted, userMap } from './manifest-fields.ts';
import { vmSecuritySchema } from './vm-security.ts';

/** Annotations and not fields, so that the class stays valid for Karpenter. */
export const ImageAnnotation = {
  version: 'joiner.dev/image-version',
  minAge: 'joiner.dev/image-min-age',
} as const;

const SUBNET_ID =
  /^\/subscriptions\/[^/]+\/resourceGroups\/[^/]+\/providers\/Microsoft\.Network\/virtualNetworks\/[^/]+\/subnets\/[^/]+$/i;

const GC_ORDER = 'imageGCHighThresholdPercent must be greater than imageGCLowThresholdPercent';

const kubeletSchema = z
  .strictObject({
    cpuManagerPolicy: z
      .enum(['none', 'static'])
      .default('none')
      .describe('static gives Guaranteed pods that ask for whole CPUs cores of their own.'),
    cpuCFSQuota: z.boolean().default(true).describe('Whether CPU limits are enforced.'),
    cpuCFSQuotaPeriod: z
      .string()
      .max(32)
      .regex(/^([0-9]+(\.[0-9]+)?(us|ms|s))+$/, 'must be a duration such as 100ms')
      .default('100ms')
      .describe('The period over which CPU limits are enforced.'),
    imageGCHighThresholdPercent: z
      .int()
      .min(0)
      .max(100)
      .optional()
      .describe('The disk usage at which unused images begin to be deleted.'),
    imageGCLowThresholdPercent: z.int().min(0).max(100).optional().describe('The disk usage at which that stops.'),
    topologyManagerPolicy: z
      .enum(['none', 'restricted', 'best-effort', 'single-numa-node'])
      .default('none')
      .describe("How strictly a pod's CPUs and devices are kept on one NUMA node."),
    containerLogMaxSize: z
      .string()
      .regex(/^[0-9]+([KMGTPE]i?)$/, 'must be a whole number and a unit, such as 50Mi')
      .default('50Mi')
      .describe("The size at which a container's log is rotated."),
    containerLogMaxFiles: z.int().min(2).default(5).describe('How many log files a container keeps.'),
    podPidsLimit: z.int().optional().describe('The most processes in a pod, or -1 for no limit.'),
    allowedUnsafeSysctls: z
      .array(z.string().regex(/^[a-z0-9_./*-]+$/, 'must be a sysctl or a pattern'))
      .optional()
      .describe('Unsafe sysctls that pods may set. A final * matches any ending.'),
    failSwapOn: z.boolean().optional().describe('Whether the kubelet refuses to start on a node with swap.'),
  })
  .refine(
    ({ imageGCHighThresholdPercent: high, imageGCLowThresholdPercent: low }) =>
      high === undefined || low === undefined || high > low,
    { path: ['imageGCHighThresholdPercent'], error: GC_ORDER },
  )
  .meta(
    celRules({
      rule: '!has(self.imageGCHighThresholdPercent) || !has(self.imageGCLowThresholdPercent) || self.imageGCHighThresholdPercent > self.imageGCLowThresholdPercent',
      message: GC_ORDER,
    }),
  );

const tagsSchema = userMap(
  z.record(z.string(), unquoted(z.string().max(256))).superRefine((tags, context) => {
    for (const key of Object.keys(tags).filter((name) => !/^[^<>%&?\\]{1,512}$/.test(name))) {
      const message = 'a tag name has 1 to 512 characters, and none of < > % & ? \\';
      context.addIssue({ code: 'custom', path: [key], message });
    }
  }),
);

const RESERVATION_GROUP_ID =
  /^\/subscriptions\/[^/\s]+\/resourceGroups\/[^/\s]+\/providers\/Microsoft\.Compute\/capacityReservationGroups\/[^/\s]+$/i;

/** ARM IDs ignore case, and a CRD's patterns cannot, so the check is not a pattern. */
export const reservationGroupSchema = z
  .string()
  .refine((id) => RESERVATION_GROUP_ID.test(id), { error: "must be a capacity reservation group's ARM ID" })
  .optional()
  .describe('Every node is launched in this group: on-demand, and only in the sizes and zones that it reserves.');

const fieldsSchema = z.strictObject({
  vnetSubnetID: z
    .string()
    .regex(SUBNET_ID, "must be a subnet's ARM ID")
    .optional()
    .describe("Defaults to the cluster's subnet."),
  capacityReservationGroupID: reservationGroupSchema,
  osDiskSizeGB: z
    .int()
    .min(30)
    .max(2048)
    .default(128)
    .describe("The size of the OS disk, which also holds pods' ephemeral storage."),
  osDiskType: z.enum(['Managed']).optional().describe('Without it, the OS disk is ephemeral where it fits.'),
  imageFamily: z
    .enum(['Ubuntu', 'Ubuntu2204', 'Ubuntu2404', 'AzureLinux'])
    .default('Ubuntu')
    .describe('The OS. Ubuntu is the release that suits the Kubernetes version.'),
  fipsMode: z
    .enum(['FIPS', 'Disabled'])
    .optional()
    .describe("FIPS takes an image with FIPS 140 cryptography, from AKS's shared galleries."),
  tags: tagsSchema.optional().describe('Azure tags for each VM. A change is patched onto running VMs.'),
  maxPods: z.int().min(10).max(250).optional().describe("Defaults by the cluster's network plugin."),
  security: vmSecuritySchema,
  gpu: z
    .strictObject({
      mode: z.enum(['Driver', 'None']).default('Driver').describe('None installs no driver, and admits AMD sizes.'),
    })
    .optional()
    .describe('For sizes with a GPU.'),
  artifactStreaming: z
    .strictObject({ enabled: z.boolean().optional().describe('Rules out arm64 sizes.') })
    .optional()
    .describe('Starts containers before their images are wholly pulled from Azure Container Registry.'),
  kubelet: kubeletSchema.optional().describe('Settings of the kubelet.'),
  linuxOSConfig: linuxOsConfigSchema.optional().describe('Settings of the kernel.'),
  localDNS: localDnsSchema.optional().describe('A DNS cache on each node.'),
});
export type AksNodeClassSpec = z.infer<typeof fieldsSchema>;

export function usesTrustedLaunch(spec: Pick<AksNodeClassSpec, 'security'>): boolean {
  return spec.security?.trustedLaunch?.vtpm === true || spec.security?.trustedLaunch?.secureBoot === true;
}

const NO_FIPS_2404 = 'Ubuntu2404 has no FIPS image';
const SWAP_NEEDS_KUBELET = 'swapFileSize needs kubelet.failSwapOn: false';

function fipsProblem(spec: AksNodeClassSpec): string | undefined {
  if (spec.fipsMode !== 'FIPS') return undefined;
  if (spec.imageFamily === 'Ubuntu2404') return NO_FIPS_2404;
  if (spec.imageFamily === 'Ubuntu2204' && !usesTrustedLaunch(spec)) return 'FIPS on Ubuntu2204 needs trusted launch';
  if (spec.imageFamily === 'AzureLinux' && usesTrustedLaunch(spec))
    return 'AzureLinux has no image with both FIPS and trusted launch';
  return undefined;
}

const specSchema = fieldsSchema
  .superRefine((spec, context) => {
    const message = fipsProblem(spec);
    if (message) context.addIssue({ code: 'custom', path: ['fipsMode'], message });
  })
  .refine((spec) => spec.linuxOSConfig?.swapFileSize === undefined || spec.kubelet?.failSwapOn === false, {
    path: ['linuxOSConfig', 'swapFileSize'],
    error: SWAP_NEEDS_KUBELET,
  })
  .meta(
    celRules(
      {
        rule: "!has(self.fipsMode) || self.fipsMode != 'FIPS' || self.imageFamily != 'Ubuntu2404'",
        message: NO_FIPS_2404,
      },
      {
        rule: '!has(self.linuxOSConfig) || !has(self.linuxOSConfig.swapFileSize) || (has(self.kubelet) && has(self.kubelet.failSwapOn) && !self.kubelet.failSwapOn)',
        message: SWAP_NEEDS_KUBELET,
      },
    ),
  );

const metadataSchema = manifestMetaSchema.superRefine(({ annotations = {} }, context) => {
  const refuse = (key: string, message: string): void =>
    context.addIssue({ code: 'custom', path: ['annotations', key], message });
  const { [ImageAnnotation.version]: version, [ImageAnnotation.minAge]: minAge, ...others } = annotations;
  if (version !== undefined && !/^\d+(\.\d+)+$/.test(version))
    refuse(ImageAnnotation.version, 'must be an image version such as 202512.18.0');
  if (minAge !== undefined && !durationSchema.safeParse(minAge).success)
    refuse(ImageAnnotation.minAge, 'must be a duration such as 168h');
  if (version !== undefined && minAge !== undefined)
    refuse(ImageAnnotation.minAge, `cannot be set together with ${ImageAnnotation.version}`);
  for (const key of Object.keys(others).filter((name) => name.startsWith('joiner.dev/image')))
    refuse(key, `is not ${ImageAnnotation.version} or ${ImageAnnotation.minAge}`);
});

export const classStatusSchema = z.object({
  images: z
    .array(
      z.object({
        id: z.string().describe("The image's version in its gallery."),
        requirements: z
          .array(
            z.object({
              key: z.string().describe('A label of a size.'),
              operator: z.string().describe('How the label is compared with the values.'),
              values: z.array(z.string()).optional().describe("The label's values."),
            }),
          )
          .optional()
          .describe('The sizes that can boot it.'),
      }),
    )
    .optional()
    .describe('The images that new nodes boot. A size takes the first that it can.'),
  kubernetesVersion: z.string().optional().describe('The kubelet version of new nodes.'),
  localDNSState: z.string().optional().describe('Whether new nodes run the DNS cache.'),
  conditions: z.array(conditionSchema).optional().describe('Whether it is Ready, and if not, why.'),
});

export const aksNodeClassSchema = z
  .object({
    apiVersion: z.enum(['karpenter.azure.com/v1beta1', 'karpenter.azure.com/v1alpha2']),
    kind: z.literal('AKSNodeClass'),
    metadata: metadataSchema,
    spec: ignoringNulls(specSchema).prefault({}).describe("A change to any field but tags replaces the class's nodes."),
    status: ignoringNulls(classStatusSchema).optional().describe('What the class resolves to now.'),
  })
  .describe('How nodes that join an AKS cluster are built.');
export type AksNodeClass = z.infer<typeof aksNodeClassSchema>;
