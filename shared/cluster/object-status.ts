import { z } from 'zod';
import { conditionSchema, objectMetaSchema } from '../api/core/meta.ts';
import type { ResourceKind } from '../api/kinds.ts';
import { compiledWhenBusy } from '../base/compiled.ts';
import { stableHash } from '../base/hash.ts';
import { type Verdict, withVerdicts } from '../domain/model/conditions.ts';
import type { KubeObject } from '../ports/kubernetes.ts';
import type { Services } from '../services/services.ts';

/** Reads the status of an object whose spec may be invalid. */
const statusHolderSchema = z.object({
  metadata: objectMetaSchema,
  status: z.looseObject({ conditions: z.array(conditionSchema).default([]) }).prefault({}),
});

export type StatusServices = Pick<Services, 'kubernetes' | 'clock' | 'options'>;

/** A merge patch adds to a map, so what has gone from it must be named. */
function replacing(before: unknown, after: unknown): unknown {
  const isMap = (value: unknown): value is object =>
    typeof value === 'object' && value !== null && !Array.isArray(value);
  if (!isMap(before) || !isMap(after)) return after;
  return { ...Object.fromEntries(Object.keys(before).map((key) => [key, null])), ...after };
}

/**
 * Sets conditions and status fields, unless they are already right. ConflictError when the object has changed since it
 * was read. In `observe` mode nothing is written, since Karpenter may own the status.
 */
export async function writeStatus(
  { kubernetes, clock, options }: StatusServices,
  kind: ResourceKind,
  object: KubeObject,
  verdicts: readonly Verdict[],
  fields: Readonly<Record<string, unknown>> = {},
): Promise<void> {
  if (options.mode !== 'active') return;
  const { metadata, status } = compiledWhenBusy(statusHolderSchema).parse(object);
  const conditions = withVerdicts(status.conditions, verdicts, metadata.generation, clock.now());
  const changed = Object.entries<unknown>({ ...fields, conditions }).filter(
    ([name, value]) => value !== undefined && stableHash(value) !== stableHash(status[name] ?? null),
  );
  if (changed.length === 0) return;
  const patch = {
    metadata: { resourceVersion: metadata.resourceVersion },
    status: Object.fromEntries(changed.map(([name, value]) => [name, replacing(status[name], value)])),
  };
  await kubernetes.patch(kind, { name: metadata.name, namespace: metadata.namespace }, patch, 'status');
}
