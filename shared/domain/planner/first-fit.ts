import { costOf } from './placing/bin.ts';
import { type Draft, startDraft } from './placing/draft.ts';
import { placeDemands, placeDespiteEmptyDomains } from './placing/place.ts';
import type { PlanInput } from './types.ts';

/** `plan` begins with first-fit, so asking for its cost afterwards is free. Inputs are never changed. */
const costs = new WeakMap<PlanInput, number>();

/** Karpenter's method: the largest pod first, each node grown until no size holds it, and price looked at last. */
export function firstFit(input: PlanInput): Draft {
  const draft = startDraft(input);
  placeDemands(draft, draft.demands);
  placeDespiteEmptyDomains(draft, draft.demands);
  costs.set(input, costOf(draft.bins));
  return draft;
}

/** USD per hour for the new nodes that first-fit would buy. */
export function firstFitCost(input: PlanInput): number {
  return costs.get(input) ?? costOf(firstFit(input).bins);
}
