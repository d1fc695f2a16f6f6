import { z } from 'zod';
import { type AksNodeClass, aksNodeClassSchema } from '../../shared/api/aks-node-class.ts';
import { type NodePool, nodePoolSchema } from '../../shared/api/node-pool.ts';
import { isConfidentialSize, parseSizeName, whyNeverUsed } from '../../shared/domain/catalogue/size-rules.ts';
import type { KubeObject } from '../../shared/ports/kubernetes.ts';
import type { AgentPool, PoolSettings } from './agent-pool.ts';
import { canonicalSize } from './flexible.ts';
import { toNodeClass } from './to-node-class.ts';
import { type ImportOptions, toNodePool } from './to-node-pool.ts';
import { type Unmapped, unreadSettings } from './unmapped.ts';

export interface ImportedPool {
  old: AgentPool;
  /** As they are printed: only what the old pool set. */
  manifests: KubeObject[];
  pool: NodePool;
  nodeClass: AksNodeClass;
  unmapped: Unmapped[];
}

export interface RefusedPool {
  pool: string;
  reason: string;
}

/** A NodePool of a size that Joiner never buys would be valid, and would leave its pods pending. */
function reasonAgainstSize(size: string, { flexible }: ImportOptions): string | undefined {
  const reason = whyNeverUsed(size);
  if (!reason) return undefined;
  const name = parseSizeName(size);
  // Other sizes cannot stand in for a confidential one, nor for an accelerator.
  if (!name || name.family === 'N' || isConfidentialSize(size)) return `${size} ${reason}`;
  return flexible ? undefined : `${size} ${reason}. --flexible allows comparable sizes`;
}

function reasonToRefuse(
  { osType = '', osSKU = '', mode = '', vmSize }: PoolSettings,
  options: ImportOptions,
): string | undefined {
  if (/^windows/i.test(osType) || /^windows/i.test(osSKU)) return 'it runs Windows, and Joiner makes only Linux nodes';
  if (/^gateway$/i.test(mode)) return 'it is a gateway pool, which AKS must run itself';
  return vmSize ? reasonAgainstSize(canonicalSize(vmSize), options) : 'it has no vmSize';
}

function problemsOf(kind: string, error: z.ZodError | undefined): string[] {
  return (error?.issues ?? []).map((issue) => `${kind} ${z.core.toDotPath(issue.path)}: ${issue.message}`);
}

/** A setting that Joiner's kinds do not allow refuses the pool: nodes without it, such as FIPS, could do harm. */
export function convert(old: AgentPool, options: ImportOptions): ImportedPool | RefusedPool {
  const reason = reasonToRefuse(old.settings, options);
  if (reason) return { pool: old.name, reason };
  const unmapped = unreadSettings(old.settings);
  const manifests = [toNodePool(old, options, unmapped), toNodeClass(old, unmapped)];
  const pool = nodePoolSchema.safeParse(manifests[0]);
  const nodeClass = aksNodeClassSchema.safeParse(manifests[1]);
  if (pool.success && nodeClass.success)
    return { old, manifests, pool: pool.data, nodeClass: nodeClass.data, unmapped };
  const problems = [...problemsOf('NodePool', pool.error), ...problemsOf('AKSNodeClass', nodeClass.error)];
  return { pool: old.name, reason: `its settings make no valid manifest: ${problems.join('; ')}` };
}
