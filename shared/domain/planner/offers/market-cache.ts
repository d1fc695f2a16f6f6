import { remembered } from '../../../base/memo.ts';
import type { PodShape } from '../../model/pod-shape.ts';
import type { PlanInput } from '../types.ts';
import { dimensionsOf } from '../vector.ts';
import { customLabellings } from './custom-labels.ts';
import { Market } from './market.ts';

const MARKETS_PER_CATALOGUE = 16;
/** A market that has met this many different rules is dropped, so that a long-lived process stays small. */
const MAX_SETS = 4000;

const markets = new WeakMap<object, Map<string, Market>>();
const catalogueIds = new WeakMap<object, number>();
let catalogues = 0;

/** Consolidation plans many times over the same pools, so the market is kept for as long as their sizes are. */
export function marketFor(input: PlanInput, shapes: readonly PodShape[]): Market {
  const { daemonSets, settings } = input;
  const pools = input.pools.map((pool) => ({ pool, labellings: customLabellings(pool, [...shapes, ...daemonSets]) }));
  const terms = { pools, daemonSets, dimensions: dimensionsOf(shapes), nodeFixedPrice: settings.nodeFixedPrice };
  const catalogue = input.pools[0]?.instanceTypes;
  if (!catalogue) return new Market({ ...terms, daemonSets: [] });
  const key = JSON.stringify({
    ...terms,
    pools: pools.map(({ pool: { instanceTypes, remaining: _, ...template }, labellings }) => [
      remembered(catalogueIds, instanceTypes, () => catalogues++),
      template,
      labellings,
    ]),
  });
  const kept = remembered(markets, catalogue, () => new Map<string, Market>());
  if ((kept.get(key)?.sets.count ?? 0) > MAX_SETS) kept.delete(key);
  if (!kept.has(key) && kept.size >= MARKETS_PER_CATALOGUE) kept.clear();
  return remembered(kept, key, () => new Market(terms));
}
