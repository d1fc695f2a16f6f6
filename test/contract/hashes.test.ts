// A node drifts when its pool's or its class's hash differs from the one that it was built with. These are the hashes
// that release 0.1.0 gave. If one changes, an upgrade replaces every such node: mend the code, and never the hash.
import { expect, it } from 'vitest';
import { z } from 'zod';
import { classHash, nodeClassSchema, withoutDefaults } from '../../shared/api/node-class.ts';
import { nodePoolSchema, poolHash } from '../../shared/api/node-pool.ts';
import { toStructuralSchema } from '../../shared/api/structural-schema.ts';
import released from './hashes.json' with { type: 'json' };

it.each(released)('gives $object.kind $object.metadata.name the hash that the release gave', ({ object, hash }) => {
  const isPool = object.kind === 'NodePool';
  expect(isPool ? poolHash(nodePoolSchema.parse(object)) : classHash(nodeClassSchema.parse(object))).toBe(hash);
});

it('leaves a new field out of a hash until it is set to something other than its default', () => {
  const schema = z.object({
    size: z.int().default(128),
    flag: z.boolean().default(false),
    group: z.object({ mode: z.string().default('auto') }).prefault({}),
    images: z.array(z.object({ id: z.string(), kinds: z.array(z.string()).default(['a']) })),
  });
  const hashed = (spec) => withoutDefaults(schema.parse(spec), toStructuralSchema(schema), new Set(['size']));
  const set = { size: 64, flag: true, group: { mode: 'off' }, images: [{ id: 'x', kinds: [] }] };
  expect(hashed({ images: [{ id: 'x' }] })).toEqual({ size: 128, images: [{ id: 'x' }] });
  expect(hashed(set)).toEqual(set);
});
