import { z } from 'zod';
import { INT_OR_STRING } from './manifest-fields.ts';
import { QUANTITY_PATTERN, quantitySchema } from './quantity.ts';

export type JsonSchema = z.core.JSONSchema.BaseSchema;

const ARM_PREFIX = '^\\/subscriptions';

/** Rewrites one node, in place, into the subset of OpenAPI that Kubernetes calls structural. */
function makeStructural(node: JsonSchema): void {
  if (node.additionalProperties === false) delete node.additionalProperties;
  if (node.maximum === Number.MAX_SAFE_INTEGER) delete node.maximum;
  if (node.minimum === Number.MIN_SAFE_INTEGER) delete node.minimum;
  if ('x-kubernetes-int-or-string' in node) {
    delete node.type;
    delete node.anyOf;
  }
  delete node.propertyNames;
  // JSON Schema drops a pattern's flags, and ARM IDs ignore case.
  if (node.pattern?.startsWith(ARM_PREFIX)) node.pattern = `(?i)${node.pattern}`;
}

/** The schema of a custom resource's whole object. The API server validates metadata itself. */
export function toStructuralSchema(schema: z.ZodObject): JsonSchema {
  const root = z.toJSONSchema(schema, {
    target: 'openapi-3.0',
    io: 'input',
    override: ({ zodSchema, jsonSchema }) => {
      if (zodSchema === quantitySchema) Object.assign(jsonSchema, INT_OR_STRING, { pattern: QUANTITY_PATTERN.source });
      // Zod leaves out the default of anything that it preprocesses.
      if (zodSchema instanceof z.ZodDefault) jsonSchema.default = zodSchema.def.defaultValue;
      makeStructural(jsonSchema);
    },
  });
  const apiVersion = { type: 'string', description: "The group and version of the object's schema." } as const;
  const kind = { type: 'string', description: 'What kind of object it is.' } as const;
  return { ...root, properties: { ...root.properties, apiVersion, kind, metadata: { type: 'object' } } };
}
