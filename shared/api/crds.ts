import type { z } from 'zod';
import { aksNodeClassSchema } from './aks-node-class.ts';
import { capacityBufferSchema } from './capacity-buffer.ts';
import { commitmentSchema } from './commitment.ts';
import { ForeignKinds } from './foreign-kinds.ts';
import { Kinds, type ResourceKind } from './kinds.ts';
import { Label } from './labels.ts';
import { nodeClaimSchema } from './node-claim.ts';
import { nodeOverlaySchema } from './node-overlay.ts';
import { nodePoolSchema } from './node-pool.ts';
import { toStructuralSchema } from './structural-schema.ts';
import { vmNodeClassSchema } from './vm-node-class.ts';

interface Column {
  name: string;
  type: 'string' | 'integer' | 'date';
  jsonPath: string;
  priority?: number;
}

interface Definition {
  kind: ResourceKind;
  schema: z.ZodObject;
  columns: Column[];
  shortNames?: string[];
  deprecatedVersion?: string;
  scale?: { specReplicasPath: string; statusReplicasPath: string };
}

type Crd = { apiVersion: string; kind: string; metadata: { name: string }; spec: object };

const column = (name: string, jsonPath: string, type: Column['type'] = 'string'): Column => ({ name, type, jsonPath });
const label = (name: string, key: string): Column => column(name, `.metadata.labels.${key.replaceAll('.', '\\.')}`);
const wide = (shown: Column): Column => ({ ...shown, priority: 1 });

const READY = column('Ready', '.status.conditions[?(@.type=="Ready")].status');
const REASON = wide(column('Reason', '.status.conditions[?(@.type=="Ready")].reason'));
const KUBERNETES = column('Kubernetes', '.status.kubernetesVersion');
const AGE = column('Age', '.metadata.creationTimestamp', 'date');

const DEFINITIONS: readonly Definition[] = [
  {
    kind: Kinds.nodePool,
    schema: nodePoolSchema,
    scale: { specReplicasPath: '.spec.replicas', statusReplicasPath: '.status.nodes' },
    columns: [
      column('NodeClass', '.spec.template.spec.nodeClassRef.name'),
      column('Nodes', '.status.nodes', 'integer'),
      column('CPU', '.status.resources.cpu'),
      READY,
      AGE,
      wide(column('Memory', '.status.resources.memory')),
      wide(column('Weight', '.spec.weight', 'integer')),
      REASON,
    ],
  },
  {
    kind: Kinds.nodeClaim,
    schema: nodeClaimSchema,
    columns: [
      label('Type', Label.instanceType),
      label('Capacity', Label.capacityType),
      label('Zone', Label.zone),
      column('Node', '.status.nodeName'),
      READY,
      column('Price', '.status.pricePerHour'),
      AGE,
      wide(label('NodePool', Label.nodePool)),
      wide(column('NodeClass', '.spec.nodeClassRef.name')),
      wide(column('Drifted', '.status.conditions[?(@.type=="Drifted")].status')),
      wide(column('Image', '.status.imageID')),
      REASON,
    ],
  },
  {
    kind: Kinds.nodeOverlay,
    schema: nodeOverlaySchema,
    shortNames: ['overlays'],
    columns: [
      column('Price', '.spec.price'),
      column('Adjustment', '.spec.priceAdjustment'),
      column('Weight', '.spec.weight', 'integer'),
      READY,
      AGE,
    ],
  },
  {
    kind: Kinds.commitment,
    schema: commitmentSchema,
    columns: [
      column('Size', '.spec.reservation.size'),
      column('Quantity', '.spec.reservation.quantity', 'integer'),
      column('Plan', '.spec.savingsPlan.perHour'),
      column('Used', '.status.used'),
      column('Utilization', '.status.utilization'),
      READY,
      AGE,
      REASON,
    ],
  },
  {
    kind: ForeignKinds.capacityBuffer,
    schema: capacityBufferSchema,
    shortNames: ['cb'],
    deprecatedVersion: 'v1alpha1',
    columns: [
      column('Replicas', '.status.replicas', 'integer'),
      column('Room', '.status.conditions[?(@.type=="Provisioning")].reason'),
      AGE,
      wide(column('Message', '.status.conditions[?(@.type=="Provisioning")].message')),
    ],
  },
  {
    kind: Kinds.aksNodeClass,
    schema: aksNodeClassSchema,
    shortNames: ['aksnc', 'aksncs'],
    deprecatedVersion: 'v1alpha2',
    columns: [column('ImageFamily', '.spec.imageFamily'), KUBERNETES, READY, AGE, REASON],
  },
  {
    kind: Kinds.vmNodeClass,
    schema: vmNodeClassSchema,
    shortNames: ['vmnc'],
    columns: [KUBERNETES, READY, AGE, REASON],
  },
];

function toCrd({ kind, schema, columns, shortNames, deprecatedVersion, scale }: Definition): Crd {
  const version = {
    served: true,
    schema: { openAPIV3Schema: toStructuralSchema(schema) },
    subresources: { status: {}, ...(scale && { scale }) },
    additionalPrinterColumns: columns,
  };
  return {
    apiVersion: 'apiextensions.k8s.io/v1',
    kind: 'CustomResourceDefinition',
    metadata: { name: `${kind.plural}.${kind.group}` },
    spec: {
      group: kind.group,
      scope: kind.namespaced ? 'Namespaced' : 'Cluster',
      names: {
        kind: kind.kind,
        listKind: `${kind.kind}List`,
        plural: kind.plural,
        singular: kind.kind.toLowerCase(),
        categories: ['joiner', 'karpenter'],
        ...(shortNames && { shortNames }),
      },
      versions: [
        { name: kind.version, storage: true, ...version },
        ...(deprecatedVersion ? [{ name: deprecatedVersion, storage: false, deprecated: true, ...version }] : []),
      ],
    },
  };
}

export function generateCrds(): Crd[] {
  return DEFINITIONS.map(toCrd);
}
