export interface Prices {
  /** The `Items` of all Retail Prices pages for the region's VMs, disks and public IPs. Throws TransientError. */
  listPrices(location: string): Promise<unknown[]>;
}
