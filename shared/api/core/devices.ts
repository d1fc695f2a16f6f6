// Dynamic resource allocation. `v1beta1` has a request's fields without `exactly`, and a device's under `basic`.
import { z } from 'zod';
import { quantitySchema } from '../quantity.ts';
import { identitySchema, optional, optionalList } from './fields.ts';

/** Kubernetes' own limit. */
const LONGEST_EXPRESSION = 10 * 1024;

const selectorsSchema = optionalList(z.object({ cel: z.object({ expression: z.string().max(LONGEST_EXPRESSION) }) }));

export const deviceClassSchema = z.object({
  metadata: identitySchema,
  spec: optional(z.object({ selectors: selectorsSchema })),
});

const exactRequestSchema = z.object({
  deviceClassName: optional(z.string()),
  selectors: selectorsSchema,
  allocationMode: optional(z.string()),
  count: optional(z.int().nonnegative()),
  adminAccess: optional(z.boolean()),
  capacity: optional(z.object({})),
});
export type ExactRequest = z.infer<typeof exactRequestSchema>;

const claimSpecSchema = z.object({
  devices: optional(
    z.object({
      requests: optionalList(
        exactRequestSchema.extend({
          exactly: optional(exactRequestSchema),
          firstAvailable: optionalList(z.object({})),
        }),
      ),
      constraints: optionalList(z.object({ matchAttribute: optional(z.string()) })),
    }),
  ),
});
export type DeviceClaimSpec = z.infer<typeof claimSpecSchema>;

export const resourceClaimTemplateSchema = z.object({
  metadata: identitySchema,
  spec: z.object({ spec: claimSpecSchema }),
});

const attributeSchema = z.object({
  string: optional(z.string()),
  version: optional(z.string()),
  int: optional(z.int()),
  bool: optional(z.boolean()),
});
export type DeviceAttribute = z.infer<typeof attributeSchema>;

const basicDeviceSchema = z.object({
  attributes: optional(z.record(z.string(), attributeSchema)),
  capacity: optional(z.record(z.string(), z.object({ value: quantitySchema }))),
  taints: optionalList(z.object({ effect: z.string() })),
});
export type Device = z.infer<typeof basicDeviceSchema>;

export const resourceSliceSchema = z.object({
  metadata: identitySchema,
  spec: z.object({
    driver: z.string(),
    nodeName: optional(z.string()),
    pool: z.object({ name: z.string(), generation: z.int().default(0), resourceSliceCount: z.int() }),
    devices: optionalList(basicDeviceSchema.extend({ basic: optional(basicDeviceSchema) })),
  }),
});
