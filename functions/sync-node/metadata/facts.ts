import type { LinkAddress, PlatformMetadata, SystemInformation } from '../../../shared/ports/talos.ts';

/** What is known of a node's machine, from ARM or from Talos, before any rule is applied. */
export interface Facts {
  platform: PlatformMetadata;
  system: SystemInformation;
  /** The node's own addresses, best first. */
  internalIps: string[];
  links: LinkAddress[];
  /** Used unless the rules name the cluster. */
  clusterName?: string;
}

export type Variables = PlatformMetadata & SystemInformation;

export const NO_PLATFORM: PlatformMetadata = {
  platform: '',
  hostname: '',
  region: '',
  zone: '',
  instanceType: '',
  instanceId: '',
  providerId: '',
  spot: false,
  internalDns: '',
  externalDns: '',
};

export const NO_SYSTEM: SystemInformation = {
  manufacturer: '',
  productName: '',
  version: '',
  serialNumber: '',
  uuid: '',
  wakeUpType: '',
  skuNumber: '',
};

/** A template's variables, by the names that Talos's Go structs give them. */
export const VARIABLES: ReadonlyMap<string, keyof Variables> = new Map([
  ['Platform', 'platform'],
  ['Hostname', 'hostname'],
  ['Region', 'region'],
  ['Zone', 'zone'],
  ['InstanceType', 'instanceType'],
  ['InstanceID', 'instanceId'],
  ['ProviderID', 'providerId'],
  ['Spot', 'spot'],
  ['InternalDNS', 'internalDns'],
  ['ExternalDNS', 'externalDns'],
  ['Manufacturer', 'manufacturer'],
  ['ProductName', 'productName'],
  ['Version', 'version'],
  ['SerialNumber', 'serialNumber'],
  ['UUID', 'uuid'],
  ['WakeUpType', 'wakeUpType'],
  ['SKUNumber', 'skuNumber'],
]);

/** Selectors and overrides name a platform field in any letter case. */
export function platformField(name: string): keyof PlatformMetadata | undefined {
  const fields = Object.keys(NO_PLATFORM) as (keyof PlatformMetadata)[];
  return fields.find((field) => field.toLowerCase() === name.toLowerCase());
}

export const PlatformLabel = {
  platform: 'node.cloudprovider.kubernetes.io/platform',
  lifecycle: 'node.cloudprovider.kubernetes.io/lifecycle',
  clusterName: 'node.cloudprovider.kubernetes.io/clustername',
} as const;
