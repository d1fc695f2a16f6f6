import { pino } from 'pino';
import { MemoryCluster } from '../../../local/cluster/memory-cluster.ts';
import { MemoryStore } from '../../../local/cosmos/memory-store.ts';
import { samplePrices, sampleSkus } from '../../../local/sample-catalogue.ts';
import { seededRandom } from '../../../local/seeded-random.ts';
import { localSettings } from '../../../local/settings.ts';
import { VirtualClock } from '../../../local/virtual-clock.ts';
import { generateCrds } from '../../../shared/api/crds.ts';
import { TransientError } from '../../../shared/base/errors.ts';
import type { OutgoingEvent } from '../../../shared/events/events.ts';
import { parseOptions } from '../../../shared/options/parse.ts';
import type { ImageVersion } from '../../../shared/ports/arm.ts';
import type { Services } from '../../../shared/services/services.ts';
import { SUBNET } from '../api/records.ts';
import { LOCATION } from './records.ts';

/** Services around a region whose every answer a test can change, and whose every call it can fail or hold. */
export function createRig(mode = 'active') {
  const clock = new VirtualClock(Date.UTC(2026, 0, 10));
  const cluster = new MemoryCluster({ clock, random: seededRandom(1) });
  cluster.apply(generateCrds());
  const azure = {
    skus: sampleSkus(LOCATION),
    prices: samplePrices(LOCATION),
    usages: [{ name: 'cores', used: 10, limit: 100 }],
    versions: [{ name: '202512.18.0', excludeFromLatest: false }] as ImageVersion[],
    missingDefinitions: [] as string[],
    aksVersions: [] as { os: string; sku: string; version: string }[],
    subnets: [SUBNET],
  };
  const calls: string[] = [];
  const down = new Set<string>();
  const held = new Map<string, Promise<void>>();
  const published: OutgoingEvent[] = [];

  async function answer<T>(call: string, value: T) {
    calls.push(call);
    if (down.has(call)) throw new TransientError(`${call} is down`);
    const hold = held.get(call);
    held.delete(call);
    await hold;
    return value;
  }

  const network = { subnetId: SUBNET, plugin: 'azure', overlay: false, dataplane: 'azure' };
  const services = {
    clock,
    options: { ...parseOptions(localSettings()), mode },
    store: new MemoryStore({ clock }),
    kubernetes: cluster.api,
    log: pino({ level: 'silent' }),
    publish: async (...events: OutgoingEvent[]) => void published.push(...(await answer('publish', events))),
    discovery: { settings: async () => ({ location: LOCATION, network, nodes: { resourceGroup: 'MC_(a)' } }) },
    secrets: { getSecret: async () => undefined },
    prices: { listPrices: () => answer('prices', azure.prices) },
    region: {
      listSkus: () => answer('skus', azure.skus),
      listUsages: () => answer('usages', azure.usages),
      listCommunityImageVersions: (_: string, definition: string) =>
        answer('images', azure.missingDefinitions.includes(definition) ? undefined : azure.versions),
      listGalleryImageVersions: () => answer('images', azure.versions),
      listMarketplaceImageVersions: () =>
        answer(
          'images',
          azure.versions.map(({ name }) => name),
        ),
      getImageFeatures: () => answer('features', {}),
      listNodeImageVersions: () => answer('images', azure.aksVersions),
      getSubnet: (id: string) => answer('subnet', azure.subnets.includes(id) ? { id } : undefined),
    },
  } as unknown as Services;

  return {
    services,
    clock,
    cluster,
    azure,
    down,
    published,
    count: (call: string) => calls.filter((name) => name === call).length,
    sent: (type: string) => published.filter((event) => event.type === type).length,
    /** Delays the answer to the next such call until the returned function is called. */
    hold(call: string) {
      let release = () => {};
      held.set(
        call,
        new Promise((resolve) => {
          release = resolve;
        }),
      );
      return release;
    },
  };
}

export const DELIVERY = { messageId: 'm', retries: 0, traceparent: '' };
