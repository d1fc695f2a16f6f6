import type { PodShape } from '../../../shared/domain/model/pod-shape.ts';
import type { SchedulerCache } from './cache.ts';
import type { NodeState, Resident } from './node-state.ts';
import type { Waiting } from './pod-group.ts';

export interface Preemption {
  node: NodeState;
  victims: Resident[];
  /** Victims whose PodDisruptionBudget would not let them go. */
  violations: number;
}

type IsGuarded = (resident: Resident) => boolean;

function lowerThan(shape: PodShape, node: NodeState): Resident[] {
  return [...node.residents.values()].filter((resident) => resident.shape.priority < shape.priority);
}

/** Takes every lower pod off the node, then puts back all that can stay: the guarded first, then the highest. */
function preemptionOn(
  node: NodeState,
  waiting: Waiting,
  cache: SchedulerCache,
  isGuarded: IsGuarded,
): Preemption | undefined {
  const { shape } = waiting.group;
  const isNominee = waiting.nominatedTo === node;
  const count = (resident: Resident, change: number): void => {
    node.count(resident.shape, change);
    cache.topology.count(node, resident, change);
  };
  const fits = (): boolean =>
    node.hasRoomFor(shape, isNominee) &&
    cache.topology.rulesOf(shape).filters.every((filter) => filter(node, isNominee));

  const lower = lowerThan(shape, node);
  for (const resident of lower) count(resident, -1);
  if (!fits()) {
    for (const resident of lower) count(resident, 1);
    return undefined;
  }
  const guarded = new Set(lower.filter(isGuarded));
  lower.sort((a, b) => Number(guarded.has(b)) - Number(guarded.has(a)) || b.shape.priority - a.shape.priority);
  const victims: Resident[] = [];
  for (const resident of lower) {
    count(resident, 1);
    if (fits()) continue;
    count(resident, -1);
    victims.push(resident);
  }
  for (const victim of victims) count(victim, 1);
  if (victims.length === 0) return undefined;
  return { node, victims, violations: victims.filter((victim) => guarded.has(victim)).length };
}

function highestOf({ victims }: Preemption): number {
  return Math.max(...victims.map(({ shape }) => shape.priority));
}

/** The pod has preempted already, and its victims have yet to go. */
export function awaitsVictims({ nominatedTo, group }: Waiting): boolean {
  if (!nominatedTo || !group.admits(nominatedTo)) return false;
  return lowerThan(group.shape, nominatedTo).some(({ isTerminating }) => isTerminating);
}

/** The node on which the pod does least harm: by broken budgets, by the highest victim, then by their number. */
export function findPreemption(waiting: Waiting, cache: SchedulerCache, isGuarded: IsGuarded): Preemption | undefined {
  const { group } = waiting;
  if (!cache.holdsLowerThan(group.shape.priority)) return undefined;
  const [best] = [...cache.nodes.values()]
    .filter((node) => group.admits(node))
    .flatMap((node) => preemptionOn(node, waiting, cache, isGuarded) ?? [])
    .sort((a, b) => a.violations - b.violations || highestOf(a) - highestOf(b) || a.victims.length - b.victims.length);
  return best;
}
