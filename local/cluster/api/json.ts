import { isDeepStrictEqual } from 'node:util';

type Fields = Record<string, unknown>;

function isFields(value: unknown): value is Fields {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

/** What arrives once a value has crossed the wire. */
export function overTheWire<T>(value: T): T {
  return JSON.parse(JSON.stringify(value));
}

/** Stored objects are shared with every reader and between versions. Parts that are already frozen cost nothing. */
export function deepFreeze<T>(value: T): T {
  if (typeof value !== 'object' || value === null || Object.isFrozen(value)) return value;
  for (const key in value) deepFreeze(value[key]);
  return Object.freeze(value);
}

/** RFC 7386. What the patch leaves as it was keeps its identity, so `===` tells whether anything changed. */
export function mergePatch(target: unknown, patch: unknown): unknown {
  if (!isFields(patch)) return isDeepStrictEqual(target, patch) ? target : patch;
  const base = isFields(target) ? target : {};
  let result = base;
  for (const [key, value] of Object.entries(patch)) {
    const before = Object.hasOwn(base, key) ? base[key] : undefined;
    const after = value === null ? undefined : mergePatch(before, value);
    if (value === undefined || after === before) continue;
    if (result === base) result = { ...base };
    if (after === undefined) delete result[key];
    else if (key === '__proto__') result = { ...result, [key]: after };
    else result[key] = after;
  }
  return result;
}
