import { define, type ResourceKind } from './kinds.ts';

/** Kinds that a cluster may lack. Joiner reads each where it is served, and goes on without one that it cannot read. */
export const ForeignKinds = {
  capacityBuffer: define('autoscaling.x-k8s.io/v1beta1', 'CapacityBuffer', 'capacitybuffers', 'namespaced'),
  provisioningRequest: define('autoscaling.x-k8s.io/v1', 'ProvisioningRequest', 'provisioningrequests', 'namespaced'),
  podGroup: define('scheduling.x-k8s.io/v1alpha1', 'PodGroup', 'podgroups', 'namespaced'),
  volcanoPodGroup: define('scheduling.volcano.sh/v1beta1', 'PodGroup', 'podgroups', 'namespaced'),
  // Built in, but only buffers and requests refer to it.
  podTemplate: define('v1', 'PodTemplate', 'podtemplates', 'namespaced'),
  // Built in too. They are read for default spread constraints and for claims on devices.
  service: define('v1', 'Service', 'services', 'namespaced'),
  deviceClass: define('resource.k8s.io/v1', 'DeviceClass', 'deviceclasses', 'cluster'),
  resourceClaimTemplate: define('resource.k8s.io/v1', 'ResourceClaimTemplate', 'resourceclaimtemplates', 'namespaced'),
  resourceSlice: define('resource.k8s.io/v1', 'ResourceSlice', 'resourceslices', 'cluster'),
} as const;

export const FOREIGN_KINDS: readonly ResourceKind[] = Object.values(ForeignKinds);
