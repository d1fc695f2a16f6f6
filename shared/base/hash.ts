import { createHash } from 'node:crypto';

function sortKeys(_key: string, value: unknown): unknown {
  if (value === null || typeof value !== 'object' || Array.isArray(value)) return value;
  const fields = value as Record<string, unknown>;
  const keys = Object.keys(fields);
  if (keys.length < 2) return value;
  return Object.fromEntries(keys.sort().map((key) => [key, fields[key]]));
}

/** Hex digest of a JSON value that does not depend on key order. Stored names and hashes rely on it never changing. */
export function stableHash(value: unknown, length = 16): string {
  return createHash('sha256').update(JSON.stringify(value, sortKeys)).digest('hex').slice(0, length);
}
