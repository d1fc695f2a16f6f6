import type { Readable } from 'node:stream';
import { InputError } from '../../shared/errors.ts';
import { nameOf, readText } from './files.ts';
import { Limits } from './limits.ts';
import { parseJson } from './parse-json.ts';
import type { Source } from './source.ts';

/** Maps of text, in which Kubernetes reads `key:` with no value as an empty string. */
const TEXT_MAPS = new Set(['labels', 'annotations', 'nodeSelector', 'matchLabels', 'tags', 'nodeLabels']);

/** Enforces the limits on shape, and removes null fields: charts and `az` write them for what is absent. */
function tidy(file: string, sources: readonly Source[], maxValues: number): void {
  let values = 0;
  const visit = (node: object, name: string, depth: number): void => {
    if (depth > Limits.nesting)
      throw new InputError(`${file}: nested deeper than the limit of ${Limits.nesting} levels`);
    const fields = node as Record<string, unknown>;
    for (const key of Object.keys(fields)) {
      if (++values > maxValues) throw new InputError(`${file}: aliases expand past the limit of ${maxValues} values`);
      const child = fields[key];
      if (typeof child !== 'object') continue;
      if (child !== null) visit(child, key, depth + 1);
      else if (TEXT_MAPS.has(name)) fields[key] = '';
      else if (!Array.isArray(node)) delete fields[key];
    }
  };
  for (const { value } of sources) if (typeof value === 'object' && value !== null) visit(value, '', 1);
}

function tryJson(file: string, text: string): Source[] | undefined {
  const isNamedJson = /\.json$/i.test(file);
  if (!isNamedJson && !/^\s*[{[]/.test(text)) return undefined;
  try {
    return parseJson(file, text);
  } catch (error) {
    // YAML may start with a bracket too, and a .json file may hold YAML by mistake.
    const mayBeYaml = isNamedJson ? !/^\s*[{[/]/.test(text) : text.length <= Limits.yamlBytes;
    if (mayBeYaml) return undefined;
    throw error;
  }
}

/** The documents of a YAML or JSON text, without the empty ones. */
export async function parseDocuments(file: string, text: string): Promise<Source[]> {
  if (text.includes('\0')) throw new InputError(`${file}: not UTF-8 text, as it holds zero bytes. Save it as UTF-8`);
  const json = tryJson(file, text);
  // The YAML library takes as long to load as a large JSON file takes to parse.
  const sources = json ?? (await import('./parse-yaml.ts')).parseYaml(file, text);
  tidy(file, sources, json ? Number.POSITIVE_INFINITY : Limits.yamlValues);
  return sources.filter((source) => source.value !== null && source.value !== undefined);
}

/** The documents of a file, or of standard input for `-`. Check each against a schema with `conform`. */
export async function readDocuments(path: string, stdin?: Readable): Promise<Source[]> {
  return parseDocuments(nameOf(path), await readText(path, stdin));
}
