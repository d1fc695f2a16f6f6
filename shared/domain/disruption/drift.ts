import { type NodePool, poolHash } from '../../api/node-pool.ts';
import { remembered } from '../../base/memo.ts';
import { NEVER } from '../../base/time.ts';
import { isAzureLinux2 } from '../catalogue/images/aks-images.ts';
import { imageId } from '../catalogue/images/image.ts';
import type { ClassSupply } from '../catalogue/instance-types.ts';
import type { Claim } from '../claims/claim.ts';
import { nodeLabelsOf, resolveOffering } from '../demand/orders.ts';
import { nodeMeetsAll } from '../model/rules.ts';

const poolHashes = new WeakMap<NodePool, string>();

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
  const built = claim.attempt?.builtFrom;
  if (!pool || !built || claim.cause === 'direct') return undefined;
  const hash = remembered(poolHashes, pool, () => poolHash(pool));
  if (differs(claim.template.poolHash, hash)) return "NodePoolDrifted: its pool's template has changed";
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
  if (!offer) return `InstanceTypeNotFound: ${claim.choice.instanceType} is no longer offered in its zone`;
  if (differs(built.image, imageId(offer.type.image)) && !isAzureLinux2(built.image))
    return 'ImageDrift: its class has another image';
  const labels = nodeLabelsOf(claim, offer);
  const broken = pool.spec.template.spec.requirements.find((requirement) => !nodeMeetsAll([requirement], labels));
  return broken && `RequirementsDrifted: it no longer meets its pool's requirement on ${broken.key}`;
}

export function expiresAt({ attempt, createdAt, template }: Claim): number {
  return Math.min(NEVER, (attempt?.requestedAt ?? createdAt) + template.expireAfter);
}
