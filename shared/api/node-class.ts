import { z } from 'zod';
import { stableHash } from '../base/hash.ts';
import { type AksNodeClass, aksNodeClassSchema } from './aks-node-class.ts';
import { Kinds, type ResourceKind } from './kinds.ts';
import { type VmNodeClass, vmNodeClassSchema } from './vm-node-class.ts';

export type NodeClass = AksNodeClass | VmNodeClass;

export const nodeClassSchema: z.ZodType<NodeClass> = z.discriminatedUnion('kind', [
  aksNodeClassSchema,
  vmNodeClassSchema,
]);

export const CLASS_KINDS: readonly ResourceKind[] = [Kinds.aksNodeClass, Kinds.vmNodeClass];

export interface ClassRef {
  kind: string;
  name: string;
}

export function classKey(ref: ClassRef): string {
  return `${ref.kind}/${ref.name}`;
}

export function classRefOf(nodeClass: NodeClass): ClassRef {
  return { kind: nodeClass.kind, name: nodeClass.metadata.name };
}

function foldArmIdCase(_key: string, value: unknown): unknown {
  return typeof value === 'string' && /^\/(subscriptions|(community|shared)galleries)\/\S+$/i.test(value)
    ? value.toLowerCase()
    : value;
}

/** Changes when the class's nodes must be replaced. Tags are left out, since they are updated in place. */
export function classHash(nodeClass: NodeClass): string {
  return stableHash(JSON.parse(JSON.stringify({ ...nodeClass.spec, tags: undefined }, foldArmIdCase)));
}
