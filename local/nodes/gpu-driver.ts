import { ForeignKinds } from '../../shared/api/foreign-kinds.ts';
import { PREDICTED_GPUS } from '../../shared/domain/devices/gpu-models.ts';
import { GPU_DRIVER } from '../../shared/domain/model/gpus.ts';
import type { KubeObject, Kubernetes } from '../../shared/ports/kubernetes.ts';
import { type Node, referenceTo } from '../cluster/objects.ts';

/** The ResourceSlice that NVIDIA's driver would publish, in a cluster that has its class. The GPUs are as predicted. */
export async function gpuSliceOf(
  kubernetes: Kubernetes,
  node: Node,
  { size, count }: { size: string; count: number },
): Promise<KubeObject | undefined> {
  const gpu = PREDICTED_GPUS.get(size);
  if (!gpu || !(await kubernetes.get(ForeignKinds.deviceClass, { name: GPU_DRIVER }))) return undefined;
  const { name } = node.metadata;
  const versions = { driverVersion: { version: '580.0.0' }, cudaDriverVersion: { version: '13.0.0' } };
  const device = { ...gpu, attributes: { ...gpu.attributes, ...versions } };
  return {
    metadata: { name: `${name}-${GPU_DRIVER}`, ownerReferences: [referenceTo(node)] },
    spec: {
      driver: GPU_DRIVER,
      nodeName: name,
      pool: { name, generation: 1, resourceSliceCount: 1 },
      devices: Array.from({ length: count }, (_, index) => ({ name: `gpu-${index}`, ...device })),
    },
  };
}
