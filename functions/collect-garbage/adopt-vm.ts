import type { Vm } from '../../shared/adapters/arm/port.ts';
import type { Node } from '../../shared/api/core/node.ts';
import { Kinds } from '../../shared/api/kinds.ts';
import { Label, ZONELESS } from '../../shared/api/labels.ts';
import { nodePoolSchema } from '../../shared/api/node-pool.ts';
import { toResources } from '../../shared/api/quantity.ts';
import type { Choice, Claim, Order } from '../../shared/domain/claims/claim.ts';
import { choiceOf, findOffer, nodeLabelsOf, templateOf } from '../../shared/domain/claims/orders.ts';
import type { OwnTags } from '../../shared/domain/claims/tags.ts';
import { newClaim } from '../../shared/domain/claims/transitions.ts';
import { imageId } from '../../shared/domain/images/image.ts';
import { TransientError } from '../../shared/errors.ts';
import type { Services } from '../../shared/runtime/services.ts';
import { Claims } from '../../shared/state/claims.ts';
import type { Supply } from '../../shared/state/supply.ts';
import { NEVER } from '../../shared/time.ts';

interface Stray {
  vm: Vm;
  tags: OwnTags;
  node: Node | undefined;
  attempt: number;
}

const BARE_TEMPLATE: Order['template'] = {
  labels: {},
  annotations: {},
  taints: [],
  startupTaints: [],
  expireAfter: NEVER,
};

/** For a size that its class no longer offers, so that only the node can say what it is. */
function unpricedChoice(
  wanted: Pick<Choice, 'instanceType' | 'zone' | 'capacityType'>,
  node: Node | undefined,
): Choice {
  const capacity = toResources(node?.status.capacity);
  const charge = { capacity: { ...capacity, nodes: 1 }, listPrice: 0 };
  return { ...wanted, price: 0, family: '', vcpus: (capacity.cpu ?? 0) / 1000, charge };
}

function progressOf(node: Node | undefined, now: number): Pick<Claim, 'phase' | 'registeredAt' | 'openedAt'> {
  const labels = node?.metadata.labels ?? {};
  if (labels[Label.initialized] === 'true') return { phase: 'open', registeredAt: now, openedAt: now };
  return labels[Label.registered] === 'true' ? { phase: 'registered', registeredAt: now } : { phase: 'launched' };
}

/** Rebuilds a claim from its VM's tags, after Cosmos was emptied or restored from a backup. */
export async function adoptVm(services: Services, supply: Supply, { vm, tags, node, attempt }: Stray): Promise<void> {
  const { kubernetes, discovery, clock, log } = services;
  const classRef = { kind: tags['class-kind'], name: tags.class };
  const [loaded, { location }, pool, nodeClaim] = await Promise.all([
    supply.loadClass(classRef),
    discovery.settings(),
    tags.pool === undefined ? undefined : kubernetes.get(Kinds.nodePool, { name: tags.pool }),
    tags['node-claim'] === undefined ? undefined : kubernetes.get(Kinds.nodeClaim, { name: tags['node-claim'] }),
  ]);
  const classKind = classRef.kind === Kinds.vmNodeClass.kind ? Kinds.vmNodeClass : Kinds.aksNodeClass;
  if (!loaded && (await kubernetes.get(classKind, { name: classRef.name }))) {
    throw new TransientError(`VM ${vm.name} waits to be adopted until its class and the prices are stored again`);
  }
  const wanted = {
    instanceType: vm.size,
    zone: vm.zone ? `${location}-${vm.zone}` : ZONELESS,
    capacityType: vm.capacityType,
  };
  const offer = findOffer(loaded?.supply, wanted);
  const validPool = nodePoolSchema.safeParse(pool).data;
  const order: Order = {
    pool: tags.pool,
    classRef,
    cause: tags['node-claim'] === undefined ? 'adopted' : 'direct',
    nodeClaim:
      tags['node-claim'] === undefined ? undefined : { name: tags['node-claim'], uid: nodeClaim?.metadata.uid ?? '' },
    reason: "Adopted again from its VM's tags.",
    template: { ...(validPool ? templateOf(validPool) : BARE_TEMPLATE), poolHash: tags['pool-hash'] },
    choice: offer ? choiceOf(offer) : unpricedChoice(wanted, node),
    fallbacks: [],
    pods: {},
    requests: {},
  };
  const now = clock.now();
  const claim = { ...newClaim(order, { name: tags.claim, createdAt: now, notBefore: now }), ...progressOf(node, now) };
  const builtFrom = {
    image: vm.image ? imageId(vm.image) : '',
    classHash: tags['class-hash'] ?? '',
    kubernetesVersion: tags['kubernetes-version'] ?? '',
    kubeletIdentity: tags['kubelet-identity'],
  };
  await new Claims(services).restore({
    ...claim,
    attempt: {
      number: attempt,
      requestedAt: vm.createdAt,
      vmId: vm.id,
      provisioned: claim.phase === 'open',
      labels: offer && claim.phase === 'launched' ? nodeLabelsOf(claim, offer) : undefined,
      builtFrom,
    },
  });
  log.warn(
    { event: 'vm-adopted', claim: claim.name, vm: vm.name },
    `Adopted VM ${vm.name} again, since Cosmos had no record of it`,
  );
}
