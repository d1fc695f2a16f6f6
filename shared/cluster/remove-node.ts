import { type Node, nodeSchema } from '../api/core/node.ts';
import { Kinds } from '../api/kinds.ts';
import { TERMINATION_FINALIZER } from '../api/labels.ts';
import { compiledWhenBusy } from '../base/compiled.ts';
import type { Kubernetes } from '../ports/kubernetes.ts';
import { patchNode } from './patch-node.ts';

export async function readNode(kubernetes: Pick<Kubernetes, 'get'>, name: string): Promise<Node | undefined> {
  const object = await kubernetes.get(Kinds.node, { name });
  return object && compiledWhenBusy(nodeSchema).parse(object);
}

/** For a Node whose VM has gone. */
export async function removeNode(kubernetes: Kubernetes, node: Node): Promise<void> {
  const released = await patchNode(kubernetes, node, ({ metadata }) => ({
    finalizers: (metadata.finalizers ?? []).filter((finalizer) => finalizer !== TERMINATION_FINALIZER),
  }));
  if (released) await kubernetes.delete(Kinds.node, { name: node.metadata.name }, { uid: node.metadata.uid });
}
