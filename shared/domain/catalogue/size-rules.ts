/** What the name of a size says, such as `Standard_NC24ads_A100_v4`. */
export interface SizeName {
  /** `N`. */
  family: string;
  /** `NCads_v4`. */
  series: string;
  /** `4`. */
  version: string;
  /** `A100`. */
  accelerator?: string;
  /** Some of its vCPUs are switched off, as in `M8-2ms`. */
  constrained: boolean;
}

const SIZE_NAME =
  /^Standard_([A-Z])([A-Z]{0,2})\d+(-\d+)?([a-z]*)(?:_xl)?(?:_(?!Promo)([A-Z][A-Za-z0-9]*))?(?:_cc)?(?:_\d+)?(?:_v(\d+))?(?:_Promo)?$/;

export function parseSizeName(name: string): SizeName | undefined {
  const [, family, subfamily, constrained, features, accelerator, version] = SIZE_NAME.exec(name) ?? [];
  if (!family) return undefined;
  return {
    family,
    series: `${family}${subfamily}${features}${version ? `_v${version}` : ''}`,
    version: version ?? '1',
    accelerator,
    constrained: constrained !== undefined,
  };
}

export interface GpuSupport {
  manufacturer: 'nvidia' | 'amd';
  /** Ubuntu runs them all. */
  azureLinux: boolean;
}

/** The GPU sizes that AKS's images have drivers for. */
const GPU_SIZES: readonly (GpuSupport & { sizes: RegExp })[] = [
  {
    sizes: /^(NC\d+as_T4_v3|NC\d+r?s_v3|ND40rs_v2|ND40s_v3|ND96(asr|ams)_v4|NV\d+[a-z]*_A10_v5|NC\d+[a-z]*_A10_v4)$/i,
    manufacturer: 'nvidia',
    azureLinux: true,
  },
  { sizes: /^N[CD]\d+[a-z]*_(A100_v4|H[12]00_v5)$/i, manufacturer: 'nvidia', azureLinux: true },
  {
    sizes: /^(NC\d+r?|NC\d+r?s_v2|ND\d+r?s|NV\d+|NV\d+s_v3|NC\d+.*_RTXPRO6000BSE_v6)$/i,
    manufacturer: 'nvidia',
    azureLinux: false,
  },
  { sizes: /^(NV\d+[a-z]*_V710_v5|ND96isr?_MI300X_v5)$/i, manufacturer: 'amd', azureLinux: false },
];

export function gpuSupportOf(name: string): GpuSupport | undefined {
  if (!name.startsWith('Standard_N')) return undefined;
  const size = name.replace(/^Standard_|_Promo$/g, '');
  return GPU_SIZES.find(({ sizes }) => sizes.test(size));
}

const MIN_VCPUS = 2;
const MIN_MEMORY = 3.5 * 2 ** 30;
const RETIRED = /^Standard_E64is?_v3$/;

/** These need images of their own. */
export function isConfidentialSize(name: string): boolean {
  return /^Standard_([DE]C|NCC)\d/.test(name);
}

/** What in its name alone rules a size out, as the end of a sentence that begins with that name. */
export function whyNeverUsed(size: string): string | undefined {
  const name = parseSizeName(size);
  if (!name) return 'is not the name of a VM size';
  if (isConfidentialSize(size)) return 'is a confidential size, for which Joiner has no image';
  if (name.family === 'N' && !gpuSupportOf(size)) return "has an accelerator that Joiner's images have no driver for";
  if (name.constrained) return 'has constrained vCPUs, and Joiner buys no such size';
  return RETIRED.test(size) ? 'is retired' : undefined;
}

/** Whether any class could use the size. The minimums also rule out every Standard size that AKS refuses. */
export function isUsableSize(sku: { name: string; vcpus: number; memory: number; gpus: number }): boolean {
  if (whyNeverUsed(sku.name)) return false;
  return sku.vcpus >= MIN_VCPUS && sku.memory >= MIN_MEMORY && (sku.gpus === 0 || !!gpuSupportOf(sku.name));
}
