import { Label } from '../../../shared/api/labels.ts';
import { labelValueSchema } from '../../../shared/api/manifest-fields.ts';
import type { PlatformMetadata } from '../../../shared/ports/talos.ts';
import { nodeAddresses } from './addresses.ts';
import { type Facts, PlatformLabel } from './facts.ts';
import type { Wanted } from './ownership.ts';
import type { Rules } from './rules.ts';

const TOPOLOGY_LABELS = [
  [Label.instanceType, 'instanceType'],
  ['beta.kubernetes.io/instance-type', 'instanceType'],
  [Label.zone, 'zone'],
  ['failure-domain.beta.kubernetes.io/zone', 'zone'],
  [Label.region, 'region'],
  ['failure-domain.beta.kubernetes.io/region', 'region'],
] as const;

type Entries = [string, string][];

/** A value that cannot be a label is left out, since the API server would refuse the whole write. */
function usable(entries: Entries): Entries {
  return entries.filter(([, value]) => value !== '' && labelValueSchema.safeParse(value).success);
}

function platformLabels(platform: PlatformMetadata, clusterName = ''): Entries {
  return usable([
    [PlatformLabel.platform, platform.platform],
    [PlatformLabel.lifecycle, platform.spot ? 'spot' : ''],
    [PlatformLabel.clusterName, clusterName],
  ]);
}

/** What a node should carry. Throws InputError when a rule fails for it. */
export function decideMetadata(
  nodeName: string,
  facts: Facts,
  rules: Rules,
  isCloudController: boolean,
): Omit<Wanted, 'inputs'> & { providerId?: string } {
  const outcome = rules.apply(facts);
  const { platform, annotations, taints } = outcome;
  const described = platformLabels(platform, rules.clusterName ?? facts.clusterName);
  if (!isCloudController) {
    const cededLabels = TOPOLOGY_LABELS.map(([key]) => key);
    return { labels: outcome.labels, defaultLabels: new Map(described), cededLabels, annotations, taints };
  }
  const topology = usable(TOPOLOGY_LABELS.map(([key, field]) => [key, platform[field]]));
  return {
    labels: new Map([...topology, ...described, ...outcome.labels]),
    defaultLabels: new Map(),
    cededLabels: [],
    annotations,
    taints,
    addresses: nodeAddresses(nodeName, facts, outcome, rules.preferIPv6),
    providerId: platform.providerId || facts.platform.providerId,
  };
}
