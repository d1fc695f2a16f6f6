// Each value that pods ask of a label which a pool leaves open multiplies that pool's offers. Past a limit, such pods
// take turns, so that the others are planned as quickly as without them.
import { fairShare } from '../../base/fair-share.ts';
import { stableHash } from '../../base/hash.ts';
import { compareText, remembered } from '../../base/memo.ts';
import type { PodShape } from '../model/pod-shape.ts';
import { customLabellings, labelAskOf, openKeys } from '../planner/offers/custom-labels.ts';
import type { PlanInput } from '../planner/types.ts';

const LABELLINGS_PER_PLAN = 128;
const WAITS = 'more values of open labels are asked for than one plan takes, so it waits for its turn';

/** Shapes that ask the same of the open labels. */
interface Ask {
  key: string;
  namespace: string;
  priority: number;
  labellings: number;
  shapes: PodShape[];
}

/**
 * Half of a plan goes to the highest priorities. The rest is drawn by lot, a new one for each `turn`, so that pods which
 * can never have a node keep no others waiting.
 */
export function withLabelTurns(input: PlanInput, turn: number): PlanInput {
  const keys = new Set(input.pools.flatMap(openKeys));
  if (keys.size === 0) return input;
  const pending = Object.keys(input.demand)
    .flatMap((id) => input.shapes[id] ?? [])
    .filter(({ blocked }) => blocked === undefined);
  if (input.pools.every((pool) => customLabellings(pool, pending, input).length <= LABELLINGS_PER_PLAN + 1))
    return input;

  const asks = new Map<string, Ask>();
  for (const shape of pending) {
    const { key, labellings } = labelAskOf(shape, keys);
    if (labellings === 0) continue;
    const { namespace, priority } = shape;
    const ask = remembered(asks, key, () => ({ key, namespace, priority, labellings, shapes: [] }));
    ask.priority = Math.max(ask.priority, priority);
    ask.shapes.push(shape);
  }
  const waiting = new Set(asks.values());
  const half = LABELLINGS_PER_PLAN / 2;
  const admit = (line: Ask[]): void => {
    for (const ask of fairShare(line, half, ({ labellings }) => Math.min(half, labellings))) waiting.delete(ask);
  };
  admit([...waiting].sort((a, b) => b.priority - a.priority));
  const lots = [...waiting].map((ask) => ({ ask, lot: stableHash([turn, ask.key]) }));
  admit(lots.sort((a, b) => compareText(a.lot, b.lot)).map(({ ask }) => ask));
  const blocked = [...waiting].flatMap(({ shapes }) => shapes).map((shape) => [shape.id, { ...shape, blocked: WAITS }]);
  return { ...input, shapes: { ...input.shapes, ...Object.fromEntries(blocked) } };
}
