import { type AksNodeClassSpec, usesTrustedLaunch } from '../../api/aks-node-class.ts';
import type { NodeClass } from '../../api/node-class.ts';

/** Ubuntu with FIPS and no trusted launch is 20.04, which has cgroup v1 and no local DNS or image streaming. */
export function runsUbuntu2004(spec: AksNodeClassSpec): boolean {
  return spec.fipsMode === 'FIPS' && spec.imageFamily !== 'AzureLinux' && !usesTrustedLaunch(spec);
}

/** `Preferred` leaves the choice to checks that only AKS itself can make, so it stays off. */
export function appliesLocalDns(spec: AksNodeClassSpec): boolean {
  return spec.localDNS?.mode === 'Required' && !runsUbuntu2004(spec);
}

export function appliesArtifactStreaming(spec: AksNodeClassSpec): boolean {
  return spec.artifactStreaming?.enabled === true && !runsUbuntu2004(spec);
}

/** The fields of the class's spec that ask for something its nodes will not get. */
export function unappliedFields(nodeClass: NodeClass): string[] {
  if (nodeClass.kind !== 'AKSNodeClass') return [];
  const { spec } = nodeClass;
  const fields = [];
  if (spec.localDNS && spec.localDNS.mode !== 'Disabled' && !appliesLocalDns(spec)) fields.push('localDNS');
  if (spec.artifactStreaming?.enabled && !appliesArtifactStreaming(spec)) fields.push('artifactStreaming');
  return fields;
}
