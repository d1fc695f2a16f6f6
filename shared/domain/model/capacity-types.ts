import { z } from 'zod';

export const capacityTypeSchema = z.enum(['on-demand', 'spot']);
export type CapacityType = z.infer<typeof capacityTypeSchema>;

interface Traits {
  /** The VM's, as AKS's labels spell it. Regular VMs take regional and family quota, and spot VMs spot quota. */
  priority: 'regular' | 'spot';
  /** Azure may take the VM back, so its nodes are spread over sizes. */
  isInterruptible: boolean;
}

/** Code asks for a trait and does not compare names, so a new type is described here once. */
export const CAPACITY_TYPES: Record<CapacityType, Traits> = {
  'on-demand': { priority: 'regular', isInterruptible: false },
  spot: { priority: 'spot', isInterruptible: true },
};

/** From a node's label, which may be absent or hold anything. */
export function toCapacityType(label: string | undefined): CapacityType {
  return capacityTypeSchema.safeParse(label).data ?? 'on-demand';
}
