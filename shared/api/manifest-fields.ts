import { z } from 'zod';
import { objectMetaSchema } from './core/meta.ts';

/** Rules in CEL that the API server enforces, as metadata for the CRD. Each mirrors a refinement or guards an update. */
export function celRules(...rules: { rule: string; message: string }[]): Record<string, unknown> {
  return { 'x-kubernetes-validations': rules };
}

export const INT_OR_STRING = { 'x-kubernetes-int-or-string': true };

/** Text that YAML may have read as a whole number or a boolean. A fraction is refused: 1.10 has already become 1.1. */
export function unquoted<T extends z.ZodType<string>>(schema: T): z.ZodType<z.output<T>> {
  return z.preprocess(
    (value) => (Number.isSafeInteger(value) || typeof value === 'boolean' ? String(value) : value),
    schema,
  );
}

function dropNulls(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(dropNulls);
  if (value === null || typeof value !== 'object') return value;
  const fields = Object.entries(value).filter(([, field]) => field !== null);
  return Object.fromEntries(fields.map(([name, field]) => [name, dropNulls(field)]));
}

/** A field left empty in YAML is null, which the API server treats as absent. */
export function ignoringNulls<T extends z.ZodType>(schema: T): z.ZodType<z.output<T>> {
  return z.preprocess((value) => dropNulls(value ?? {}), schema);
}

/** A map with keys that users choose. Zod would drop `__proto__` without a word. */
export function userMap<T extends z.ZodType>(schema: T): z.ZodType<z.output<T>> {
  return z.preprocess((value, context) => {
    if (typeof value === 'object' && value !== null && Object.hasOwn(value, '__proto__')) {
      context.addIssue({ code: 'custom', message: '__proto__ cannot be used as a key', input: value });
    }
    return value;
  }, schema);
}

export const textMapSchema = userMap(z.record(z.string(), unquoted(z.string())));

export const manifestMetaSchema = objectMetaSchema.extend({
  labels: textMapSchema.optional(),
  annotations: textMapSchema.optional(),
});

const NAME = '[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?';
const DNS_LABEL = '[a-z0-9]([-a-z0-9]*[a-z0-9])?';

export const labelKeySchema = z
  .string()
  .max(316, { abort: true })
  .regex(
    new RegExp(`^(${DNS_LABEL}(\\.${DNS_LABEL})*/)?${NAME}$`),
    'must be a label key: an optional DNS prefix and "/", then up to 63 letters, digits, "-", "_" or "."',
  );

export const labelValueSchema = z
  .string('must be text: put it in quotes')
  .max(63)
  .regex(
    new RegExp(`^(${NAME})?$`),
    'must be a label value: up to 63 letters, digits, "-", "_" or ".", beginning and ending with a letter or digit',
  );
