export interface Prices {
  /** The `Items` of all Retail Prices pages for the region's VMs. Throws TransientError. */
  listPrices(location: string): Promise<unknown[]>;
}
