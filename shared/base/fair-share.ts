/**
 * As many of the items as weigh `most` together, in their order. Namespaces take turns, so that none can crowd the
 * others out.
 */
export function fairShare<T extends { namespace: string }>(
  items: readonly T[],
  most: number,
  weightOf: (item: T) => number = () => 1,
): T[] {
  const taken = new Map<string, number>();
  const turns = items.map((item) => {
    const turn = (taken.get(item.namespace) ?? 0) + weightOf(item);
    taken.set(item.namespace, turn);
    return { item, turn };
  });
  turns.sort((a, b) => a.turn - b.turn);
  const chosen = new Set<T>();
  let left = most;
  for (const { item } of turns) {
    if (weightOf(item) > left) continue;
    left -= weightOf(item);
    chosen.add(item);
  }
  return items.filter((item) => chosen.has(item));
}

/** Those that get no share when each namespace's lightest go first. */
export function beyondFairShare<T extends { namespace: string }>(
  items: readonly T[],
  most: number,
  weightOf: (item: T) => number,
): Set<T> {
  const rest = new Set(items);
  const lightestFirst = items.toSorted((a, b) => weightOf(a) - weightOf(b));
  for (const item of fairShare(lightestFirst, most, weightOf)) rest.delete(item);
  return rest;
}
