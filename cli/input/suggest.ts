import { distance } from 'fastest-levenshtein';
import { z } from 'zod';
import { isRecord, type Path, valueAt } from './source.ts';

/** The candidate that a mistyped word most probably meant, if any is near enough. */
export function nearest(word: string, candidates: readonly string[]): string | undefined {
  let best: string | undefined;
  let least = Math.min(4, Math.max(2, Math.floor(word.length / 3))) + 1;
  for (const candidate of candidates) {
    const edits = distance(word.slice(0, 100).toLowerCase(), candidate.toLowerCase());
    if (edits < least && edits < word.length) [best, least] = [candidate, edits];
  }
  return best;
}

export function didYouMean(word: string, candidates: readonly string[]): string {
  const meant = nearest(word, candidates);
  return meant === undefined ? '' : `. Did you mean "${meant}"?`;
}

const jsonSchemas = new WeakMap<z.ZodType, unknown>();

function withAlternatives(node: unknown): unknown[] {
  const inner = ['anyOf', 'oneOf', 'allOf'].flatMap((keyword) => valueAt(node, [keyword]) ?? []);
  return [node, ...inner.flatMap(withAlternatives)];
}

/** The fields that a schema knows in the object at a path. */
export function fieldsAt(schema: z.ZodType, path: Path): string[] {
  if (!jsonSchemas.has(schema))
    jsonSchemas.set(schema, z.toJSONSchema(schema, { io: 'input', unrepresentable: 'any' }));
  let nodes = withAlternatives(jsonSchemas.get(schema));
  for (const key of path) {
    const step = typeof key === 'number' ? ['items'] : ['properties', key];
    nodes = nodes.flatMap((node) => withAlternatives(valueAt(node, step) ?? valueAt(node, ['additionalProperties'])));
  }
  return nodes
    .map((node) => valueAt(node, ['properties']))
    .flatMap((fields) => (isRecord(fields) ? Object.keys(fields) : []));
}
