import { z } from 'zod';
import { quantitySchema } from '../quantity.ts';
import { labelSelectorSchema, nodeSelectorSchema } from './affinity.ts';
import { identitySchema, labelsSchema, optional, optionalList, textSchema } from './fields.ts';

const sizeSchema = z.object({ storage: optional(quantitySchema) });

const claimSpecSchema = z.object({
  /** Absent means the default class, and empty means none. */
  storageClassName: optional(textSchema),
  volumeName: optional(textSchema),
  accessModes: optionalList(z.string()),
  volumeMode: optional(z.string()),
  selector: optional(labelSelectorSchema),
  resources: optional(z.object({ requests: optional(sizeSchema) })),
});
export type ClaimSpec = z.infer<typeof claimSpecSchema>;

export const claimTemplateSchema = z.object({
  metadata: optional(z.object({ name: optional(textSchema) })),
  spec: optional(claimSpecSchema),
});

export const persistentVolumeClaimSchema = z.object({
  metadata: identitySchema,
  spec: optional(claimSpecSchema),
  status: optional(z.object({ phase: optional(z.string()) })),
});
export type PersistentVolumeClaim = z.infer<typeof persistentVolumeClaimSchema>;

export const persistentVolumeSchema = z.object({
  metadata: identitySchema.extend({ labels: optional(labelsSchema) }),
  spec: z.object({
    storageClassName: optional(textSchema),
    volumeMode: optional(z.string()),
    accessModes: optionalList(z.string()),
    capacity: optional(sizeSchema),
    claimRef: optional(
      z.object({ namespace: optional(textSchema), name: optional(textSchema), uid: optional(textSchema) }),
    ),
    csi: optional(z.object({ driver: z.string() })),
    azureDisk: optional(z.object({})),
    nodeAffinity: optional(z.object({ required: optional(nodeSelectorSchema) })),
  }),
});
export type PersistentVolume = z.infer<typeof persistentVolumeSchema>;

export const DEFAULT_CLASS_ANNOTATION = 'storageclass.kubernetes.io/is-default-class';

export const storageClassSchema = z.object({
  metadata: identitySchema.extend({
    annotations: optional(z.object({ [DEFAULT_CLASS_ANNOTATION]: optional(textSchema) })),
  }),
  provisioner: z.string(),
  volumeBindingMode: optional(z.enum(['Immediate', 'WaitForFirstConsumer'])),
  allowedTopologies: optionalList(
    z.object({ matchLabelExpressions: optionalList(z.object({ key: z.string(), values: z.array(textSchema) })) }),
  ),
});
export type StorageClass = z.infer<typeof storageClassSchema>;

export const csiNodeSchema = z.object({
  metadata: identitySchema,
  spec: z.object({
    drivers: optionalList(
      z.object({ name: z.string(), allocatable: optional(z.object({ count: optional(z.int()) })) }),
    ),
  }),
});
