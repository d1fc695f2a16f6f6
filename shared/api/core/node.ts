import { z } from 'zod';
import { resourceListSchema } from '../quantity.ts';
import { conditionSchema, objectMetaSchema, taintSchema } from './meta.ts';

const nodeAddressSchema = z.object({ type: z.string(), address: z.string() });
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

/** Takes a Node's `status`, or anything else that holds its conditions. */
export function isReady({ conditions }: { conditions: readonly { type: string; status: string }[] }): boolean {
  return conditions.some(({ type, status }) => type === 'Ready' && status === 'True');
}

export function isNodeReady(node: Node): boolean {
  return isReady(node.status);
}

/** `Ready` is Unknown once the kubelet has stopped reporting. While it reports, it can still stop pods gracefully. */
export function hasKubelet({ conditions }: { conditions: readonly { type: string; status: string }[] }): boolean {
  return conditions.some(({ type, status }) => type === 'Ready' && status !== 'Unknown');
}

export function hasTaint({ taints }: { taints: readonly { key: string }[] }, key: string): boolean {
  return taints.some((taint) => taint.key === key);
}
