import { isDeepStrictEqual } from 'node:util';
import { isRecord } from '../input/source.ts';

/** As Helm does: mappings merge, and anything else replaces. */
export function mergeValues(under: object, over: object): object {
  const merged = new Map<string, unknown>(Object.entries(under));
  for (const [key, value] of Object.entries(over)) {
    const earlier = merged.get(key);
    merged.set(key, isRecord(earlier) && isRecord(value) ? mergeValues(earlier, value) : value);
  }
  return Object.fromEntries(merged);
}

/** The values less those that the chart's JSON schema has no place for. */
export function knownValues(values: object, schema: unknown): object {
  const fields = isRecord(schema) ? schema.properties : undefined;
  if (!isRecord(fields)) return values;
  const known = Object.entries(values).filter(([key]) => Object.hasOwn(fields, key));
  return Object.fromEntries(
    known.map(([key, value]) => [key, isRecord(value) ? knownValues(value, fields[key]) : value]),
  );
}

interface Difference {
  path: string;
  before: unknown;
  after: unknown;
}

/** A side that lacks the key is `undefined`. */
export function differences(before: unknown, after: unknown, path: string[] = []): Difference[] {
  if (!isRecord(before) || !isRecord(after)) {
    return isDeepStrictEqual(before, after) ? [] : [{ path: path.join('.'), before, after }];
  }
  const keys = new Set([...Object.keys(before), ...Object.keys(after)]);
  return [...keys].flatMap((key) => differences(before[key], after[key], [...path, key]));
}
