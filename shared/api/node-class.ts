import { isDeepStrictEqual } from 'node:util';
import { z } from 'zod';
import { stableHash } from '../base/hash.ts';
import { remembered } from '../base/memo.ts';
import { type AksNodeClass, aksNodeClassSchema } from './aks-node-class.ts';
import { Kinds, type ResourceKind } from './kinds.ts';
import { type JsonSchema, toStructuralSchema } from './structural-schema.ts';
import { type VmNodeClass, vmNodeClassSchema } from './vm-node-class.ts';

export type NodeClass = AksNodeClass | VmNodeClass;

export const nodeClassSchema: z.ZodType<NodeClass> = z.discriminatedUnion('kind', [
  aksNodeClassSchema,
  vmNodeClassSchema,
]);

interface ClassTraits {
  resource: ResourceKind;
  schema: z.ZodObject;
  /** Its nodes boot AKS's images, and carry AKS's labels, tags and billing extension. */
  joinsAks: boolean;
}

export const CLASS_TRAITS: Record<NodeClass['kind'], ClassTraits> = {
  AKSNodeClass: { resource: Kinds.aksNodeClass, schema: aksNodeClassSchema, joinsAks: true },
  VMNodeClass: { resource: Kinds.vmNodeClass, schema: vmNodeClassSchema, joinsAks: false },
};

export const CLASS_KINDS: readonly ResourceKind[] = Object.values(CLASS_TRAITS).map(({ resource }) => resource);

/** Undefined for a reference to a kind that Joiner does not have. */
export function traitsOf({ kind }: { kind: string }): ClassTraits | undefined {
  return Object.values(CLASS_TRAITS).find(({ resource }) => resource.kind === kind);
}

/** The Key Vault secret that holds the class's bootstrap, if one does. */
export function bootstrapSecretOf(nodeClass: NodeClass): string | undefined {
  switch (nodeClass.kind) {
    case 'AKSNodeClass':
      return undefined;
    case 'VMNodeClass':
      return nodeClass.spec.bootstrap.talos?.configSecret;
  }
}

export function hasPublicIp(nodeClass: NodeClass): boolean {
  return nodeClass.kind === 'VMNodeClass' && nodeClass.spec.publicIP;
}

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

/** The defaults that went into the hashes of the first release, and so must stay in. Never add to them. */
const HASHED_DEFAULTS: Record<NodeClass['kind'], ReadonlySet<string>> = {
  AKSNodeClass: new Set([
    ...['osDiskSizeGB', 'imageFamily', 'gpu.mode', 'localDNS.mode', 'kubelet.cpuManagerPolicy', 'kubelet.cpuCFSQuota'],
    ...['kubelet.cpuCFSQuotaPeriod', 'kubelet.topologyManagerPolicy'],
    ...['kubelet.containerLogMaxSize', 'kubelet.containerLogMaxFiles'],
  ]),
  VMNodeClass: new Set([
    'osDiskSizeGB',
    'publicIP',
    'backendPoolIDs',
    'images.architecture',
    'images.hyperVGeneration',
  ]),
};

const specSchemas = new Map<string, JsonSchema>();

/** `value` without the fields that hold their defaults, but for those at the `kept` paths. */
export function withoutDefaults(value: unknown, schema: JsonSchema, kept: ReadonlySet<string>, prefix = ''): unknown {
  if (Array.isArray(value))
    return value.map((item) => withoutDefaults(item, (schema.items ?? {}) as JsonSchema, kept, prefix));
  if (typeof value !== 'object' || value === null) return value;
  const fields = Object.entries(value).flatMap(([name, given]) => {
    const field = (schema.properties?.[name] ?? {}) as JsonSchema;
    const rest = withoutDefaults(given, field, kept, `${prefix}${name}.`);
    const isDefault = [given, rest].some((form) => isDeepStrictEqual(form, field.default));
    return isDefault && !kept.has(prefix + name) ? [] : [[name, rest]];
  });
  return Object.fromEntries(fields);
}

/**
 * Changes when the class's nodes must be replaced. Tags are left out, since they are updated in place. So are
 * defaults, or a release that adds a field would replace every node.
 */
export function classHash({ kind, spec }: NodeClass): string {
  const schema = remembered(
    specSchemas,
    kind,
    () => toStructuralSchema(CLASS_TRAITS[kind].schema).properties?.spec as JsonSchema,
  );
  const hashed = withoutDefaults({ ...spec, tags: undefined }, schema, HASHED_DEFAULTS[kind]);
  return stableHash(JSON.parse(JSON.stringify(hashed, foldArmIdCase)));
}
