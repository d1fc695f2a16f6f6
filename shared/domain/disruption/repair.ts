import { hasKubelet, isReady, type Node } from '../../api/core/node.ts';
import type { Pod } from '../../api/core/pod.ts';
import { MINUTE, SECOND } from '../../base/time.ts';
import type { NodeView } from '../model/cluster-view.ts';
import { graceOf } from './drain-step.ts';
import type { Fleet, ManagedNode } from './fleet.ts';

const POLICIES = [
  { type: 'Ready', statuses: ['False', 'Unknown'], patience: 10 * MINUTE },
  { type: 'kubernetes.azure.com/NodeHealthy', statuses: ['False'], patience: 2 * MINUTE },
];
/** When more of a pool than this is ill, the cause is likely outside its nodes, and new ones would share it. */
const MOST_ILL_PERCENT = 20;

/** How long PodDisruptionBudgets and `do-not-disrupt` hold the pods of a node that is ill but still Ready. */
const EVICTION_PATIENCE = 10 * MINUTE;
/** Time for the drain's first look, so that it takes nothing from a pod's grace period. */
const FIRST_LOOK = 15 * SECOND;

export interface Repair {
  member: ManagedNode;
  condition: NodeView['conditions'][number];
  /** Why it is not repaired though it is due, unless its VM is stopped or gone. */
  withheld?: string;
}

function illnessOf({ conditions }: NodeView): { condition: Repair['condition']; dueAt: number } | undefined {
  const found = conditions.flatMap((condition) => {
    const policy = POLICIES.find(
      ({ type, statuses }) => type === condition.type && statuses.includes(condition.status),
    );
    return policy ? [{ condition, dueAt: condition.since + policy.patience }] : [];
  });
  return found.sort((first, second) => first.dueAt - second.dueAt)[0];
}

/** A drain that still waits is not: on a dead node it may wait for ever, and a repair gives it a deadline. */
function isAsGoodAsGone({ claim: { phase, termination } }: ManagedNode, now: number): boolean {
  return phase === 'gone' || Boolean(termination?.drained) || (termination?.deadline ?? Infinity) <= now;
}

/** The nodes that the cut shows to have been ill for too long. */
export function repairsDue(fleet: Fleet): Repair[] {
  return [...fleet.pools.values()].flatMap((members) => {
    const ill = members.flatMap((member) => {
      const illness = illnessOf(member.node);
      return illness && !isAsGoodAsGone(member, fleet.facts.now) ? [{ member, ...illness }] : [];
    });
    const withheld =
      ill.length > Math.ceil((members.length * MOST_ILL_PERCENT) / 100)
        ? `${ill.length} of its pool's ${members.length} nodes are unhealthy, which is over ${MOST_ILL_PERCENT}%`
        : undefined;
    return ill
      .filter(({ dueAt }) => dueAt <= fleet.facts.view.takenAt)
      .map(({ member, condition }) => ({ member, condition, withheld }));
  });
}

/** How long the drain of an ill node may take. With no kubelet, nothing would come of waiting. */
export function timeToRepair({ status }: Node, pods: readonly Pod[]): number {
  if (!hasKubelet(status)) return 0;
  return (isReady(status) ? EVICTION_PATIENCE : FIRST_LOOK) + Math.max(0, ...pods.map(graceOf));
}
