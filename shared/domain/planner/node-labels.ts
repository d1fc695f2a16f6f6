import type { InstanceType, Offering } from '../catalogue/instance-type.ts';
import type { Labels } from '../model/pod-shape.ts';
import type { PlanPool } from './types.ts';

/** The labels that a new node will carry. What the VM really is outranks what the pool's template says. */
export function labelsOfNewNode(
  pool: Pick<PlanPool, 'labels'>,
  type: InstanceType,
  offering: Offering,
  custom: Labels,
): Labels {
  return { ...custom, ...pool.labels, ...type.labels, ...offering.labels };
}
