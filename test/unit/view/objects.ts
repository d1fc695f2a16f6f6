import { Kinds } from '../../../shared/api/kinds.ts';
import { ViewBuilder } from '../../../shared/domain/view/view-builder.ts';

export const T0 = Date.UTC(2026, 0, 1);
export const REFUSED = { conditions: [{ type: 'PodScheduled', status: 'False', reason: 'Unschedulable' }] };

export function container(requests = {}, more = {}) {
  return { name: 'app', image: 'pause', resources: { requests }, ...more };
}

export function ownedBy(kind: string, name: string) {
  return { ownerReferences: [{ apiVersion: 'apps/v1', kind, name, uid: `uid-${name}`, controller: true }] };
}

/** A pending replica of the Deployment `web`. */
export function pod(name: string, { metadata = {}, spec = {}, status = REFUSED as object } = {}) {
  return {
    apiVersion: 'v1',
    kind: 'Pod',
    metadata: {
      name,
      namespace: 'default',
      labels: { app: 'web', 'pod-template-hash': '5d9c' },
      ...ownedBy('ReplicaSet', 'web-5d9c'),
      ...metadata,
    },
    spec: { containers: [container({ cpu: '500m' })], ...spec },
    status,
  };
}

export function boundPod(name: string, nodeName: string, { metadata = {}, spec = {}, status = {} } = {}) {
  return pod(name, { metadata, spec: { nodeName, ...spec }, status: { phase: 'Running', ...status } });
}

export function node(name: string, { metadata = {}, spec = {}, status = {} } = {}) {
  const size = { cpu: '4', memory: '16Gi', pods: '110' };
  return {
    apiVersion: 'v1',
    kind: 'Node',
    metadata: { name, labels: { 'kubernetes.io/hostname': name }, ...metadata },
    spec,
    status: { capacity: size, allocatable: size, conditions: [{ type: 'Ready', status: 'True' }], ...status },
  };
}

export const CLAIM_SPEC = {
  nodeClassRef: { group: 'karpenter.azure.com', kind: 'AKSNodeClass', name: 'default' },
  requirements: [{ key: 'kubernetes.io/arch', operator: 'In', values: ['amd64'] }],
};

export function pool(name: string, spec = {}) {
  return {
    apiVersion: 'karpenter.sh/v1',
    kind: 'NodePool',
    metadata: { name },
    spec: { template: { spec: CLAIM_SPEC }, ...spec },
  };
}

export function object(kind: string, name: string, fields = {}) {
  return { kind, ...fields, metadata: { name, ...fields.metadata } };
}

export function kindOf({ kind }) {
  return Object.values(Kinds).find((known) => known.kind === kind);
}

export function builderOf(...objects) {
  const builder = new ViewBuilder();
  for (const one of objects) builder.set(kindOf(one), one, T0);
  return builder;
}

export function viewOf(...objects) {
  return builderOf(...objects).build(T0);
}

export function pendingShapes(view) {
  return Object.keys(view.pending).map((id) => view.shapes[id]);
}

export function pendingCount(view) {
  return Object.values(view.pending).reduce((sum, { count }) => sum + count, 0);
}
