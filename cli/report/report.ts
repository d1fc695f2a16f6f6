import { isInForce } from '../../shared/domain/catalogue/commitments.ts';
import { estimateNote } from '../../shared/domain/catalogue/extras.ts';
import { UNPRICED } from '../../shared/domain/catalogue/prices.ts';
import { addAmounts, totalCount } from '../../shared/domain/model/resources.ts';
import { plan } from '../../shared/domain/planner/plan.ts';
import type { Plan, PlanInput, PlannedNode } from '../../shared/domain/planner/types.ts';
import { type Amount, amountOf, less } from '../cost/amounts.ts';
import { type Bill, billOf, NO_LABEL } from '../cost/bill.ts';
import { billedExisting, billedPlanned } from '../cost/billed-nodes.ts';
import { cautionsAbout, restingOnNoRequests, someOf, withoutRequests } from '../cost/cautions.ts';
import { invoiceOf, priceOfChoice, sumOf } from '../cost/invoice.ts';
import type { NodePrice } from '../cost/node-price.ts';
import { findSavings, movableOf, type Savings } from '../cost/savings.ts';
import type { Autoscaler } from '../input/workload-schemas.ts';
import { countOf, formatMoney } from '../output.ts';
import { toConsolidationReport } from '../plan/consolidation.ts';
import type { Prepared } from '../plan/plan-input.ts';
import { planWhole } from '../plan/plan-whole.ts';
import { StandingNodes } from '../plan/standing-nodes.ts';
import { type BlockerCost, blockerCosts } from './blocker-costs.ts';
import { growthOf } from './peak.ts';
import { offersSpot, savingOfRepack } from './repack.ts';

/** Past this many nodes no search would end, so the whole saving is estimated. */
const LARGE_CLUSTER = 500;

/** The result of `joiner report -o json`. Scripts rely on it, so fields may only be added. Every cost is after commitments. */
export interface CostReport extends Bill {
  currency: string;
  location: string;
  /** `planned` when the input has no Nodes, so that the cost is that of the nodes that Joiner would buy. */
  basis: 'existing' | 'planned';
  /** For the pods that run today. */
  withJoiner?: Amount & {
    saving: Amount;
    /** The part of the saving that rests on pods that lack a CPU or memory request. */
    withoutRequests: Amount & { workloads: string[] };
    /** The search stopped at its bound, and the rest of the saving is an estimate. */
    isEstimate: boolean;
    /** These three count only what the search found. */
    nodesRemoved: number;
    nodesAdded: number;
    podsMoved: number;
    /** Nodes that are not Joiner's to replace. */
    outOfReach: { reason: string; nodes: number }[];
    blockers: BlockerCost[];
  };
  /** What nodes for the waiting pods would add. */
  waiting?: Amount & { pods: number };
  /** Joiner's whole cost with every autoscaler at its maximum. */
  peak?: Amount & { autoscalers: number; addedPods: number; unplacedPods: number };
  /** What the figures rest on or leave out. */
  cautions: string[];
}

function pricesOf(nodes: readonly PlannedNode[]): NodePrice[] {
  return nodes.map(({ choice }) => priceOfChoice(choice));
}

function unplacedIn({ unplaced }: Plan): number {
  return sumOf(unplaced, ({ count }) => count);
}

/** What the nodes that the search did not get to would save, and the part of that on nodes with pods that lack requests. */
function estimateRest(
  savings: Savings,
  { options }: Prepared,
): { saving: number; unsure: number; workloads: string[] } {
  const { nodes, preview, outOfReach, blockers } = savings;
  if (preview.isComplete) return { saving: 0, unsure: 0, workloads: [] };
  const free = nodes.filter(({ node }) => !outOfReach.has(node.name) && !blockers.has(node.name));
  const lacking = new Map(free.map(({ node }) => [node.name, withoutRequests(node.pods, preview.end.shapes)]));
  const savingOn = (isUnsure: boolean): number => {
    const chosen = free.filter(({ node }) => Boolean(lacking.get(node.name)?.length) === isUnsure);
    return savingOfRepack(
      preview.end,
      new Map(chosen.map((each) => [each.node.name, movableOf(each)])),
      options.planning,
    );
  };
  const unsure = savingOn(true);
  return { saving: savingOn(false) + unsure, unsure, workloads: unsure > 0 ? [...lacking.values()].flat() : [] };
}

function cautionsAboutBill(bill: Bill, { input, catalogue }: Prepared, label: string | undefined): string[] {
  const cautions: string[] = [];
  const jobs = new Set(Object.values(input.shapes).flatMap(({ finishes, workload }) => (finishes ? workload : [])));
  const rows = bill.byWorkload.filter(({ name }) => jobs.has(name));
  if (rows.length > 0) {
    const cost = formatMoney(
      sumOf(rows, ({ costPerMonth }) => costPerMonth),
      catalogue.currency,
    );
    cautions.push(
      `Jobs count as if they ran all month, which makes ${cost} of it: ${someOf(rows.map(({ name }) => name))}.`,
    );
  }
  for (const { name, costPerHour } of bill.commitments) {
    if (costPerHour === undefined)
      cautions.push(`The cost leaves out what is paid for Commitment ${name}. Give its spec.reservation.perHour.`);
  }
  if (bill.byLabel?.every(({ kind, name }) => kind !== 'workloads' || name === NO_LABEL))
    cautions.push(`No pod or namespace has the label ${label}.`);
  return cautions;
}

