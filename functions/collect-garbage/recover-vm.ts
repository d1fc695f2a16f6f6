import type { Node } from '../../shared/api/core/node.ts';
import { Kinds } from '../../shared/api/kinds.ts';
import { Label, ZONELESS } from '../../shared/api/labels.ts';
import { nodeClaimSchema } from '../../shared/api/node-claim.ts';
import { type ClassRef, classKey } from '../../shared/api/node-class.ts';
import { type NodePool, nodePoolSchema } from '../../shared/api/node-pool.ts';
import { toResources } from '../../shared/api/quantity.ts';
import { TransientError } from '../../shared/base/errors.ts';
import { remembered } from '../../shared/base/memo.ts';
import { MINUTE, NEVER } from '../../shared/base/time.ts';
import { diskTypeFor, type Extra, extrasOf, extrasPerHour, PUBLIC_IP } from '../../shared/domain/catalogue/extras.ts';
import { imageId } from '../../shared/domain/catalogue/images/image.ts';
import type { Catalogue, ClassSupply } from '../../shared/domain/catalogue/instance-types.ts';
import type { Choice, Claim, Order } from '../../shared/domain/claims/claim.ts';
import type { OwnTags } from '../../shared/domain/claims/tags.ts';
import { newClaim } from '../../shared/domain/claims/transitions.ts';
import { listPriceOf } from '../../shared/domain/claims/unrecorded-usage.ts';
import { templateOfNodeClaim } from '../../shared/domain/demand/direct-claim.ts';
import { choiceOf, nodeLabelsOf, resolveOffering, templateOf } from '../../shared/domain/demand/orders.ts';
import type { Labels } from '../../shared/domain/model/pod-shape.ts';
import { isDraining } from '../../shared/lifecycle/drain.ts';
import { terminateClaim } from '../../shared/lifecycle/terminate.ts';
import type { Vm } from '../../shared/ports/arm.ts';
import type { Services } from '../../shared/services/services.ts';
import { catalogues, REGION_KEY } from '../../shared/state/catalogue.ts';

interface Stray {
  vm: Vm;
  tags: OwnTags;
  node: Node | undefined;
  attempt: number;
}

type Placement = Pick<Choice, 'instanceType' | 'zone' | 'capacityType'>;

/** A node that has not registered gets its labels from its class, which is worth a short wait. */
const CLASS_PATIENCE = 10 * MINUTE;

const BARE_TEMPLATE: Order['template'] = {
  labels: {},
  annotations: {},
  taints: [],
  startupTaints: [],
  expireAfter: NEVER,
};

/** For a size that its class no longer offers. It still costs what Azure asks for it. */
function unofferedChoice(
  wanted: Placement,
  node: Node | undefined,
  { sizes, prices }: Catalogue,
  extras: number,
): Choice {
  const sku = sizes.find(({ name }) => name.toLowerCase() === wanted.instanceType.toLowerCase());
  const capacity = { ...(sku && { cpu: sku.vcpus * 1000, memory: sku.memory }), ...toResources(node?.status.capacity) };
  const price = listPriceOf(prices, wanted.instanceType, wanted.capacityType);
  const charge = { capacity: { ...capacity, nodes: 1 }, listPrice: price + extras };
  return { ...wanted, price, extras, family: sku?.family ?? '', vcpus: (capacity.cpu ?? 0) / 1000, charge };
}

/** The VM's own disk counts, since its class may be lost or edited, and a NodeClaim may have asked for a larger one. */
function extrasOfVm({ managedDisk }: Vm, ofClass: readonly Extra[], { prices }: Catalogue): readonly Extra[] {
  if (!managedDisk) return ofClass;
  const type = diskTypeFor({ premiumStorage: managedDisk.isPremium });
  const publicIp = ofClass.some(({ name }) => name === PUBLIC_IP);
  return extrasOf({ managedDisk: { gib: managedDisk.gib, type }, publicIp }, prices);
}

function progressOf(node: Node | undefined, now: number): Pick<Claim, 'phase' | 'registeredAt' | 'openedAt'> {
  const labels = node?.metadata.labels ?? {};
  if (labels[Label.initialized] === 'true') return { phase: 'open', registeredAt: now, openedAt: now };
  return labels[Label.registered] === 'true' ? { phase: 'registered', registeredAt: now } : { phase: 'launched' };
}

/** Only the node knows the values that were chosen for the keys that its pool leaves open. Without them it would drift. */
function chosenLabels({ spec }: NodePool, node: Node | undefined): Labels {
  const keys = new Set(spec.template.spec.requirements.map(({ key }) => key));
  return Object.fromEntries(Object.entries(node?.metadata.labels ?? {}).filter(([key]) => keys.has(key)));
}

/** Rebuilds claims from their VMs' tags, after Cosmos was emptied or restored. Make one for each sweep. */
export class VmRecovery {
  readonly #services: Services;
  readonly #pools = new Map<string, Promise<NodePool | undefined>>();
  readonly #classes = new Map<string, Promise<ClassSupply | undefined>>();
  #catalogue: Promise<Catalogue | undefined> | undefined;

