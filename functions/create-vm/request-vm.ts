import { usesTrustedLaunch } from '../../shared/api/aks-node-class.ts';
import { ZONELESS } from '../../shared/api/labels.ts';
import type { NodeClass } from '../../shared/api/node-class.ts';
import { LastingError, TransientError } from '../../shared/base/errors.ts';
import type { ClassSupply } from '../../shared/domain/catalogue/instance-types.ts';
import type { Claim } from '../../shared/domain/claims/claim.ts';
import { vmNameOf } from '../../shared/domain/claims/names.ts';
import { tagsFor, userTags } from '../../shared/domain/claims/tags.ts';
import { LEASE_MARGIN } from '../../shared/domain/claims/transitions.ts';
import { nodeLabelsOf, type ResolvedOffering } from '../../shared/domain/demand/orders.ts';
import { type Nic, type NicSpec, RequestRefused, type Tags, type Vm, type VmSpec } from '../../shared/ports/arm.ts';
import { LaunchesPaused } from '../../shared/services/guarded-ports.ts';
import type { Services } from '../../shared/services/services.ts';
import { prepareCustomData } from './bootstrap/prepare.ts';

export class UnansweredPut extends TransientError {}

interface Machine extends ResolvedOffering {
  name: string;
  tags: Tags;
  /** ARM's zone. */
  zone?: string;
  nodeClass: NodeClass;
}

type Placement = Omit<NicSpec, 'name' | 'tags' | 'acceleratedNetworking'>;

async function placementOf(
  { discovery, machines }: Pick<Services, 'discovery' | 'machines'>,
  machine: Machine,
  refresh: boolean,
): Promise<Placement> {
  const { nodeClass, name, tags, zone, type } = machine;
  if (nodeClass.kind === 'VMNodeClass') {
    const { subnetID, securityGroupID, backendPoolIDs, publicIP, ipForwarding } = nodeClass.spec;
    const publicIpId = publicIP ? (await machines.createPublicIp({ name, tags, zone })).id : undefined;
    return {
      subnetId: subnetID,
      securityGroupId: securityGroupID,
      backendPoolIds: backendPoolIDs,
      secondaryAddresses: 0,
      publicIpId,
      ipForwarding,
    };
  }
  const [{ network }, { securityGroupId, backendPoolIds }] = await Promise.all([
    discovery.settings(),
    discovery.aksNetwork({ refresh }),
  ]);
  const subnetId = nodeClass.spec.vnetSubnetID ?? network.subnetId;
  if (!subnetId)
    throw new LastingError(
      'NoSubnet',
      `Set VNET_SUBNET_ID, or vnetSubnetID in AKSNodeClass ${nodeClass.metadata.name}`,
    );
  const podsUseSubnet = network.plugin === 'azure' && !network.overlay;
  return {
    subnetId,
    securityGroupId,
    backendPoolIds,
    secondaryAddresses: podsUseSubnet ? type.reservations.maxPods - 1 : 0,
  };
}

async function createNic(services: Services, machine: Machine, refresh = false): Promise<Nic> {
  const { name, tags, type } = machine;
  const placement = await placementOf(services, machine, refresh);
  try {
    return await services.machines.createNic({
      name,
      tags,
      acceleratedNetworking: type.acceleratedNetworking,
      ...placement,
    });
  } catch (error) {
    // AKS may have removed a load balancer pool since they were cached.
    const isStaleReference = error instanceof RequestRefused && error.code === 'InvalidResourceReference';
    if (isStaleReference && !refresh) return createNic(services, machine, true);
    throw error;
  }
}

function securityOf(
  { spec }: NodeClass,
  needsTrustedLaunch = false,
): Pick<VmSpec, 'encryptionAtHost' | 'trustedLaunch'> {
  // Secure Boot stops unsigned drivers, so an image alone never turns it on.
  const forImage = needsTrustedLaunch ? { secureBoot: false, vtpm: true } : undefined;
  const { secureBoot = false, vtpm = false } = spec.security?.trustedLaunch ?? {};
  return {
    encryptionAtHost: spec.security?.encryptionAtHost,
    trustedLaunch: usesTrustedLaunch(spec) ? { secureBoot, vtpm } : forImage,
  };
}

/** Sends the PUTs of the claim's current attempt. Each is named after the attempt, so sending them again adds nothing. */
export async function requestVm(
  services: Services,
  claim: Claim,
  supply: ClassSupply,
  offer: ResolvedOffering,
): Promise<Vm> {
  const { options, machines, discovery, clock } = services;
  const { nodeClass, kubernetesVersion } = supply;
  const { type, offering } = offer;
  const name = vmNameOf(claim) ?? claim.name;
  const tags = tagsFor(options.cluster.name, claim, userTags(options.nodes.tags, nodeClass.spec.tags));
  const zone = offering.zone === ZONELESS ? undefined : offering.zone.slice(offering.zone.lastIndexOf('-') + 1);

  // Before the NIC, so that custom data that Azure would refuse leaves nothing behind.
  const customData = await prepareCustomData(services, {
    vmName: name,
    claim: claim.name,
    nodeClass,
    kubernetesVersion,
    instanceType: type,
    offering,
    labels: nodeLabelsOf(claim, offer),
    taints: [...claim.template.taints, ...claim.template.startupTaints],
  });
  const nic = await createNic(services, { ...offer, name, tags, zone, nodeClass });
  const { nodes } = await discovery.settings();
  if (clock.now() + LEASE_MARGIN > (claim.attempt?.leaseUntil ?? 0)) {
    throw new TransientError(`Too little of the launch lease of ${claim.name} is left to send its VM`);
  }
  const spec: VmSpec = {
    name,
    tags,
    size: type.name,
    zone,
    capacityType: offering.capacityType,
    image: type.image,
    plan: type.plan,
    nicId: nic.id,
    identityIds: nodes.identityIds,
    osDisk: {
      sizeGb: claim.osDiskSizeGb ?? nodeClass.spec.osDiskSizeGB,
      type: type.osDiskType,
      ephemeral: claim.osDiskSizeGb === undefined ? type.ephemeralOsDisk : undefined,
      encryptionSetId: nodes.diskEncryptionSetId,
    },
    adminUsername: nodes.adminUsername,
    sshPublicKey: nodes.sshPublicKey,
    customData,
    ultraSsd: claim.ultraSsd,
    capacityReservationGroupId: nodeClass.spec.capacityReservationGroupID,
    ...securityOf(nodeClass, type.needsTrustedLaunch),
  };
  return machines.createVm(spec).catch((error: unknown) => {
    // Neither a request that was held back nor one that was throttled will be carried out.
    if (!(error instanceof TransientError) || error instanceof LaunchesPaused || error.retryAfterMs !== undefined)
      throw error;
    throw new UnansweredPut(error.message, { cause: error });
  });
}
