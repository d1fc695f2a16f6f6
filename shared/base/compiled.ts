import { z } from 'zod';

const compiledSchemas = new WeakMap<z.ZodType, z.ZodType>();

/** Thousands of claims or nodes are parsed several times faster this way. Compiling waits for the first use. */
export function compiled<T>(schema: z.ZodType<T>): z.ZodType<T> {
  const found = compiledSchemas.get(schema) ?? z.compile(schema);
  compiledSchemas.set(schema, found);
  return found as z.ZodType<T>;
}
