import { z } from 'zod';
import {
  clusterViewSchema,
  disruptionBudgetViewSchema,
  mirroredClaimSchema,
  nodeUsageSchema,
  nodeViewSchema,
} from '../domain/model/cluster-view.ts';
import { podShapeSchema } from '../domain/model/pod-shape.ts';

export const CUT_FORMAT_VERSION = 1;

export interface Changes<T> {
  set: T[];
  removed: string[];
}

function changesOf<T>(item: z.ZodType<T>): z.ZodType<Changes<T>> {
  return z.object({ set: z.array(item), removed: z.array(z.string()) });
}

/** The fields of a view that are small, or seldom change, and so are sent whole when they differ. */
export const wholeFieldsSchema = clusterViewSchema
  .omit({ takenAt: true, shapes: true, nodes: true, mirroredClaims: true, disruptionBudgets: true })
  .partial();

/**
 * A cut as it travels: what differs from its base. A snapshot's base is the empty cluster. A field that is absent
 * is the same as in the base.
 */
export const cutPayloadSchema = z.object({
  formatVersion: z.literal(CUT_FORMAT_VERSION),
  takenAt: z.number(),
  shapes: changesOf(podShapeSchema).optional(),
  nodes: changesOf(nodeViewSchema).optional(),
  /** Nodes on which nothing else differs. */
  usage: z.array(nodeUsageSchema).optional(),
  mirroredClaims: changesOf(mirroredClaimSchema).optional(),
  disruptionBudgets: changesOf(disruptionBudgetViewSchema).optional(),
  ...wholeFieldsSchema.shape,
});
export type CutPayload = z.infer<typeof cutPayloadSchema>;
