import type { Taint } from '../../../shared/api/core/meta.ts';
import type { InstanceType, Offering } from '../../../shared/domain/catalogue/instance-type.ts';
import type { Labels } from '../../../shared/domain/model/pod-shape.ts';

/** The node that a launch is to become. */
export interface Launch {
  vmName: string;
  /** Such as `1.34.3`. */
  kubernetesVersion: string;
  instanceType: InstanceType;
  offering: Offering;
  labels: Labels;
  taints: readonly Taint[];
}

/** One way of joining a cluster. It is made from settings that have already been read, and does no I/O. */
export interface Bootstrapper {
  /** The groups that this kind of cluster lets a joining kubelet act as. */
  tokenGroups: readonly string[];
  customData(launch: Launch, token: string): string;
}

export function toBase64(text: string): string {
  return Buffer.from(text).toString('base64');
}

export function minorVersion(kubernetesVersion: string): number {
  return Number(kubernetesVersion.split('.')[1]);
}
