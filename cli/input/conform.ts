import { z } from 'zod';
import { compiledWhenBusy } from '../../shared/base/compiled.ts';
import { type Path, placeOf, type Source, valueAt } from './source.ts';
import { didYouMean, fieldsAt } from './suggest.ts';

type Issue = z.core.$ZodIssue;

/** Kubernetes reads YAML 1.1, which has more spellings of a boolean than true and false. */
const TRUE = /^(true|yes|on|y)$/i;
const FALSE = /^(false|no|off|n)$/i;
const DECIMAL = /^-?\d+(\.\d+)?$/;
const TYPE_NAMES: Record<string, string> = {
  object: 'a map',
  record: 'a map',
  array: 'a list',
  string: 'text',
  number: 'a number',
  int: 'a whole number',
  boolean: 'true or false',
};

/** What a scalar of the wrong type was meant to be, where there is no doubt. */
function retyped(issue: Issue, source: Source, path: Path): unknown {
  const value = valueAt(source.value, path);
  const wanted =
    issue.code === 'invalid_type' ? issue.expected : issue.code === 'invalid_value' && typeof issue.values[0];
  if (wanted === 'string' && (typeof value === 'number' || typeof value === 'boolean')) {
    return source.locate(path).text ?? String(value);
  }
  if (typeof value !== 'string') return undefined;
  if (wanted === 'number' && DECIMAL.test(value)) return Number(value);
  if (wanted === 'boolean' && (TRUE.test(value) || FALSE.test(value))) return TRUE.test(value);
  return undefined;
}

function mend(issue: Issue, source: Source, prefix: Path = []): boolean {
  const path = [...prefix, ...issue.path];
  if (issue.code === 'invalid_union') {
    return issue.errors.some((branch) => branch.map((inner) => mend(inner, source, path)).includes(true));
  }
  const value = retyped(issue, source, path);
  const key = path.at(-1);
  if (value === undefined || key === undefined) return false;
  return Reflect.set(valueAt(source.value, path.slice(0, -1)) as object, key, value);
}

function shown(value: unknown): string {
  if (Array.isArray(value)) return 'a list';
  if (typeof value === 'object') return value === null ? 'nothing' : 'a map';
  return typeof value === 'string' ? JSON.stringify(value.slice(0, 80)) : String(value);
}

function explain(issue: Issue, value: unknown): string {
  const isStock = issue.message.startsWith('Invalid');
  if (isStock && value === undefined) return 'is required';
  if (issue.code === 'too_small' && value === '') return 'cannot be empty';
  if (isStock && issue.code === 'invalid_type') {
    return `must be ${TYPE_NAMES[issue.expected] ?? issue.expected}, not ${shown(value)}`;
  }
  if (isStock && issue.code === 'invalid_value') {
    const allowed = issue.values.map(String);
    const hint = allowed.length > 1 ? didYouMean(String(value), allowed) : '';
    return `must be ${allowed.length > 1 ? 'one of ' : ''}${allowed.join(', ')}, not ${shown(value)}${hint}`;
  }
  return issue.code === 'invalid_key' ? (issue.issues[0]?.message ?? issue.message) : issue.message;
}

/** Such as `pool.yaml:12: NodePool default: spec.weight: must be a number`. */
export function problemAt(source: Source, subject: string, path: Path, message: string): string {
  return [placeOf(source, ...path), subject, z.core.toDotPath(path), message].filter(Boolean).join(': ');
}

function describe(issue: Issue, schema: z.ZodType, source: Source, subject: string): string[] {
  if (issue.code !== 'unrecognized_keys') {
    return [problemAt(source, subject, issue.path, explain(issue, valueAt(source.value, issue.path)))];
  }
  const known = fieldsAt(schema, issue.path);
  return issue.keys.map((key) =>
    problemAt(source, subject, [...issue.path, key], `unknown field${didYouMean(key, known)}`),
  );
}

/** A mended scalar may let a union try its next branch, which then finds more. */
const MAX_ROUNDS = 4;

/**
 * Parses a source with a schema, or adds its problems to `problems`. A scalar that was typed without its quotes, or
 * with needless ones, is corrected in the source's own value, so the raw object is fit to use afterwards as well.
 */
export function conform<T>(schema: z.ZodType<T>, source: Source, problems: string[], subject = ''): T | undefined {
  for (let round = 1; ; round++) {
    const result = compiledWhenBusy(schema).safeParse(source.value);
    if (result.success) return result.data;
    const { issues } = result.error;
    if (round < MAX_ROUNDS && issues.map((issue) => mend(issue, source)).includes(true)) continue;
    for (const issue of issues) problems.push(...describe(issue, schema, source, subject));
    return undefined;
  }
}
