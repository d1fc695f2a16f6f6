import { LastingError } from '../../base/errors.ts';
import type { Item } from '../../ports/store.ts';

const MAX_ITEM_BYTES = 2 * 1024 * 1024;
const MAX_ID_BYTES = 1023;

export function checkId(id: string): void {
  if (id === '' || /[/\\?#]| $/.test(id) || Buffer.byteLength(id) > MAX_ID_BYTES) {
    throw new LastingError('BadItem', `Cosmos does not accept the id ${JSON.stringify(id.slice(0, 200))}`);
  }
}

/** Refuses what Cosmos would refuse, with a message that names the item. `bytes` is its size as JSON. */
export function checkItem(item: Item, bytes: number): void {
  checkId(item.id);
  if (item.ttl !== undefined && !(Number.isInteger(item.ttl) && item.ttl > 0 && item.ttl < 2 ** 31)) {
    throw new LastingError('BadItem', `Item ${item.id} has the ttl ${item.ttl}, which Cosmos does not accept`);
  }
  if (bytes > MAX_ITEM_BYTES) {
    throw new LastingError('ItemTooLarge', `Item ${item.id} has ${bytes} bytes, and Cosmos allows ${MAX_ITEM_BYTES}`);
  }
}
