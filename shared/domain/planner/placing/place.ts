import { type Demand, type Draft, requiredSpreads } from './draft.ts';
import { Run } from './run.ts';

function placeLap(draft: Draft, demands: readonly Demand[]): boolean {
  let run: Run | undefined;
  let progressed = false;
  for (const demand of demands) {
    for (const variant of demand.variants) {
      if (demand.left === 0) break;
      if (!run?.continueWith(variant)) run = new Run(draft, variant);
      while (demand.left > 0 && run.placeOne(demand.id)) {
        demand.left--;
        if (variant.isRelaxed) demand.relaxed++;
        progressed = true;
      }
    }
  }
  return progressed;
}

/** Places what it can, first-fit. A pod whose rule waits for other pods is tried again once they are placed. */
export function placeDemands(draft: Draft, demands: readonly Demand[]): boolean {
  const progressed = placeLap(draft, demands);
  const waits = ({ left, strict }: Demand): boolean =>
    left > 0 && strict.rules.some(({ group }) => group.kind !== 'anti-affinity');
  for (let again = progressed; again; ) again = placeLap(draft, demands.filter(waits));
  return progressed;
}

/** The scheduler does not see a domain in which no node could be had, so such a one must hold no pod back. */
export function placeDespiteEmptyDomains(draft: Draft, demands: readonly Demand[]): void {
  const stuck = demands.filter(({ left }) => left > 0);
  let forgotten = false;
  for (const { domains, counts, division } of requiredSpreads(stuck)) {
    for (const domain of domains) {
      if (!counts.has(domain) && !division.existing().has(domain)) forgotten = domains.delete(domain);
    }
  }
  if (forgotten) placeDemands(draft, stuck);
}
