import { pino } from 'pino';
import { LOCAL, LOCAL_CA_CERTIFICATE, LOCAL_SSH_PUBLIC_KEY } from '../../local/azure/identities.ts';
import type { ClusterShape } from '../../local/azure/managed-cluster.ts';
import { SimulatedAzure } from '../../local/azure/simulated-azure.ts';
import { MemoryCluster } from '../../local/cluster/memory-cluster.ts';
import { MemoryStore } from '../../local/cosmos/memory-store.ts';
import { samplePrices, sampleSkus } from '../../local/sample-catalogue.ts';
import { seededRandom } from '../../local/seeded-random.ts';
import { localSettings } from '../../local/settings.ts';
import { VirtualClock } from '../../local/virtual-clock.ts';
import { parseOptions } from '../../shared/options/parse.ts';
import type { KubernetesEvent } from '../../shared/ports/kubernetes.ts';
import { Claims } from '../../shared/state/claims.ts';

export const LOCATION = 'westeurope';
export const CATALOGUE = { location: LOCATION, skus: sampleSkus(LOCATION), prices: samplePrices(LOCATION) };

export const SELF_MANAGED = {
  CLUSTER_KIND: 'self-managed',
  CLUSTER_ENDPOINT: 'https://api.cluster.invalid:6443',
  CLUSTER_CA_CERT: LOCAL_CA_CERTIFICATE,
  LOCATION,
  AZURE_NODE_RESOURCE_GROUP: LOCAL.nodeResourceGroup,
  SSH_PUBLIC_KEY: LOCAL_SSH_PUBLIC_KEY,
};

/** Stand-ins for work on single nodes. `skip` moves Joiner's time alone, so no controller touches a Node meanwhile. */
export function createNodeRig(settings: Record<string, string> = {}, shape?: ClusterShape) {
  const still = new VirtualClock();
  let now = still.now();
  const skip = (ms: number) => {
    now += ms;
  };
  const clock = { now: () => now, sleep: async (ms: number) => skip(ms) };
  const random = seededRandom(5);
  const options = parseOptions(localSettings({ BOOTSTRAP_TOKEN_MODE: 'per-launch', ...settings }));
  const azure = new SimulatedAzure({ clock, random, ...CATALOGUE, cluster: shape });
  const cluster = new MemoryCluster({ clock: still, random });
  const events: KubernetesEvent[] = [];
  const store = new MemoryStore({ clock });
  const services = {
    ...azure.connect(options),
    options,
    clock,
    random,
    kubernetes: cluster.api,
    store,
    claims: new Claims({ store, clock }),
    log: pino({ enabled: false }),
    recordEvent: async (event: KubernetesEvent) => void events.push(event),
  };
  const armCalls = () => [...azure.calls.values()].reduce((sum, count) => sum + count, 0);
  return { services, azure, cluster, events, skip, armCalls };
}

/** The same port, with `before` run ahead of each call of one method. */
export function intercepting<Port extends object>(port: Port, method: keyof Port, before: () => unknown): Port {
  return new Proxy(port, {
    get(target, name) {
      const member = Reflect.get(target, name).bind(target);
      if (name !== method) return member;
      return async (...args: unknown[]) => {
        await before();
        return member(...args);
      };
    },
  });
}
