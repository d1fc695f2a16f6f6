import { nameOf } from '../../shared/base/resource-id.ts';
import { invalid } from './protocol.ts';

/** Azure keeps a subnet's first four addresses and its last. */
const RESERVED = 5;
const FIRST_HOST = 4;

function toAddress(number: number): string {
  return [24, 16, 8, 0].map((shift) => (number >>> shift) & 255).join('.');
}

export class Subnet {
  readonly id: string;
  readonly #base: number;
  readonly #taken = new Set<string>();
  readonly #freed: string[] = [];
  #next = FIRST_HOST;
  /** How many addresses the simulated NICs may hold. */
  capacity = 2 ** 16 - RESERVED;

  /** The first is 10.224.0.0, as in AKS, and the others follow. */
  constructor(id: string, index: number) {
    this.id = id;
    this.#base = 0x0a_e0_00_00 + index * 2 ** 16;
  }

  take(count: number): string[] {
    if (this.#taken.size + count > this.capacity) {
      const message = `Subnet ${nameOf(this.id)} with address prefix ${this.#prefix()} does not have enough capacity for ${count} IP addresses.`;
      throw invalid(message, 'SubnetIsFull');
    }
    const addresses = Array.from({ length: count }, () => this.#freed.pop() ?? toAddress(this.#base + this.#next++));
    for (const address of addresses) this.#taken.add(address);
    return addresses;
  }

  release(addresses: readonly string[]): void {
    for (const address of addresses) if (this.#taken.delete(address)) this.#freed.push(address);
  }

  /** The smallest prefix that holds the capacity, with what is left over shown as used by others. */
  render(): object {
    const length = 2 ** this.#hostBits() - RESERVED - this.capacity + this.#taken.size;
    const ipConfigurations = Array.from({ length }, (_, index) => ({ id: `${this.id}/ipConfigurations/${index}` }));
    const properties = { provisioningState: 'Succeeded', addressPrefix: this.#prefix(), ipConfigurations };
    return { id: this.id, name: nameOf(this.id), properties };
  }

  #hostBits(): number {
    return Math.ceil(Math.log2(this.capacity + RESERVED));
  }

  #prefix(): string {
    return `${toAddress(this.#base)}/${32 - this.#hostBits()}`;
  }
}
