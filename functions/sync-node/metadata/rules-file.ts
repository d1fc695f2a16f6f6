import { z } from 'zod';
import { InputError } from '../../../shared/base/errors.ts';
import { isYamlMap, readVerbatimYaml, Verbatim } from '../../../shared/base/verbatim-yaml.ts';

const MAX_FILE_BYTES = 128 * 1024;

/** Talos reads an unquoted `1.10` or `true` as the text that was typed, and nothing as empty text. */
const textSchema = z.preprocess(
  (value) => (value instanceof Verbatim || value === null ? String(value ?? '') : value),
  z.string('must be text; put a template in quotes'),
);

const flagSchema = textSchema.pipe(z.stringbool({ error: 'must be true or false' }));

/** Entries and not a record, since the keys are the user's and may be `__proto__`. */
const textMapSchema = z
  .custom<object>(isYamlMap, 'must be a map')
  .transform((map) => Object.entries(map))
  .pipe(z.array(z.tuple([z.string(), textSchema])))
  .default([]);

/** Takes keys in any letter case. Unknown ones are let through, as Talos's controller does, and noted. */
function section<Shape extends z.ZodRawShape>(
  shape: Shape,
  ignored: string[],
): z.ZodType<z.output<z.ZodObject<Shape>>> {
  const names = Object.keys(shape);
  return z.preprocess((value) => {
    if (!isYamlMap(value)) return value instanceof Verbatim ? value.text : (value ?? {});
    const known = Object.entries(value).flatMap(([key, field]) => {
      const name = names.find((candidate) => candidate.toLowerCase() === key.toLowerCase());
      if (name === undefined) ignored.push(key);
      return name === undefined || field === null ? [] : [[name, field]];
    });
    return Object.fromEntries(known);
  }, z.object(shape));
}

export interface SelectorExpression {
  key: string;
  operator: string;
  values: string[];
}

export interface RuleEntry {
  name?: string;
  nodeSelector: { matchExpressions: SelectorExpression[] }[];
  labels: [string, string][];
  annotations: [string, string][];
  taints: [string, string][];
  platformMetadata: [string, string][];
  features?: { publicIPDiscovery?: boolean };
}

export interface RulesFile {
  global?: { clusterName?: string; preferIPv6?: boolean };
  transformations: RuleEntry[];
}

function fileSchema(ignored: string[]): z.ZodType<RulesFile> {
  const expression = section(
    { key: textSchema, operator: textSchema, values: z.array(textSchema).default([]) },
    ignored,
  );
  const rule = section(
    {
      name: textSchema.optional(),
      nodeSelector: z.array(section({ matchExpressions: z.array(expression).default([]) }, ignored)).default([]),
      labels: textMapSchema,
      annotations: textMapSchema,
      taints: textMapSchema,
      platformMetadata: textMapSchema,
      features: section({ publicIPDiscovery: flagSchema.optional() }, ignored).optional(),
    },
    ignored,
  );
  const global = section({ clusterName: textSchema.optional(), preferIPv6: flagSchema.optional() }, ignored);
  return section({ global: global.optional(), transformations: z.array(rule).default([]) }, ignored);
}

/** Reads the config file of Talos's cloud controller manager. Throws InputError. */
export function readRulesFile(text: string): { file: RulesFile; ignored: string[] } {
  if (Buffer.byteLength(text) > MAX_FILE_BYTES) throw new InputError(`the file may have ${MAX_FILE_BYTES} bytes`);
  const [document, ...others] = readVerbatimYaml(text);
  if (others.length > 0) throw new InputError('the file must be one YAML document');
  const ignored: string[] = [];
  const result = fileSchema(ignored).safeParse(document ?? {});
  if (result.success) return { file: result.data, ignored };
  throw new InputError(
    result.error.issues.map(({ path, message }) => `${z.core.toDotPath(path) || 'the file'}: ${message}`),
  );
}
