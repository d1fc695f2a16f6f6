import { z } from 'zod';
import { type ObjectMeta, objectMetaSchema } from '../../shared/api/core/meta.ts';
import { LastingError } from '../../shared/base/errors.ts';
import type { ForeignKind } from './foreign-kinds.ts';

export const foreignObjectSchema = z.object({
  metadata: objectMetaSchema,
  status: z.object({ id: z.string().optional() }).optional(),
});
export type ForeignObject = z.infer<typeof foreignObjectSchema>;

export const agentPoolSchema = z.object({
  metadata: objectMetaSchema.extend({ namespace: z.string(), uid: z.string() }),
  // Loose, because the copy must carry every setting, including those of later ASO releases.
  spec: z
    .looseObject({
      count: z.int().nonnegative().optional(),
      enableAutoScaling: z.boolean().optional(),
      owner: z.object({ name: z.string().optional(), armId: z.string().optional() }).optional(),
    })
    .default({}),
});
export type AgentPool = z.infer<typeof agentPoolSchema>;

export function parseForeign<T>(schema: z.ZodType<T>, kind: { kind: string }, object: unknown): T {
  const result = schema.safeParse(object);
  if (result.success) return result.data;
  throw new LastingError('AdoptionObjectInvalid', `The ${kind.kind} is not valid: ${z.prettifyError(result.error)}`);
}

/** By group and not by version: a reference keeps the version of the release that wrote it. */
export function ownerNames(metadata: ObjectMeta, kind: ForeignKind): string[] {
  return (metadata.ownerReferences ?? [])
    .filter((owner) => owner.kind === kind.kind && owner.apiVersion.split('/')[0] === kind.group)
    .map((owner) => owner.name);
}
