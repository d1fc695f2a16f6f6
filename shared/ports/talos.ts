/** What a machine knows of the platform that it runs on. Text that it does not know is empty. */
export interface PlatformMetadata {
  platform: string;
  hostname: string;
  region: string;
  zone: string;
  instanceType: string;
  instanceId: string;
  providerId: string;
  spot: boolean;
  internalDns: string;
  externalDns: string;
}

/** From SMBIOS. */
export interface SystemInformation {
  manufacturer: string;
  productName: string;
  version: string;
  serialNumber: string;
  uuid: string;
  wakeUpType: string;
  skuNumber: string;
}

export interface LinkAddress {
  /** Without its prefix length. */
  address: string;
  /** A cloud's public addresses are on the link `external`. */
  link: string;
  permanent: boolean;
}

/**
 * The Talos API. `node` is a machine's IP address. Calls throw TransientError when the machine does not answer, and
 * LastingError (`TalosConfigMissing`, `TalosConfigInvalid`, `TalosForbidden`) when the talosconfig is at fault.
 */
export interface Talos {
  platformMetadata(node: string): Promise<PlatformMetadata>;
  systemInformation(node: string): Promise<SystemInformation>;
  addresses(node: string): Promise<LinkAddress[]>;
  /** The `cluster` of the talosconfig's context, if it has one. */
  clusterName(): Promise<string | undefined>;
}
