import { z } from 'zod';
import { quantitySchema, type ResourceList } from '../quantity.ts';

/** Kubernetes reads null as absent, and Helm templates often leave one. */
export function optional<T extends z.ZodType>(schema: T): z.ZodOptional<z.ZodType<z.output<T> | undefined>> {
  return schema
    .nullable()
    .transform((value) => value ?? undefined)
    .optional();
}

export function optionalList<T extends z.ZodType>(item: T): z.ZodOptional<z.ZodType<z.output<T>[] | undefined>> {
  return optional(z.array(item));
}

/** Kubernetes refuses a number or boolean here too, and `1.10` cannot be recovered once YAML has read it as 1.1. */
export const textSchema = z.string({
  error: ({ input }) =>
    typeof input === 'number' || typeof input === 'boolean' ? `${input} must be text: put it in quotes` : undefined,
});

export const labelsSchema = z.record(
  z.string(),
  textSchema.nullable().transform((value) => value ?? ''),
);

export const timeSchema = z.string().refine((text) => !Number.isNaN(Date.parse(text)), 'Not an RFC 3339 time');

export const requestListSchema = z
  .record(z.string(), quantitySchema.nullable())
  .transform((list) => Object.fromEntries(Object.entries(list).filter(([, value]) => value !== null)) as ResourceList);

/** What identifies an object. Annotations can hold anything, so each kind names the few that it keeps. */
export const identitySchema = z.object({
  name: textSchema.min(1),
  namespace: optional(textSchema),
  uid: optional(z.string()),
  creationTimestamp: optional(timeSchema),
  deletionTimestamp: optional(timeSchema),
});

export function namespaceOf(metadata: { namespace?: string }): string {
  return metadata.namespace || 'default';
}

/** `namespace/name`. */
export function qualifiedName(metadata: { name: string; namespace?: string }): string {
  return `${namespaceOf(metadata)}/${metadata.name}`;
}
