import type { AksNodeClassSpec } from '../../api/aks-node-class.ts';
import type { NodeClass } from '../../api/node-class.ts';
import { runsUbuntu2004 } from './images/aks-images.ts';

/** `Preferred` leaves the choice to checks that only AKS itself can make, so it stays off. */
export function appliesLocalDns(spec: AksNodeClassSpec, kubernetesVersion: string): boolean {
  return spec.localDNS?.mode === 'Required' && !runsUbuntu2004(spec, kubernetesVersion);
}

export function appliesArtifactStreaming(spec: AksNodeClassSpec, kubernetesVersion: string): boolean {
  return spec.artifactStreaming?.enabled === true && !runsUbuntu2004(spec, kubernetesVersion);
}

/** The fields of the class's spec that ask for something its nodes will not get. */
export function unappliedFields(nodeClass: NodeClass, kubernetesVersion: string): string[] {
  if (nodeClass.kind !== 'AKSNodeClass') return [];
  const { spec } = nodeClass;
  const fields = [];
  if (spec.localDNS && spec.localDNS.mode !== 'Disabled' && !appliesLocalDns(spec, kubernetesVersion))
    fields.push('localDNS');
  if (spec.artifactStreaming?.enabled && !appliesArtifactStreaming(spec, kubernetesVersion))
    fields.push('artifactStreaming');
  return fields;
}
