import { classHash, classKey, classRefOf, type NodeClass } from '../../api/node-class.ts';
import type { NodeOverlay } from '../../api/node-overlay.ts';
import { InputError } from '../../base/errors.ts';
import { normalizeLocation } from '../../base/location.ts';
import { remembered } from '../../base/memo.ts';
import { NEVER } from '../../base/time.ts';
import type { NodeEnvironment } from './class-rules.ts';
import { type ResolvedImage, referenceTo } from './images/image.ts';
import { imageRequestOf, kubeletVersionOf } from './images/image-request.ts';
import { buildInstanceTypes, type Catalogue, type ClassSupply } from './instance-types.ts';
import { withOverlays } from './overlays.ts';
import { hasPrices, readPrices } from './prices.ts';
import { readSizes } from './skus.ts';

export type { ClassSupply };

export interface OfflineInput {
  skus: readonly unknown[];
  prices: readonly unknown[];
  location: string;
  classes: readonly NodeClass[];
  overlays: readonly NodeOverlay[];
  kubernetesVersion?: string;
  /** Decides which prices are in effect. Without it, the latest ones are. */
  now?: number;
  /** What is known of the cluster. The rest is assumed. */
  memoryOverhead?: number;
  network?: Partial<NodeEnvironment['network']>;
}

const ASSUMED_KUBERNETES_VERSION = '1.34.0';
const ASSUMED_CLUSTER: Omit<NodeEnvironment, 'location'> = {
  memoryOverhead: 0.075,
  network: { plugin: 'azure', overlay: true, dataplane: 'cilium' },
  // AKS's DaemonSets ask only that a node has the label made from it.
  nodeResourceGroup: 'unknown',
};
const PROBLEMS_SHOWN = 5;

const hashes = new WeakMap<NodeClass, string>();

function readCatalogue({ skus, prices, location, now = NEVER }: OfflineInput): Catalogue {
  const sizes = readSizes(skus, location);
  const table = readPrices(prices, location, now);
  const problems = [...sizes.problems, ...table.problems];
  const more = problems.length - PROBLEMS_SHOWN;
  if (problems.length > 0)
    throw new InputError([...problems.slice(0, PROBLEMS_SHOWN), ...(more > 0 ? [`and ${more} more`] : [])]);
  if (sizes.value.length === 0) throw new InputError(`The SKU list has no VM size that can be a node in ${location}`);
  if (!hasPrices(table.value)) throw new InputError(`The price list has no price of a Linux VM in ${location}`);
  return { sizes: sizes.value, prices: table.value };
}

/** With no gallery to ask, every image is taken to exist. */
function assumedImages(nodeClass: NodeClass, kubernetesVersion: string): ResolvedImage[] {
  const { candidates, pin = 'latest' } = imageRequestOf(nodeClass, kubernetesVersion);
  return candidates.map(({ source, ...needs }) => ({
    reference: source.kind === 'fixed' ? source.reference : referenceTo(source, pin),
    ...needs,
  }));
}

/** What each class could run, by class key, from SKU and price lists alone. Throws InputError when they are bad. */
export function offlineSupply(input: OfflineInput): Map<string, ClassSupply> {
  const catalogue = readCatalogue(input);
  const assumed = ASSUMED_CLUSTER.network;
  const { plugin = assumed.plugin, overlay = assumed.overlay, dataplane = assumed.dataplane } = input.network ?? {};
  const environment = {
    ...ASSUMED_CLUSTER,
    location: normalizeLocation(input.location),
    memoryOverhead: input.memoryOverhead ?? ASSUMED_CLUSTER.memoryOverhead,
    network: { plugin, overlay, dataplane },
  };
  return new Map(
    input.classes.map((nodeClass) => {
      const kubernetesVersion = kubeletVersionOf(nodeClass, input.kubernetesVersion ?? ASSUMED_KUBERNETES_VERSION);
      const resolved = { nodeClass, images: assumedImages(nodeClass, kubernetesVersion) };
      const instanceTypes = withOverlays(buildInstanceTypes(catalogue, resolved, environment), input.overlays);
      return [
        classKey(classRefOf(nodeClass)),
        {
          ...resolved,
          kubernetesVersion,
          instanceTypes,
          // Only nodes that exist are compared with it, and the first one takes a while to work out.
          get hash() {
            return remembered(hashes, nodeClass, () => classHash(nodeClass));
          },
        },
      ];
    }),
  );
}
