import { type ForeignKind, ForeignKinds } from '../../functions/adopt-pool/foreign-kinds.ts';
import { Kinds } from '../../shared/api/kinds.ts';

export interface PolicyRule {
  apiGroups: string[];
  resources: string[];
  verbs: string[];
}

function allow(kind: ForeignKind, ...verbs: string[]): PolicyRule {
  return { apiGroups: [kind.group], resources: [kind.plural], verbs };
}

/** All that `adopt-pool` may do in the cluster. The chart grants it only when adoption is enabled. */
export const ADOPTION_RULES: readonly PolicyRule[] = [
  allow(ForeignKinds.agentPool, 'get'),
  allow(ForeignKinds.managedCluster, 'get', 'list'),
  allow(ForeignKinds.controlPlane, 'get'),
  allow(ForeignKinds.machinePool, 'get', 'create'),
  allow(ForeignKinds.infraPool, 'get', 'create'),
  { apiGroups: [''], resources: ['events'], verbs: ['create'] },
];

/** What the forwarder needs besides its watches, in its own namespace. */
export const LEASE_RULE = {
  apiGroups: [Kinds.lease.group],
  resources: [Kinds.lease.plural],
  verbs: ['get', 'create', 'patch'],
};
