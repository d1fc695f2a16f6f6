import { type ClassRef, classKey, classRefOf } from '../api/node-class.ts';
import type { NodeOverlay } from '../api/node-overlay.ts';
import { MINUTE } from '../base/time.ts';
import type { NodeEnvironment } from '../domain/catalogue/class-rules.ts';
import { buildInstanceTypes, type ClassSupply } from '../domain/catalogue/instance-types.ts';
import { type Mark, withMarks } from '../domain/catalogue/marks.ts';
import { withOverlays } from '../domain/catalogue/overlays.ts';
import type { PriceTable } from '../domain/catalogue/prices.ts';
import { type SizeReading, withReadings } from '../domain/catalogue/real-allocatable.ts';
import type { Discovery, Options } from '../options/types.ts';
import {
  catalogues,
  type OfferingsHead,
  offeringsHeads,
  REGION_KEY,
  type StoredCatalogue,
  type StoredQuota,
} from './catalogue.ts';
import type { Collection, StateAccess } from './collection.ts';
import { listReadings } from './real-allocatable.ts';
import { CLASSES_KEY, type ResolvedClass, type ResolvedClasses, resolvedClasses } from './resolved-classes.ts';
import { listUnavailable } from './unavailable.ts';

export type { ClassSupply };

/** Quota that could not be refreshed for this long no longer holds a launch back. */
const QUOTA_LIFETIME = 15 * MINUTE;

interface SupplyServices extends StateAccess {
  options: Options;
  discovery: Discovery;
}

interface Reading {
  catalogue: StoredCatalogue;
  classes: ResolvedClass[];
  environment: NodeEnvironment;
  /** Changes when any of the three above does. */
  stamp: string;
  marks: Mark[];
  allocatable: SizeReading[];
  quota?: StoredQuota;
}

/** What can be bought now: the stored catalogue and classes, with real allocatable, overlays and marks applied. */
export class Supply {
  readonly #services: SupplyServices;
  readonly #heads: Collection<OfferingsHead>;
  readonly #classes: Collection<ResolvedClasses>;
  #catalogue: StoredCatalogue | undefined;
  /** What has been built from the last reading with this stamp. */
  #built = { stamp: '', steps: new Map<string, { input: string; supply: ClassSupply }>() };

  constructor(services: SupplyServices) {
    this.#services = services;
    this.#heads = offeringsHeads(services);
    this.#classes = resolvedClasses(services);
  }

  /** Undefined until there is a catalogue. */
  async load(
    overlays: readonly NodeOverlay[],
  ): Promise<{ classes: Map<string, ClassSupply>; prices: PriceTable; quota?: StoredQuota } | undefined> {
    const reading = await this.#read();
    if (!reading) return undefined;
    const classes = reading.classes.map((resolved): [string, ClassSupply] => [
      classKey(classRefOf(resolved.nodeClass)),
      this.#build(resolved, reading, overlays),
    ]);
    return { classes: new Map(classes), prices: reading.catalogue.prices, quota: reading.quota };
  }

  /** At Azure's prices, without overlays. Undefined until there is a catalogue, and for a class that is not resolved. */
  async loadClass(ref: ClassRef): Promise<{ supply: ClassSupply; quota?: StoredQuota } | undefined> {
    const reading = await this.#read();
    const resolved = reading?.classes.find(({ nodeClass }) => classKey(classRefOf(nodeClass)) === classKey(ref));
    return reading && resolved && { supply: this.#build(resolved, reading, []), quota: reading.quota };
  }

  async #read(): Promise<Reading | undefined> {
    const { clock, discovery, options } = this.#services;
    const [head, classes, marks, allocatable, { location, network, nodes }] = await Promise.all([
      this.#heads.get(REGION_KEY),
      this.#classes.get(CLASSES_KEY),
      listUnavailable(this.#services),
      listReadings(this.#services),
      discovery.settings(),
    ]);
    if (!head?.value.catalogue) return undefined;
    const catalogue = await this.#catalogueOf(head.value.catalogue.digest);
    if (!catalogue) return undefined;
    const environment = {
      location,
      network,
      nodeResourceGroup: nodes.resourceGroup,
      memoryOverhead: options.nodes.memoryOverhead,
    };
    const { quota } = head.value;
    const isFresh = quota && clock.now() - quota.readAt <= QUOTA_LIFETIME;
    const stamp = JSON.stringify([catalogue.digest, classes?.value.revision, environment]);
    return {
      catalogue,
      classes: classes?.value.classes ?? [],
      environment,
      stamp,
      marks,
      allocatable,
      quota: isFresh ? quota : undefined,
    };
  }

  async #catalogueOf(digest: string): Promise<StoredCatalogue | undefined> {
    if (this.#catalogue?.digest !== digest) this.#catalogue = (await catalogues(this.#services).get(REGION_KEY))?.value;
    return this.#catalogue;
  }

  /** Each step is done again only when its own input changes, and a mark changes more often than the rest. */
  #build(resolved: ResolvedClass, reading: Reading, overlays: readonly NodeOverlay[]): ClassSupply {
    const { catalogue, environment, marks, stamp } = reading;
    const { nodeClass, hash, bootstrapHash, notReady, kubernetesVersion, images } = resolved;
    const key = classKey(classRefOf(nodeClass));
    if (this.#built.stamp !== stamp) this.#built = { stamp, steps: new Map() };

    const plain = this.#step(`plain ${key}`, '', () => {
      const instanceTypes = buildInstanceTypes(catalogue, resolved, environment);
      return { nodeClass, hash, bootstrapHash, notReady, kubernetesVersion, images, instanceTypes };
    });
    const readings = JSON.stringify(reading.allocatable);
    const real = this.#step(`real ${key}`, readings, () => ({
      ...plain,
      instanceTypes: withReadings(plain.instanceTypes, reading.allocatable, hash),
    }));
    const overlayInput = readings + JSON.stringify(overlays.map(({ metadata, spec }) => [metadata.name, spec]));
    const variant = `${overlays.length > 0} ${key}`;
    const overlaid = this.#step(`overlaid ${variant}`, overlayInput, () => ({
      ...real,
      instanceTypes: withOverlays(real.instanceTypes, overlays),
    }));
    return this.#step(`marked ${variant}`, overlayInput + JSON.stringify(marks), () => ({
      ...overlaid,
      instanceTypes: withMarks(overlaid.instanceTypes, marks),
    }));
  }

  #step(name: string, input: string, build: () => ClassSupply): ClassSupply {
    const { steps } = this.#built;
    const last = steps.get(name);
    if (last?.input === input) return last.supply;
    const supply = build();
    steps.set(name, { input, supply });
    return supply;
  }
}
