import { z } from 'zod';

/** One message's worth of a cut. The parts' payloads, joined in order, are base64 of the gzipped JSON. */
export const cutPartSchema = z.object({
  /** Rises each time a forwarder takes the Lease. */
  epoch: z.int().nonnegative(),
  sequence: z.int().nonnegative(),
  /** The sequence of the snapshot that this delta applies to. Absent on a snapshot. */
  base: z.int().nonnegative().optional(),
  /** The view's own time, which orders cuts when the epochs have started again. */
  takenAt: z.number().optional(),
  index: z.int().nonnegative(),
  total: z.int().positive(),
  payload: z.string(),
});
export type CutPart = z.infer<typeof cutPartSchema>;
