import type { QuotaHeadroom } from './instance-type.ts';

/** From Compute's usages, which also count things that are not vCPUs. */
export function toHeadroom(usages: readonly { name: string; used: number; limit: number }[]): QuotaHeadroom {
  const left = new Map(usages.map(({ name, used, limit }) => [name.toLowerCase(), Math.max(0, limit - used)]));
  return {
    regional: left.get('cores'),
    spot: left.get('lowprioritycores'),
    families: Object.fromEntries([...left].filter(([name]) => name.includes('family'))),
  };
}

/** Whether something may now be bought that could not be before. */
export function hasGrown(before: QuotaHeadroom, after: QuotaHeadroom): boolean {
  const grew = (was = Infinity, is = Infinity): boolean => is > was;
  return (
    grew(before.regional, after.regional) ||
    grew(before.spot, after.spot) ||
    Object.entries(before.families).some(([family, was]) => grew(was, after.families[family]))
  );
}
