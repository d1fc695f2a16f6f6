import { z } from 'zod';

const compiledSchemas = new WeakMap<z.ZodType, z.ZodType>();

/** As `z.compile`, in half the time, since it makes no second function for `validate`. */
function compile(schema: z.ZodType): z.ZodType {
  try {
    return z.withParser(schema, z.core.compileFn(schema));
  } catch {
    // Not every schema can be compiled.
    return schema;
  }
}

/** Thousands of claims or nodes are parsed several times faster this way. Compiling waits for the first use. */
export function compiled<T>(schema: z.ZodType<T>): z.ZodType<T> {
  const found = compiledSchemas.get(schema) ?? compile(schema);
  compiledSchemas.set(schema, found);
  return found as z.ZodType<T>;
}

const USES_BEFORE_COMPILING = 300;
const uses = new WeakMap<z.ZodType, number>();

/** For a schema that is most often used a few times, which would not repay its compiling. */
export function compiledWhenBusy<T>(schema: z.ZodType<T>): z.ZodType<T> {
  const found = compiledSchemas.get(schema);
  if (found) return found as z.ZodType<T>;
  const count = (uses.get(schema) ?? 0) + 1;
  uses.set(schema, count);
  return count > USES_BEFORE_COMPILING ? compiled(schema) : schema;
}
