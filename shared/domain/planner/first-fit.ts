import { costOf } from './placing/bin.ts';
import { type Draft, type PendingShape, requiredSpreads, startDraft } from './placing/draft.ts';
import { Placer } from './placing/placer.ts';
import type { PlanInput } from './types.ts';

/** `plan` begins with first-fit, so asking for its cost afterwards is free. Inputs are never changed. */
const costs = new WeakMap<PlanInput, number>();

/** Karpenter's method: the largest pod first, each node grown until no size holds it, and price looked at last. */
export function firstFit(input: PlanInput): Draft {
  const draft = startDraft(input);
  placePending(draft, draft.pending);
  placeDespiteEmptyDomains(draft, draft.pending);
  costs.set(input, costOf(draft.bins));
  return draft;
}

/** USD per hour for the new nodes that first-fit would buy. */
export function firstFitCost(input: PlanInput): number {
  return costs.get(input) ?? costOf(firstFit(input).bins);
}

function placeLap(draft: Draft, pending: readonly PendingShape[]): boolean {
  let placer: Placer | undefined;
  let progressed = false;
  for (const pods of pending) {
    for (const variant of pods.variants) {
      if (pods.left === 0) break;
      if (!placer?.continueWith(variant)) placer = new Placer(draft, variant);
      while (pods.left > 0 && placer.placeOne(pods.id)) {
        pods.left--;
        if (variant.isRelaxed) pods.relaxed++;
        progressed = true;
      }
    }
  }
  return progressed;
}

/** Places what it can, first-fit. A pod whose rule waits for other pods is tried again once they are placed. */
export function placePending(draft: Draft, pending: readonly PendingShape[]): boolean {
  const progressed = placeLap(draft, pending);
  const waits = ({ left, strict }: PendingShape): boolean =>
    left > 0 && strict.rules.some(({ group }) => group.kind !== 'anti-affinity');
  for (let again = progressed; again; ) again = placeLap(draft, pending.filter(waits));
  return progressed;
}

/** The scheduler does not see a domain in which no node could be had, so such a one must hold no pod back. */
export function placeDespiteEmptyDomains(draft: Draft, pending: readonly PendingShape[]): void {
  const stuck = pending.filter(({ left }) => left > 0);
  let forgotten = false;
  for (const { domains, counts, domainMap } of requiredSpreads(stuck)) {
    for (const domain of domains) {
      if (!counts.has(domain) && !domainMap.existing().has(domain)) forgotten = domains.delete(domain);
    }
  }
  if (forgotten) placePending(draft, stuck);
}
