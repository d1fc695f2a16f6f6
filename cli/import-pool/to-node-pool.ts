import { AzureLabel } from '../../shared/api/azure-labels.ts';
import type { Taint } from '../../shared/api/core/meta.ts';
import { apiVersionOf, Kinds } from '../../shared/api/kinds.ts';
import { Label, ZONELESS } from '../../shared/api/labels.ts';
import { poolLabelKeySchema } from '../../shared/api/requirements.ts';
import { InputError } from '../../shared/base/errors.ts';
import { gpuSupportOf } from '../../shared/domain/catalogue/size-rules.ts';
import type { Requirement } from '../../shared/domain/model/pod-shape.ts';
import type { KubeObject } from '../../shared/ports/kubernetes.ts';
import { type AgentPool, isSpot, type PoolSettings, parseTaint } from './agent-pool.ts';
import { canonicalSize, comparableSizes } from './flexible.ts';
import { compact } from './to-node-class.ts';
import type { Unmapped } from './unmapped.ts';

/** AKS finds a pool's nodes by these labels, so Joiner's nodes must not carry them. */
export const AGENT_POOL_LABEL = 'kubernetes.azure.com/agentpool';
const AGENT_POOL_LABELS = [AGENT_POOL_LABEL, 'agentpool'];
const SPOT_TAINT: Taint = { key: AzureLabel.scaleSetPriority, value: 'spot', effect: 'NoSchedule' };
/** Joiner sets these itself, from the size, the offering and the class. */
const OWN_LABELS = new Set<string>(Object.values(AzureLabel));

export interface ImportOptions {
  location?: string;
  flexible?: boolean;
}

function isIn(key: string, ...values: string[]): Requirement {
  return { key, operator: 'In', values };
}

function zonesOf({ name, settings }: AgentPool, location: string | undefined): string[] {
  const zones = [...new Set(settings.availabilityZones)].sort();
  // The disks that a pool without zones has made cannot be attached to a VM in a zone.
  if (zones.length === 0) return [ZONELESS];
  if (location === undefined)
    throw new InputError(`Pool ${name} has zones, whose labels name the region. Give --location`);
  return zones.map((zone) => `${location}-${zone}`);
}

function labelsOf({ name, settings }: AgentPool, unmapped: Unmapped[]): Record<string, string> {
  const advice = `only AKS's own nodes have them. Change pods that select them to ${Label.nodePool}: ${name}`;
  unmapped.push({ setting: `labels ${AGENT_POOL_LABELS.join(' and ')}`, advice });
  const carried = Object.entries(settings.nodeLabels ?? {}).filter(([key, value]) => {
    if (OWN_LABELS.has(key) || AGENT_POOL_LABELS.includes(key)) return false;
    if (poolLabelKeySchema.safeParse(key).success && !key.startsWith('kubernetes.azure.com/')) return true;
    unmapped.push({ setting: `nodeLabels.${key}`, value, advice: 'a NodePool cannot set this label' });
    return false;
  });
  return Object.fromEntries(carried);
}

function taintsOf(settings: PoolSettings): Taint[] {
  const taints = [...(settings.nodeTaints ?? []).map(parseTaint), ...(isSpot(settings) ? [SPOT_TAINT] : [])];
  // `az` lists the spot taint that AKS adds, and a manifest does not.
  return [...new Map(taints.map((taint) => [`${taint.key}:${taint.effect}`, taint])).values()];
}

function mostNodes({ enableAutoScaling, count, maxCount }: PoolSettings, unmapped: Unmapped[]): number | undefined {
  if (count !== undefined) {
    const advice = enableAutoScaling
      ? 'Joiner buys as many nodes as the pods need'
      : 'it becomes the limit, and Joiner buys only what pods need. Raise spec.limits to let the pool grow';
    unmapped.push({ setting: 'count', value: count, advice });
  }
  return enableAutoScaling ? maxCount : count;
}

/** Adds what it cannot carry over to `unmapped`. */
export function toNodePool(pool: AgentPool, options: ImportOptions, unmapped: Unmapped[]): KubeObject {
  const { name, settings } = pool;
  const size = canonicalSize(settings.vmSize ?? '');
  const comparable = options.flexible ? comparableSizes(size) : undefined;
  if (gpuSupportOf(size)?.manufacturer === 'nvidia') {
    const advice = `only AKS's own nodes have them. Change pods that select them to ${AzureLabel.gpuManufacturer}: nvidia`;
    unmapped.push({ setting: 'labels kubernetes.azure.com/accelerator and accelerator', advice });
  }
  const isSystem = settings.mode?.toLowerCase() === 'system';
  if (isSystem)
    unmapped.push({
      setting: 'mode',
      value: settings.mode,
      advice: 'the label is kept, but AKS must keep a System pool of its own',
    });
  const nodes = mostNodes(settings, unmapped);
  const requirements = [
    ...(comparable?.requirements ?? [isIn(Label.instanceType, size)]),
    isIn(Label.zone, ...zonesOf(pool, options.location)),
    isIn(Label.capacityType, isSpot(settings) ? 'spot' : 'on-demand'),
    isIn(AzureLabel.mode, isSystem ? 'system' : 'user'),
    ...(settings.enableUltraSSD ? [isIn(AzureLabel.ultraSsd, 'true')] : []),
  ];
  const nodeClassRef = { group: Kinds.aksNodeClass.group, kind: Kinds.aksNodeClass.kind, name };
  const spec = compact({
    template: {
      metadata: { labels: labelsOf(pool, unmapped) },
      // An agent pool replaces no node for its age, and the default here is 30 days.
      spec: { nodeClassRef, requirements, taints: taintsOf(settings), expireAfter: 'Never' },
    },
    limits:
      nodes === undefined
        ? undefined
        : comparable
          ? { cpu: String(nodes * comparable.vcpus) }
          : { nodes: String(nodes) },
  });
  return { apiVersion: apiVersionOf(Kinds.nodePool), kind: Kinds.nodePool.kind, metadata: { name }, spec };
}