  constructor(services: Services) {
    this.#services = services;
  }

  async adopt(stray: Stray): Promise<void> {
    const { vm, node } = stray;
    const claim = await this.#rebuild(stray);
    await this.#services.claims.restore(claim);
    this.#services.log.warn(
      { event: 'vm-adopted', claim: claim.name, vm: vm.name },
      `Adopted VM ${vm.name} again, since Cosmos had no record of it`,
    );
    // A node that is left half drained would take no pod again.
    if (node && isDraining(node))
      await terminateClaim(this.#services, claim.name, { reason: 'DrainResumed', message: 'its drain had begun' });
  }

  async #rebuild(stray: Stray): Promise<Claim> {
    const { vm, tags, node, attempt } = stray;
    const { discovery, clock, options } = this.#services;
    const classRef = { kind: tags['class-kind'], name: tags.class };
    const supply = await this.#classOf(classRef);
    const now = clock.now();
    const progress = progressOf(node, now);
    if (!supply && progress.phase === 'launched' && now < vm.createdAt + CLASS_PATIENCE)
      throw new TransientError(`VM ${vm.name} waits to be adopted until its class is stored again`);
    const zone = vm.zone ? `${(await discovery.settings()).location}-${vm.zone}` : ZONELESS;
    const wanted = { instanceType: vm.size, zone, capacityType: vm.capacityType };
    const offer = resolveOffering(supply, wanted);
    const catalogue = await this.#readCatalogue();
    const extras = extrasPerHour(
      { extras: extrasOfVm(vm, offer?.type.extras ?? [], catalogue) },
      options.planning.nodeFixedPrice,
    );
    const order: Order = {
      ...(await this.#originOf(stray)),
      classRef,
      reason: "Adopted again from its VM's tags.",
      choice: offer ? choiceOf(offer, extras) : unofferedChoice(wanted, node, catalogue, extras),
      fallbacks: [],
      pods: {},
      requests: {},
    };
    // It counts as bought now, since the ledger's census covers only what was there before.
    const claim = { ...newClaim(order, { name: tags.claim, createdAt: now, notBefore: now }), ...progress };
    const labels = offer ? nodeLabelsOf(claim, offer) : claim.template.labels;
    return {
      ...claim,
      attempt: {
        number: attempt,
        requestedAt: vm.createdAt,
        vmId: vm.id,
        provisioned: claim.phase === 'open',
        labels: claim.phase === 'launched' ? labels : undefined,
        builtFrom: {
          image: vm.image ? imageId(vm.image) : '',
          classHash: tags['class-hash'] ?? '',
          kubernetesVersion: tags['kubernetes-version'] ?? '',
          kubeletIdentity: tags['kubelet-identity'],
        },
      },
    };
  }

  async #originOf({ tags, node }: Stray): Promise<Pick<Order, 'pool' | 'cause' | 'nodeClaim' | 'template'>> {
    const { kubernetes } = this.#services;
    const name = tags['node-claim'];
    if (name !== undefined) {
      const object = await kubernetes.get(Kinds.nodeClaim, { name });
      const written = nodeClaimSchema.safeParse(object).data;
      const template = written ? templateOfNodeClaim(written) : BARE_TEMPLATE;
      return { cause: 'direct', nodeClaim: { name, uid: object?.metadata.uid ?? '' }, template };
    }
    const pool = tags.pool === undefined ? undefined : await this.#poolOf(tags.pool);
    const template = pool ? templateOf(pool, chosenLabels(pool, node)) : BARE_TEMPLATE;
    const poolHash = tags['pool-hash'];
    // The hash covers the startup taints that the node was launched with, which its NodeClaim still shows.
    const mirror =
      template.poolHash === poolHash ? undefined : await kubernetes.get(Kinds.nodeClaim, { name: tags.claim });
    const launched = nodeClaimSchema.safeParse(mirror).data?.spec;
    const startupTaints = launched ? (launched.startupTaints ?? []) : template.startupTaints;
    return { pool: tags.pool, cause: 'adopted', template: { ...template, startupTaints, poolHash } };
  }

  #poolOf(name: string): Promise<NodePool | undefined> {
    return remembered(
      this.#pools,
      name,
      async () => nodePoolSchema.safeParse(await this.#services.kubernetes.get(Kinds.nodePool, { name })).data,
    );
  }

  #classOf(ref: ClassRef): Promise<ClassSupply | undefined> {
    return remembered(this.#classes, classKey(ref), async () => (await this.#services.supply.loadClass(ref))?.supply);
  }

  async #readCatalogue(): Promise<Catalogue> {
    this.#catalogue ??= catalogues(this.#services)
      .get(REGION_KEY)
      .then((item) => item?.value);
    const catalogue = await this.#catalogue;
    if (!catalogue) throw new TransientError('VMs wait to be adopted until the prices are stored again');
    return catalogue;
  }
}
