// What users write may be as large as etcd allows, and what Joiner stores or sends may not.
import { z } from 'zod';

export const KIB = 1024;

/** As JSON. */
export function bytesOf(value: unknown): number {
  return Buffer.byteLength(JSON.stringify(value) ?? '');
}

export function shorten(text: string, most: number): string {
  return text.length > most ? `${text.slice(0, most - 1)}…` : text;
}

/** The path of the innermost field that holds most of the value. */
export function bulkOf(value: unknown): PropertyKey[] {
  if (typeof value !== 'object' || value === null) return [];
  const half = bytesOf(value) / 2;
  const [name, bulk] = Object.entries(value).find(([, part]) => bytesOf(part) > half) ?? [];
  return name === undefined ? [] : [Array.isArray(value) ? Number(name) : name, ...bulkOf(bulk)];
}

/** A schema's kind of complaint, which names the field to blame. Undefined when the value is within `limit`. */
export function sizeError(value: unknown, limit: number): z.ZodError | undefined {
  const bytes = bytesOf(value);
  if (bytes <= limit) return undefined;
  const message = `is too large: the object has ${Math.ceil(bytes / KIB)} KiB that Joiner reads, and may have ${Math.floor(limit / KIB)}`;
  return new z.ZodRealError([{ code: 'custom', path: bulkOf(value), message, input: undefined }]);
}

/** As many of the first items as fit. */
export function withinBytes<T>(items: readonly T[], limit: number): T[] {
  let left = limit;
  return items.filter((item) => {
    left -= bytesOf(item);
    return left >= 0;
  });
}
