// Pods that select what no pool of Joiner's offers, such as an agent pool by its name.

import { remembered } from '../../shared/base/memo.ts';
import type { PodShape, Requirement } from '../../shared/domain/model/pod-shape.ts';
import { asRequirements } from '../../shared/domain/model/rules.ts';
import { plan } from '../../shared/domain/planner/plan.ts';
import type { PlanInput } from '../../shared/domain/planner/types.ts';

type Selection = Pick<PodShape, 'nodeSelector' | 'nodeTerms'>;

export interface Pin {
  /** Such as `agentpool=apps`. */
  selects: string;
  /** The pod without those rules. */
  unpinned: PodShape;
}

const PROBE: PodShape = {
  id: 'probe',
  namespace: '',
  workload: '',
  role: 'workload',
  labels: {},
  requests: { pods: 1 },
  priority: 0,
  tolerations: [{ operator: 'Exists' }],
};

function describe({ key, operator, values = [] }: Requirement): string {
  return operator === 'In' ? `${key}=${values.join('|')}` : [key, operator, ...values].join(' ');
}

function without(shape: PodShape, rules: readonly Requirement[]): PodShape {
  const isKept = (key: string): boolean => rules.every((rule) => rule.key !== key);
  const terms = shape.nodeTerms?.map((term) => term.filter(({ key }) => isKept(key)));
  return {
    ...shape,
    nodeSelector: Object.fromEntries(Object.entries(shape.nodeSelector ?? {}).filter(([key]) => isKept(key))),
    nodeTerms: terms?.every((term) => term.length > 0) ? terms : undefined,
  };
}

/** By shape id. The planner is asked, so that this cannot disagree with it. */
export function pinsOf(input: PlanInput): Map<string, Pin> {
  const bare = {
    ...input,
    demand: { [PROBE.id]: 1 },
    nodes: [],
    daemonSets: [],
    pools: input.pools.map((pool) => ({ ...pool, remaining: {} })),
    headroom: {},
    prepaid: undefined,
    settings: { ...input.settings, effort: 0 },
  };
  const answers = new Map<string, boolean>();
  const isOffered = ({ nodeSelector, nodeTerms }: Selection): boolean =>
    remembered(
      answers,
      JSON.stringify([nodeSelector, nodeTerms]),
      () => plan({ ...bare, shapes: { [PROBE.id]: { ...PROBE, nodeSelector, nodeTerms } } }).unplaced.length === 0,
    );
  const pins = new Map<string, Pin>();
  for (const shape of Object.values(input.shapes)) {
    const rules = [...asRequirements(shape.nodeSelector), ...(shape.nodeTerms?.flat() ?? [])];
    // Where no pool can grow at all, no selector is to blame.
    if (shape.role !== 'workload' || rules.length === 0 || isOffered(shape) || !isOffered({})) continue;
    const alone = rules.filter((rule) => !isOffered({ nodeTerms: [[rule]] }));
    const blamed = alone.length > 0 ? alone : rules;
    pins.set(shape.id, { selects: [...new Set(blamed.map(describe))].join(', '), unpinned: without(shape, blamed) });
  }
  return pins;
}
