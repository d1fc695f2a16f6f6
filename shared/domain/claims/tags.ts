import { z } from 'zod';
import { traitsOf } from '../../api/node-class.ts';
import type { Claim } from './claim.ts';
import { recordOfTags } from './user-tags.ts';

type Tags = Readonly<Record<string, string>>;

const PREFIX = 'joiner.dev_';
const FORMAT_VERSION = 1;
// Karpenter collects VMs that carry its tags and have no claim of its own.
const RESERVED = /^(joiner\.dev_|karpenter\.sh_|karpenter\.azure\.com_)/i;

/** Enough to delete a resource safely, and to rebuild its claim if Cosmos is lost. */
const ownTagsSchema = z.object({
  format: z.coerce.number().int().min(1).max(FORMAT_VERSION),
  cluster: z.string(),
  claim: z.string(),
  /** When the claim was planned. */
  planned: z.iso.datetime().transform(Date.parse),
  pool: z.string().optional(),
  'pool-hash': z.string().optional(),
  'class-kind': z.string(),
  class: z.string(),
  'class-hash': z.string().optional(),
  'kubernetes-version': z.string().optional(),
  'kubelet-identity': z.string().optional(),
  'node-claim': z.string().optional(),
});
export type OwnTags = z.infer<typeof ownTagsSchema>;

function ownTags(cluster: string, claim: Claim): Tags {
  const builtFrom = claim.attempt?.builtFrom;
  const values: Record<keyof OwnTags, string | undefined> = {
    format: String(FORMAT_VERSION),
    cluster,
    claim: claim.name,
    planned: new Date(claim.createdAt).toISOString(),
    pool: claim.pool,
    'pool-hash': claim.template.poolHash,
    'class-kind': claim.classRef.kind,
    class: claim.classRef.name,
    'class-hash': builtFrom?.classHash,
    'kubernetes-version': builtFrom?.kubernetesVersion,
    'kubelet-identity': builtFrom?.kubeletIdentity,
    'node-claim': claim.nodeClaim?.name,
  };
  return Object.fromEntries(Object.entries(values).flatMap(([key, value]) => (value ? [[PREFIX + key, value]] : [])));
}

/** Later sets win. ARM ignores the case of a name, and refuses `/` in it. */
export function mergeTags(...sets: (Tags | undefined)[]): Tags {
  const entries = sets
    .flatMap((tags) => Object.entries(tags ?? {}))
    .map(([name, value]) => [name.replaceAll('/', '_'), value] as const);
  return Object.fromEntries(new Map(entries.map((entry) => [entry[0].toLowerCase(), entry])).values());
}

/** The deployment's and the class's tags, without any name that says who owns a resource. */
export function userTags(...sets: (Tags | undefined)[]): Tags {
  return Object.fromEntries(Object.entries(mergeTags(...sets)).filter(([name]) => !RESERVED.test(name)));
}

export function tagsFor(cluster: string, claim: Claim, fromUsers: Tags): Tags {
  const billing = traitsOf(claim.classRef)?.joinsAks ? { 'compute.aks.billing': 'linux' } : undefined;
  return mergeTags(fromUsers, billing, ownTags(cluster, claim), recordOfTags(fromUsers));
}

/** Undefined unless the resource is this cluster's, in a format that this release reads: only then may it be deleted. */
export function readOwnTags(tags: Tags, cluster: string): OwnTags | undefined {
  const ours = Object.entries(tags)
    .filter(([name]) => name.toLowerCase().startsWith(PREFIX))
    .map(([name, value]) => [name.slice(PREFIX.length).toLowerCase(), value]);
  const parsed = ownTagsSchema.safeParse(Object.fromEntries(ours));
  return parsed.success && parsed.data.cluster === cluster ? parsed.data : undefined;
}
