import { z } from 'zod';
import { stringMapSchema, type Taint } from '../../../shared/api/core/meta.ts';
import type { Node, NodeAddress } from '../../../shared/api/core/node.ts';
import { stableHash } from '../../../shared/base/hash.ts';
import type { NodeChange } from '../../../shared/cluster/patch-node.ts';
import { isReservedKey } from './rules.ts';

const RECORD_ANNOTATION = 'joiner.dev/metadata';

/** For each key, a digest of its value. `set` is what Joiner wrote; `found` is what was already as wanted. */
const holdingsSchema = z.object({ set: stringMapSchema.default({}), found: stringMapSchema.default({}) }).prefault({});
type Holdings = z.infer<typeof holdingsSchema>;

/** A kubelet can edit its own annotations, so the record holds no values: nothing is ever written from it. */
const recordSchema = z.object({
  version: z.literal(1),
  inputs: z.string(),
  addresses: z.string().optional(),
  labels: holdingsSchema,
  annotations: holdingsSchema,
  taints: holdingsSchema,
});
type MetadataRecord = z.infer<typeof recordSchema>;

type Values = ReadonlyMap<string, string>;

export interface Wanted {
  /** A digest of all that the rest was worked out from, other than the machine itself. */
  inputs: string;
  labels: Values;
  /** Labels to add unless someone else has set them. */
  defaultLabels: Values;
  /** Labels that are now another controller's, though Joiner may once have set them. */
  cededLabels: readonly string[];
  annotations: Values;
  taints: readonly Taint[];
  addresses?: NodeAddress[];
}

function digest(value: unknown): string {
  return stableHash(value ?? null, 6);
}

function recordOf(node: Node): MetadataRecord | undefined {
  try {
    return recordSchema.parse(JSON.parse(node.metadata.annotations?.[RECORD_ANNOTATION] ?? ''));
  } catch {
    return undefined;
  }
}

function valuesOf(map: Record<string, string> = {}): Values {
  return new Map(Object.entries(map));
}

function taintId(taint: Taint): string {
  return `${taint.key}:${taint.effect}`;
}

function taintValues(taints: readonly Taint[]): Values {
  return new Map(taints.map((taint) => [taintId(taint), taint.value ?? '']));
}

/** Whether the node is still as the last sync left it, so that the cloud need not be asked. */
export function isSettled(node: Node, inputs: string): boolean {
  const record = recordOf(node);
  if (record?.inputs !== inputs) return false;
  if (record.addresses !== undefined && record.addresses !== digest(node.status.addresses)) return false;
  return (['labels', 'annotations'] as const).every((kind) => {
    const current = valuesOf(node.metadata[kind]);
    const expected = Object.entries({ ...record[kind].found, ...record[kind].set });
    return expected.every(([key, value]) => digest(current.get(key)) === value);
  });
}

/** Keys that Joiner set and that nobody has changed since. */
function ownedKeys(kind: string, current: Values, before: Holdings | undefined): string[] {
  return Object.entries(before?.set ?? {})
    .filter(([key, value]) => digest(current.get(key)) === value && !isReservedKey(kind, key.split(':')[0] ?? ''))
    .map(([key]) => key);
}

function holdings(current: Values, wanted: Values, owned: string[]): Holdings {
  const held: Holdings = { set: {}, found: {} };
  for (const [key, value] of wanted) {
    held[current.get(key) === value && !owned.includes(key) ? 'found' : 'set'][key] = digest(value);
  }
  return held;
}

function differences(wanted: Values, dropped: string[]): Record<string, string | null> {
  return Object.fromEntries([...dropped.map((key) => [key, null]), ...wanted]);
}

function reconcileLabels(node: Node, wanted: Wanted, before?: Holdings): [NodeChange['labels'], Holdings] {
  const current = valuesOf(node.metadata.labels);
  const owned = ownedKeys('labels', current, before);
  const defaults = [...wanted.defaultLabels].filter(([key]) => !current.has(key) || owned.includes(key));
  const labels = new Map([...defaults, ...wanted.labels]);
  const dropped = owned.filter((key) => !wanted.cededLabels.includes(key));
  return [differences(labels, dropped), holdings(current, labels, owned)];
}

/** A taint is put on once. Agents lift start-up taints, and putting one back would close the node for good. */
function reconcileTaints(node: Node, wanted: readonly Taint[], before?: Holdings): [Taint[], Holdings] {
  const current = taintValues(node.spec.taints);
  const owned = ownedKeys('taints', current, before);
  const earlier = valuesOf({ ...before?.found, ...before?.set });
  const kept = node.spec.taints.filter((taint) => !owned.includes(taintId(taint)));
  const due = wanted.filter(
    (taint) => current.has(taintId(taint)) || earlier.get(taintId(taint)) !== digest(taint.value ?? ''),
  );
  return [[...kept, ...due], holdings(current, taintValues(wanted), owned)];
}

/** The change that makes the node as wanted, and takes away only what Joiner set and no longer wants. */
export function reconcile(node: Node, wanted: Wanted): NodeChange & { taints: Taint[] } {
  const before = recordOf(node);
  const [labels, heldLabels] = reconcileLabels(node, wanted, before?.labels);
  const [taints, heldTaints] = reconcileTaints(node, wanted.taints, before?.taints);
  const current = valuesOf(node.metadata.annotations);
  const owned = ownedKeys('annotations', current, before?.annotations);
  const record: MetadataRecord = {
    version: 1,
    inputs: wanted.inputs,
    addresses: wanted.addresses && digest(wanted.addresses),
    labels: heldLabels,
    annotations: holdings(current, wanted.annotations, owned),
    taints: heldTaints,
  };
  const annotations = { ...differences(wanted.annotations, owned), [RECORD_ANNOTATION]: JSON.stringify(record) };
  return { labels, annotations, taints };
}
