import { z } from 'zod';
import { resourceListSchema } from '../quantity.ts';
import { conditionSchema, objectMetaSchema, taintSchema } from './meta.ts';

export const nodeAddressSchema = z.object({ type: z.string(), address: z.string() });
export type NodeAddress = z.infer<typeof nodeAddressSchema>;

export const nodeSchema = z.object({
  metadata: objectMetaSchema,
  spec: z
    .object({
      providerID: z.string().optional(),
      unschedulable: z.boolean().optional(),
      taints: z.array(taintSchema).default([]),
    })
    .prefault({}),
  status: z
    .object({
      capacity: resourceListSchema.default({}),
      allocatable: resourceListSchema.default({}),
      conditions: z.array(conditionSchema).default([]),
      addresses: z.array(nodeAddressSchema).default([]),
    })
    .prefault({}),
});
export type Node = z.infer<typeof nodeSchema>;

export function isNodeReady(node: Node): boolean {
  return node.status.conditions.some((condition) => condition.type === 'Ready' && condition.status === 'True');
}
