// What NVIDIA's driver is expected to publish on each size. A node's own ResourceSlices outrank it.
import type { Device } from '../../api/core/devices.ts';

type Model = [product: string, brand: string, architecture: string, capability: string, memory: string, sizes: string];

// biome-ignore format: a table
const MODELS: readonly Model[] = [
  ['Tesla T4', 'Nvidia', 'Turing', '7.5.0', '15Gi', 'NC4as_T4_v3 NC8as_T4_v3 NC16as_T4_v3 NC64as_T4_v3'],
  ['Tesla V100-PCIE-16GB', 'Tesla', 'Volta', '7.0.0', '16Gi', 'NC6s_v3 NC12s_v3 NC24s_v3 NC24rs_v3'],
  ['Tesla V100-SXM2-32GB', 'Tesla', 'Volta', '7.0.0', '32Gi', 'ND40rs_v2'],
  // The smaller sizes of this series have a part of a GPU.
  ['NVIDIA A10-24Q', 'NvidiaVWS', 'Ampere', '8.6.0', '24512Mi', 'NV36ads_A10_v5 NV36adms_A10_v5 NV72ads_A10_v5'],
  ['NVIDIA A100 80GB PCIe', 'Nvidia', 'Ampere', '8.0.0', '80Gi', 'NC24ads_A100_v4 NC48ads_A100_v4 NC96ads_A100_v4'],
  ['NVIDIA A100-SXM4-40GB', 'Nvidia', 'Ampere', '8.0.0', '40Gi', 'ND96asr_v4'],
  ['NVIDIA A100-SXM4-80GB', 'Nvidia', 'Ampere', '8.0.0', '80Gi', 'ND96amsr_A100_v4'],
  ['NVIDIA H100 NVL', 'Nvidia', 'Hopper', '9.0.0', '95830Mi', 'NC40ads_H100_v5 NC80adis_H100_v5'],
  ['NVIDIA H100 80GB HBM3', 'Nvidia', 'Hopper', '9.0.0', '81559Mi', 'ND96isr_H100_v5'],
  ['NVIDIA H200', 'Nvidia', 'Hopper', '9.0.0', '143771Mi', 'ND96isr_H200_v5'],
];

/** By size. The sizes of one model share an object. */
export const PREDICTED_GPUS: ReadonlyMap<string, Device> = new Map(
  MODELS.flatMap(([product, brand, architecture, capability, memory, sizes]) => {
    const device = {
      attributes: {
        type: { string: 'gpu' },
        productName: { string: product },
        brand: { string: brand },
        architecture: { string: architecture },
        cudaComputeCapability: { version: capability },
      },
      capacity: { memory: { value: memory } },
    };
    return sizes.split(' ').map((size): [string, Device] => [`Standard_${size}`, device]);
  }),
);

/** These come from the node's image, so only a node can tell them. */
export const DRIVER_ATTRIBUTES = ['driverVersion', 'cudaDriverVersion'];

/** What all the GPUs of a node have in common, unlike `uuid` or `pcieRoot`. */
export const COMMON_ATTRIBUTES = [
  ...['type', 'productName', 'brand', 'architecture', 'cudaComputeCapability', 'addressingMode'],
  ...DRIVER_ATTRIBUTES,
];
