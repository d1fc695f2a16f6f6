import { AzureLabel } from '../../shared/api/azure-labels.ts';
import { ForeignKinds } from '../../shared/api/foreign-kinds.ts';
import { apiVersionOf, Kinds } from '../../shared/api/kinds.ts';
import { Label } from '../../shared/api/labels.ts';
import type { ClassRef } from '../../shared/api/node-class.ts';
import { traitsOf } from '../../shared/api/node-class.ts';
import { GPU_DRIVER } from '../../shared/domain/model/gpus.ts';
import type { KubeObject } from '../../shared/ports/kubernetes.ts';

const NAME = 'default';
export const ASSUMED_POOL_SUMMARY = 'on-demand amd64 sizes of the D, E and F families';

export function assumedClass(): KubeObject {
  return {
    apiVersion: apiVersionOf(Kinds.aksNodeClass),
    kind: Kinds.aksNodeClass.kind,
    metadata: { name: NAME },
    spec: {},
  };
}

export function assumedPool({ kind, name }: ClassRef): KubeObject {
  const group = traitsOf({ kind })?.resource.group;
  const requirements = [
    { key: Label.arch, operator: 'In', values: ['amd64'] },
    { key: Label.capacityType, operator: 'In', values: ['on-demand'] },
    { key: AzureLabel.family, operator: 'In', values: ['D', 'E', 'F'] },
  ];
  return {
    apiVersion: apiVersionOf(Kinds.nodePool),
    kind: Kinds.nodePool.kind,
    metadata: { name: NAME },
    spec: { template: { spec: { nodeClassRef: { group, kind, name }, requirements } } },
  };
}

/** NVIDIA's driver brings it, so manifests seldom hold it. */
export function assumedGpuClass(): KubeObject {
  const expression = `device.driver == '${GPU_DRIVER}' && device.attributes['${GPU_DRIVER}'].type == 'gpu'`;
  return {
    apiVersion: apiVersionOf(ForeignKinds.deviceClass),
    kind: ForeignKinds.deviceClass.kind,
    metadata: { name: GPU_DRIVER },
    spec: { selectors: [{ cel: { expression } }] },
  };
}
