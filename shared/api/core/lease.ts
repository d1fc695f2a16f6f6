import { z } from 'zod';
import { optional } from './fields.ts';

export const FORWARDER_LEASE = 'joiner-forwarder';

export const LeaseAnnotation = {
  epoch: 'joiner.dev/epoch',
  /** Any new value asks the forwarder for a snapshot. */
  snapshotWanted: 'joiner.dev/snapshot-wanted',
  /** A copy of the brake of `joiner pause`. */
  paused: 'joiner.dev/paused',
} as const;

export const leaseSchema = z.object({
  metadata: z.object({
    resourceVersion: z.string(),
    annotations: optional(
      z.object({
        [LeaseAnnotation.epoch]: optional(z.string()),
        [LeaseAnnotation.snapshotWanted]: optional(z.string()),
        [LeaseAnnotation.paused]: optional(z.string()),
      }),
    ),
  }),
  spec: optional(
    z.object({
      holderIdentity: optional(z.string()),
      renewTime: optional(z.string()),
      leaseTransitions: optional(z.int()),
    }),
  ),
});
export type Lease = z.infer<typeof leaseSchema>;
