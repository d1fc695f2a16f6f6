import { Label } from '../../api/labels.ts';
import { type NodePool, poolHash } from '../../api/node-pool.ts';
import { type LastResults, remembered, rememberedWhile } from '../../base/memo.ts';
import { MINUTE, NEVER } from '../../base/time.ts';
import { isAzureLinux2 } from '../catalogue/images/aks-images.ts';
import { imageId } from '../catalogue/images/image.ts';
import type { ClassSupply } from '../catalogue/instance-types.ts';
import type { Claim } from '../claims/claim.ts';
import { nodeLabelsOf, resolveOffering } from '../demand/orders.ts';
import type { ClusterView, NodeView } from '../model/cluster-view.ts';
import type { Labels, Requirement } from '../model/pod-shape.ts';
import { addAmounts, amountsBeyond, fitsWithin, requestsOf } from '../model/resources.ts';
import { daemonsFor, nodeMeetsAll } from '../model/rules.ts';
import { isOutsize } from '../planner/offers/daemons.ts';

const IMAGE_DRIFT = 'ImageDrift: its class has another image';

/** Time for a daemon pod to be made on a new node, or to preempt. */
const DAEMON_PATIENCE = 2 * MINUTE;

const drifts: LastResults<Claim, string | undefined> = new WeakMap();
const poolHashes = new WeakMap<NodePool, Map<string, string>>();

/** Startup taints bear only on a node's first minutes, so the pool is hashed with those that the node was given. */
function poolHashFor({ template: { startupTaints } }: Claim, pool: NodePool): string {
  const hashes = remembered(poolHashes, pool, () => new Map<string, string>());
  return remembered(hashes, JSON.stringify(startupTaints), () => poolHash(pool, startupTaints));
}

function requirementDrift(requirements: readonly Requirement[], labels: Labels): string | undefined {
  const broken = requirements.find((requirement) => !nodeMeetsAll([requirement], labels));
  return broken && `RequirementsDrifted: it no longer meets its pool's requirement on ${broken.key}`;
}

/** A size may drop out of Azure's list for a day or for good, and its VMs run on, so that alone is no drift. */
function driftOfUnlisted(
  { attempt, choice, template }: Claim,
  pool: NodePool,
  { images }: ClassSupply,
): string | undefined {
  const image = attempt?.builtFrom?.image ?? '';
  const isCurrent = images.some(({ reference }) => !differs(image, imageId(reference)));
  if (images.length > 0 && !isCurrent && !isAzureLinux2(image)) return IMAGE_DRIFT;
  const known = {
    ...template.labels,
    [Label.instanceType]: choice.instanceType,
    [Label.zone]: choice.zone,
    [Label.capacityType]: choice.capacityType,
  };
  return requirementDrift(
    pool.spec.template.spec.requirements.filter(({ key }) => Object.hasOwn(known, key)),
    known,
  );
}

/** A VM that was adopted again may not say what it was built from, and what is not known has not drifted. */
function differs(built: string | undefined, wanted: string | undefined): boolean {
  return Boolean(built && wanted) && built?.toLowerCase() !== wanted?.toLowerCase();
}

/**
 * Why the claim's node is no longer what its pool would launch, as `Reason: words` with Karpenter's reasons.
 * `kubeletIdentity` is the cluster's, as it is now.
 */
export function driftOf(
  claim: Claim,
  pool: NodePool | undefined,
  supply: ClassSupply | undefined,
  kubeletIdentity?: string,
): string | undefined {
  const inputs = [pool, supply, kubeletIdentity];
  return rememberedWhile(drifts, claim, inputs, () => findDrift(claim, pool, supply, kubeletIdentity));
}

function findDrift(
  claim: Claim,
  pool: NodePool | undefined,
  supply: ClassSupply | undefined,
  kubeletIdentity?: string,
): string | undefined {
  const built = claim.attempt?.builtFrom;
  if (!pool || !built || claim.cause === 'direct') return undefined;
  if (differs(claim.template.poolHash, poolHashFor(claim, pool)))
    return "NodePoolDrifted: its pool's template has changed";
  if (!supply || supply.notReady) return undefined;
  if (differs(built.classHash, supply.hash)) return 'NodeClassDrifted: its node class has changed';
  if (differs(built.bootstrapHash, supply.bootstrapHash)) {
    const source =
      supply.nodeClass.kind === 'AKSNodeClass' ? "the cluster's proxy or CAs have" : 'its worker config has';
    return `NodeClassDrifted: ${source} changed`;
  }
  if (differs(built.kubernetesVersion, supply.kubernetesVersion)) {
    return `K8sVersionDrift: it runs Kubernetes ${built.kubernetesVersion}, not ${supply.kubernetesVersion}`;
  }
  if (differs(built.kubeletIdentity, kubeletIdentity)) return 'KubeletIdentityDrift: the kubelet identity has changed';
  const offer = resolveOffering(supply, claim.choice);
  if (!offer) return driftOfUnlisted(claim, pool, supply);
  if (differs(built.image, imageId(offer.type.image)) && !isAzureLinux2(built.image)) return IMAGE_DRIFT;
  return requirementDrift(pool.spec.template.spec.requirements, nodeLabelsOf(claim, offer));
}

/**
 * A DaemonSet that is new, or has grown, cannot preempt pods of its own priority, so on a full node its pod would wait for
 * ever. A node that was bought with the DaemonSet in mind is left alone, since its replacement would do no better.
 * Nor would any for an outsize one, for which plans need not keep room.
 */
export function daemonDriftOf(claim: Claim, node: NodeView | undefined, view: ClusterView): string | undefined {
  if (!node?.waitingDaemon || claim.cause === 'direct' || claim.openedAt === undefined) return undefined;
  const { workload, since } = node.waitingDaemon;
  if (since < claim.openedAt + DAEMON_PATIENCE || view.takenAt < since + DAEMON_PATIENCE) return undefined;
  const daemons = daemonsFor(view.daemonSets, node.labels, claim.template.taints).filter((each) => !isOutsize(each));
  const waiting = daemons.find((daemon) => daemon.workload === workload);
  const overhead = daemons.reduce((sum, { requests }) => addAmounts(sum, requests), {});
  if (!waiting || !fitsWithin(overhead, node.allocatable)) return undefined;
  const room = amountsBeyond(node.allocatable, requestsOf(node.pods, view.shapes));
  return fitsWithin(waiting.requests, room) ? undefined : `DaemonSetDrifted: it has no room for the pod of ${workload}`;
}

export function expiresAt({ attempt, createdAt, template }: Claim): number {
  return Math.min(NEVER, (attempt?.requestedAt ?? createdAt) + template.expireAfter);
}
