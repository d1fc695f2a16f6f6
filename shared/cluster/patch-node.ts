import type { Taint } from '../api/core/meta.ts';
import { type Node, nodeSchema } from '../api/core/node.ts';
import { Kinds } from '../api/kinds.ts';
import { compiledWhenBusy } from '../base/compiled.ts';
import { retryOnConflict } from '../base/errors.ts';
import type { Kubernetes } from '../ports/kubernetes.ts';

type Differences = Readonly<Record<string, string | null>>;

export interface NodeChange {
  /** Keys to set, or with null to remove. Other keys stay. */
  labels?: Differences;
  annotations?: Differences;
  /** The whole list that is wanted. */
  taints?: readonly Taint[];
  finalizers?: readonly string[];
  unschedulable?: boolean;
  /** Set only on a Node that has none, since Kubernetes never lets it change. */
  providerID?: string;
}

function differing(current: Record<string, string> = {}, wanted: Differences = {}): Differences | undefined {
  const entries = Object.entries(wanted).filter(
    ([key, value]) => value !== (Object.hasOwn(current, key) ? current[key] : null),
  );
  return entries.length > 0 ? Object.fromEntries(entries) : undefined;
}

function sameMembers(first: readonly string[], second: readonly string[]): boolean {
  return first.every((item) => second.includes(item)) && second.every((item) => first.includes(item));
}

function taintText(taint: Taint): string {
  return `${taint.key}=${taint.value ?? ''}:${taint.effect}`;
}

function changedTaints(current: Taint[], wanted: readonly Taint[] = current): Taint[] | undefined {
  // The API server refuses two taints of one key and effect.
  const unique = [...new Map(wanted.map((taint) => [`${taint.key}:${taint.effect}`, taint])).values()];
  if (sameMembers(current.map(taintText), unique.map(taintText))) return undefined;
  // A taint that stays keeps its timeAdded.
  return unique.map((taint) => current.find((held) => taintText(held) === taintText(taint)) ?? taint);
}

function defined(fields: Record<string, unknown>): Record<string, unknown> | undefined {
  const entries = Object.entries(fields).filter(([, value]) => value !== undefined);
  return entries.length > 0 ? Object.fromEntries(entries) : undefined;
}

function toPatch(node: Node, change: NodeChange): object | undefined {
  const { labels, annotations, finalizers = [], resourceVersion } = node.metadata;
  const metadata = defined({
    labels: differing(labels, change.labels),
    annotations: differing(annotations, change.annotations),
    finalizers: sameMembers(finalizers, change.finalizers ?? finalizers) ? undefined : [...new Set(change.finalizers)],
  });
  const spec = defined({
    taints: changedTaints(node.spec.taints, change.taints),
    unschedulable: change.unschedulable === (node.spec.unschedulable ?? false) ? undefined : change.unschedulable,
    providerID: node.spec.providerID ? undefined : change.providerID || undefined,
  });
  if (!metadata && !spec) return undefined;
  return { metadata: { ...metadata, resourceVersion }, ...(spec && { spec }) };
}

/** Undefined when the Node is gone, or another has taken its name. */
export async function rereadNode(kubernetes: Kubernetes, node: Node): Promise<Node | undefined> {
  const object = await kubernetes.get(Kinds.node, { name: node.metadata.name });
  const { uid = object?.metadata.uid } = node.metadata;
  return object && object.metadata.uid === uid ? compiledWhenBusy(nodeSchema).parse(object) : undefined;
}

/**
 * Writes what differs from `change(node)`, and nothing when all is right. A merge patch replaces whole lists, so it is
 * fenced by the resourceVersion: after a conflict, `change` is asked again about the Node as it then is.
 * Returns the resulting Node, or undefined when it is gone.
 */
export function patchNode(
  kubernetes: Kubernetes,
  node: Node,
  change: (node: Node) => NodeChange,
): Promise<Node | undefined> {
  let mustRead = node.metadata.resourceVersion === undefined;
  return retryOnConflict(async () => {
    const current = mustRead ? await rereadNode(kubernetes, node) : node;
    mustRead = true;
    const patch = current && toPatch(current, change(current));
    if (!patch) return current;
    const written = await kubernetes.patch(Kinds.node, { name: node.metadata.name }, patch);
    return written && compiledWhenBusy(nodeSchema).parse(written);
  });
}
