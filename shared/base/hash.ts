import { hash } from 'node:crypto';

/** A copy, since `JSON.stringify` is several times slower with a replacer. */
function withSortedKeys(value: unknown): unknown {
  if (value === null || typeof value !== 'object') return value;
  if (Array.isArray(value)) return value.map(withSortedKeys);
  const fields = value as Record<string, unknown>;
  if (typeof fields.toJSON === 'function') return withSortedKeys(fields.toJSON());
  // Only an object with no prototype can be given a key named __proto__.
  const sorted: Record<string, unknown> = Object.hasOwn(fields, '__proto__') ? Object.create(null) : {};
  for (const key of Object.keys(fields).sort()) sorted[key] = withSortedKeys(fields[key]);
  return sorted;
}

/** Hex digest of a JSON value that does not depend on key order. Stored names and hashes rely on it never changing. */
export function stableHash(value: unknown, length = 16): string {
  return hash('sha256', JSON.stringify(withSortedKeys(value))).slice(0, length);
}
