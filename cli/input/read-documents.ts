import type { Readable } from 'node:stream';
import { InputError } from '../../shared/base/errors.ts';
import { nameOf, readText } from './files.ts';
import { Limits } from './limits.ts';
import { parseJson } from './parse-json.ts';
import type { Path, Source } from './source.ts';

/** Maps of text, in which Kubernetes reads `key:` with no value as an empty string. */
const TEXT_MAPS = new Set(['labels', 'annotations', 'nodeSelector', 'matchLabels', 'tags', 'nodeLabels']);

/** Labels, a requirement's values, and the value of a taint, a toleration or an environment variable. */
function holdsText(parent: object, path: Path): boolean {
  const name = String(path.at(-2));
  if (path.at(-1) === 'value' && ('key' in parent || 'name' in parent)) return true;
  return TEXT_MAPS.has(name) || name === 'values';
}

/**
 * Enforces the limits on shape. It removes null fields, which charts and `az` write for what is absent, and gives
 * unquoted text the spelling in which it was typed, so that a label of 1.10 does not become 1.1.
 */
function tidy(file: string, sources: readonly Source[], maxValues: number): void {
  let values = 0;
  const path: string[] = [];
  const visit = (source: Source, node: object): void => {
    if (path.length >= Limits.nesting)
      throw new InputError(`${file}: nested deeper than the limit of ${Limits.nesting} levels`);
    const fields = node as Record<string, unknown>;
    for (const key of Object.keys(fields)) {
      if (++values > maxValues) throw new InputError(`${file}: aliases expand past the limit of ${maxValues} values`);
      const child = fields[key];
      if (typeof child === 'string') continue;
      path.push(key);
      if (child === null && TEXT_MAPS.has(path.at(-2) ?? '')) fields[key] = '';
      else if (child === null && !Array.isArray(node)) delete fields[key];
      else if (typeof child === 'object' && child !== null) visit(source, child);
      else if (child !== null && holdsText(node, path)) fields[key] = source.locate(path).text ?? String(child);
      path.pop();
    }
  };
  for (const source of sources)
    if (typeof source.value === 'object' && source.value !== null) visit(source, source.value);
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
  // It does not end a line at a lone CR, so a leading comment would swallow such a file whole.
  const sources = json ?? (await import('./parse-yaml.ts')).parseYaml(file, text.replace(/\r(?!\n)/g, '\n'));
  tidy(file, sources, json ? Number.POSITIVE_INFINITY : Limits.yamlValues);
  return sources.filter((source) => source.value !== null && source.value !== undefined);
}

/** The documents of a file, or of standard input for `-`. Check each against a schema with `conform`. */
export async function readDocuments(path: string, stdin?: Readable): Promise<Source[]> {
  return parseDocuments(nameOf(path), await readText(path, stdin));
}
