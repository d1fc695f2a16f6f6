/** The value under a key, made on first use. */
export function remembered<K, V>(
  cache: { get(key: K): V | undefined; set(key: K, value: V): unknown },
  key: K,
  make: () => V,
): V {
  let value = cache.get(key);
  if (value === undefined) {
    value = make();
    cache.set(key, value);
  }
  return value;
}

export type LastResults<K extends object, V> = WeakMap<K, { inputs: readonly unknown[]; value: V }>;

/** The value under a key, made again whenever one of `inputs` is another object than it was. */
export function rememberedWhile<K extends object, V>(
  cache: LastResults<K, V>,
  key: K,
  inputs: readonly unknown[],
  make: () => V,
): V {
  const last = cache.get(key);
  if (last?.inputs.every((input, i) => input === inputs[i])) return last.value;
  const value = make();
  cache.set(key, { inputs, value });
  return value;
}

/** Unlike `localeCompare`, the same on every machine. */
export function compareText(first: string, second: string): number {
  if (first === second) return 0;
  return first < second ? -1 : 1;
}