function cautionsAboutPlan(result: Plan, input: PlanInput): string[] {
  const bought = new Set(result.nodes.map(({ pool, choice }) => `${pool} ${choice.instanceType}`));
  const types = input.pools.flatMap((pool) =>
    pool.instanceTypes.filter(({ name }) => bought.has(`${pool.name} ${name}`)),
  );
  const blind = withoutRequests(input.demand, input.shapes);
  const unpriced = result.nodes.flatMap(({ choice }) => (choice.price >= UNPRICED ? choice.instanceType : []));
  const unplaced = unplacedIn(result);
  return [
    blind.length > 0 &&
      `The pods of ${someOf(blind)} lack a CPU or memory request, so they seem to need less room than they use.`,
    unpriced.length > 0 && `There is no price for ${someOf(unpriced)}, so the costs shown are not real.`,
    unplaced > 0 && `The cost leaves out ${countOf(unplaced, 'pod')} that cannot be placed. joiner plan says why.`,
    estimateNote(types.flatMap(({ extras }) => extras)),
  ].filter((caution) => typeof caution === 'string');
}

export function toCostReport(prepared: Prepared, autoscalers: readonly Autoscaler[], label?: string): CostReport {
  const { subject, catalogue, options } = prepared;
  const standing = new StandingNodes(prepared);
  const { input } = standing;
  const { view } = subject;
  const { currency, location } = catalogue;
  const result = planWhole(input, view).plan;
  const [wholeInput, whole] = standing.addTo(result);
  const savings = findSavings({ ...prepared, input }, result, view.nodes.length > LARGE_CLUSTER ? 0 : undefined);
  const { preview } = savings;
  const commitments = (view.commitments ?? []).filter((commitment) => isInForce(commitment, view.takenAt));
  const terms = { commitments, table: savings.table };
  const totalOf = (...nodes: NodePrice[][]): number => invoiceOf(nodes.flat(), terms).total;

  const basis = view.nodes.length > 0 ? 'existing' : 'planned';
  const nodes = basis === 'existing' ? savings.nodes.map(billedExisting) : billedPlanned(whole, wholeInput);
  const bill = billOf(nodes, terms, input, label);
  const report: CostReport = { currency, location, basis, ...bill, cautions: [] };

  const removed = new Set(preview.removed);
  const after = [...savings.nodes.filter(({ node }) => !removed.has(node.name)), ...pricesOf(preview.added)];
  const rest = estimateRest(savings, prepared);
  const found = restingOnNoRequests(savings);
  const unsure = {
    workloads: [...new Set([...found.workloads, ...rest.workloads])].sort(),
    savingPerHour: found.savingPerHour + rest.unsure,
  };
  if (basis === 'existing') {
    const cost = amountOf(totalOf(after) - rest.saving);
    const reasons = [...savings.outOfReach.values()];
    report.withJoiner = {
      ...cost,
      saving: less(bill, cost),
      withoutRequests: { ...amountOf(unsure.savingPerHour), workloads: unsure.workloads },
      isEstimate: !preview.isComplete,
      nodesRemoved: removed.size,
      nodesAdded: preview.added.length,
      podsMoved: toConsolidationReport(savings).podsMoved,
      outOfReach: [...new Set(reasons)].map((reason) => ({
        reason,
        nodes: reasons.filter((each) => each === reason).length,
      })),
      blockers: blockerCosts(savings, options.planning, view.takenAt),
    };
    if (whole.nodes.length > 0) {
      const pods = sumOf(whole.nodes, (node) => totalCount(node.pods));
      report.waiting = { ...amountOf(totalOf(after, pricesOf(whole.nodes)) - totalOf(after)), pods };
    }
  }

  const growth = growthOf(autoscalers, view);
  if (growth.autoscalers > 0 && !growth.isTooLarge) {
    // The nodes for waiting pods are planned again, with the pods that would join them.
    const onNewNodes = result.nodes.reduce((sum, node) => addAmounts(sum, node.pods), growth.demand);
    const prepaid = input.prepaid?.without(preview.removed).with(preview.added.map(({ choice }) => choice));
    // Room that the estimate has counted as saved is not there to grow into.
    const existing = preview.isComplete ? preview.end.nodes : [];
    const grown = plan({ ...preview.end, nodes: existing, prepaid, demand: onNewNodes });
    report.peak = {
      ...amountOf(totalOf(after, pricesOf(standing.addTo(grown)[1].nodes)) - rest.saving),
      autoscalers: growth.autoscalers,
      addedPods: totalCount(growth.demand),
      unplacedPods: unplacedIn(grown),
    };
  }
  report.cautions = [
    ...new Set([
      ...cautionsAbout(savings, currency, unsure),
      ...standing.notices,
      ...cautionsAboutPlan(whole, { ...wholeInput, demand: addAmounts(input.demand, growth.demand) }),
      ...cautionsAboutBill(bill, prepared, label),
    ]),
  ];
  if (rest.saving > 0 && offersSpot(input))
    report.cautions.push(
      'The estimate buys spot nodes wherever a NodePool allows them, and Azure may take those back at any time.',
    );
  if (growth.isTooLarge)
    report.cautions.push(
      `The autoscalers allow ${countOf(totalCount(growth.demand), 'more pod')}, which is too many to price.`,
    );
  if (growth.unknown.length > 0)
    report.cautions.push(`The cost at the maximum leaves out ${someOf(growth.unknown)}, with no pod to go by.`);
  return report;
}
