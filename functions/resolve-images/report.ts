import { AzureLabel } from '../../shared/api/azure-labels.ts';
import { Label } from '../../shared/api/labels.ts';
import { nodeOverlaySchema } from '../../shared/api/node-overlay.ts';
import { type StatusServices, writeStatus } from '../../shared/cluster/object-status.ts';
import { appliesLocalDns } from '../../shared/domain/catalogue/bootstrap-support.ts';
import { imageId, type ResolvedImage } from '../../shared/domain/catalogue/images/image.ts';
import { holds, invalid, readyFrom } from '../../shared/domain/model/conditions.ts';
import type { Listed } from './read-config.ts';
import type { Resolution } from './resolve-class.ts';

function imageStatus({ reference, arch, generation }: ResolvedImage): object {
  return {
    id: imageId(reference),
    requirements: [
      { key: Label.arch, operator: 'In', values: [arch] },
      { key: AzureLabel.hyperVGeneration, operator: 'In', values: [String(generation)] },
    ],
  };
}

function localDnsStateOf({ nodeClass, kubernetesVersion }: NonNullable<Resolution['resolved']>): string | undefined {
  if (nodeClass.kind !== 'AKSNodeClass') return undefined;
  return appliesLocalDns(nodeClass.spec, kubernetesVersion) ? 'Enabled' : 'Disabled';
}

export function reportClass(
  services: StatusServices,
  { kind, object, resolved, verdicts }: Listed & Resolution,
): Promise<void> {
  return writeStatus(services, kind, object, verdicts, {
    images: resolved?.images.map(imageStatus),
    kubernetesVersion: resolved?.kubernetesVersion,
    localDNSState: resolved && localDnsStateOf(resolved),
  });
}

export function reportOverlay(services: StatusServices, { kind, object }: Listed): Promise<void> {
  const { error } = nodeOverlaySchema.safeParse(object);
  const verdict = error ? invalid(error) : holds('ValidationSucceeded');
  return writeStatus(services, kind, object, [verdict, readyFrom([verdict])]);
}
