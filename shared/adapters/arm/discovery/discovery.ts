import type { Clock } from '../../../base/clock.ts';
import { LastingError } from '../../../base/errors.ts';
import { stableHash } from '../../../base/hash.ts';
import { HOUR, MINUTE } from '../../../base/time.ts';
import type { ClusterSettings, Discovery, Options } from '../../../options/types.ts';
import type { ItemStore } from '../../../ports/store.ts';
import type { ArmClient } from '../arm-client.ts';
import { aksNetworkSchema, readAksNetwork } from './aks-network.ts';
import { CachedAnswer } from './cached-answer.ts';
import { completeSettings } from './complete-settings.ts';
import { type ClusterFacts, clusterFactsSchema, readClusterFacts } from './managed-cluster.ts';

/** Short, since a rotated CA or kubelet identity stops nodes from joining until it is read. */
const FACTS_MAX_AGE = 15 * MINUTE;
const NETWORK_MAX_AGE = 2 * HOUR;

interface ArmContext {
  options: Options;
  clock: Clock;
  store?: ItemStore;
}

export function createDiscovery(arm: ArmClient, context: ArmContext): Discovery {
  const { options } = context;
  return options.cluster.kind === 'aks' ? discoverAks(arm, context) : selfManaged(completeSettings(options, {}));
}

function selfManaged(settings: ClusterSettings): Discovery {
  return {
    settings: async () => settings,
    async aksNetwork() {
      throw new LastingError('NotAks', 'An AKSNodeClass needs an AKS cluster, and CLUSTER_KIND is self-managed');
    },
  };
}

function discoverAks(arm: ArmClient, context: ArmContext): Discovery {
  const { options } = context;
  const { subscriptionId } = options.azure;
  const { resourceGroup, identityIds } = options.nodes;
  const key = stableHash([options.mode, options.cluster, subscriptionId, options.network, resourceGroup, identityIds]);
  const facts = new CachedAnswer(context, {
    kind: 'aks-cluster',
    key,
    schema: clusterFactsSchema,
    maxAge: FACTS_MAX_AGE,
    ask: () => readClusterFacts(arm, options),
  });

  let last: { facts: ClusterFacts; settings: ClusterSettings } | undefined;
  async function settings(): Promise<ClusterSettings> {
    const current = await facts.get();
    if (last?.facts !== current) last = { facts: current, settings: completeSettings(options, current) };
    return last.settings;
  }

  const network = new CachedAnswer(context, {
    kind: 'aks-network',
    key,
    schema: aksNetworkSchema,
    maxAge: NETWORK_MAX_AGE,
    ask: async () => readAksNetwork(arm, { settings: await settings(), dnsPrefix: last?.facts.dnsPrefix }),
  });
  return { settings, aksNetwork: ({ refresh } = {}) => (refresh ? network.refresh() : network.get()) };
}
