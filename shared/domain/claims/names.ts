import type { Claim } from './claim.ts';

const VM_PREFIX = 'joiner-';
// Leaves room for the prefix, the commit, the index and the attempt in a 63-character host name.
const POOL_PART_LENGTH = 32;

export function claimName(pool: string | undefined, commitId: string, index: number): string {
  const stem = (pool ?? 'claim')
    .toLowerCase()
    .replace(/[^a-z0-9]+/g, '-')
    .slice(0, POOL_PART_LENGTH);
  return `${stem}-${commitId}${index.toString(36)}`;
}

/** Also the name of the attempt's NIC, disk, public address and Node. */
export function vmName(claim: string, attempt: number): string {
  return `${VM_PREFIX}${claim}-${attempt}`;
}

export function vmNameOf(claim: Claim): string | undefined {
  return claim.attempt && vmName(claim.name, claim.attempt.number);
}

export function parseVmName(name: string): { claim: string; attempt: number } | undefined {
  const match = /^joiner-(.+)-(\d+)$/.exec(name);
  return match?.[1] ? { claim: match[1], attempt: Number(match[2]) } : undefined;
}
