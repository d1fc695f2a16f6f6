import type { RunFigures } from '../../local/meter/run-meter.ts';
import type { Point } from '../../local/meter/timeline.ts';
import type { World } from '../../local/world.ts';
import { classKey } from '../../shared/api/node-class.ts';
import { readCluster } from '../../shared/cluster/read-cluster.ts';
import { applyCommitments, type CommitmentUse, isInForce } from '../../shared/domain/catalogue/commitments.ts';
import { estimateNote } from '../../shared/domain/catalogue/extras.ts';
import type { PriceTable } from '../../shared/domain/catalogue/prices.ts';
import { vmNameOf } from '../../shared/domain/claims/names.ts';
import { movablePods } from '../../shared/domain/demand/existing-nodes.ts';
import { resolveOffering } from '../../shared/domain/demand/orders.ts';
import type { CapacityType } from '../../shared/domain/model/capacity-types.ts';
import { type ClusterView, waitingPodCount } from '../../shared/domain/model/cluster-view.ts';
import { totalCount } from '../../shared/domain/model/resources.ts';
import { readLastPlan } from '../../shared/state/last-plan.ts';
import { type Bill, billOf } from '../cost/bill.ts';
import { NO_COMMITMENTS, priceOfChoice } from '../cost/invoice.ts';
import { countOf, formatCost, formatMoney, formatTable, printable, roundMoney } from '../output.ts';
import { describeUse, roundedUses } from '../plan/commitments.ts';
import { byWorkload } from '../plan/report.ts';

const WORKLOADS_SHOWN = 3;

export interface Outcome {
  /** Daemon pods are not counted. */
  pods: { running: number; pending: number };
  nodes: {
    name: string;
    nodePool?: string;
    instanceType: string;
    zone: string;
    capacityType: CapacityType;
    pricePerHour: number;
    extrasPerHour: number;
    pods: { workload: string; count: number }[];
  }[];
  unschedulable: { workload: string; count: number; reason: string }[];
  /** What the simulated Azure holds. */
  vms: number;
  /** VMs and extras, before commitments. */
  costPerHour: number;
  /** With commitments: the part of that which they cover, and how much of each is used. */
  prepaidPerHour?: number;
  commitments?: CommitmentUse[];
  deadLetters: number;
  /** False when nodes were still coming or going at the time limit. */
  settled: boolean;
  run?: RunFigures;
  notices: string[];
  /** With `--faults`: how many of each kind were injected. */
  faults?: Record<string, number>;
  /** What only the page shows. */
  picture(): { bill: Bill; points: Point[] };
}

function coverOf(
  view: ClusterView,
  nodes: Outcome['nodes'],
  prices: PriceTable | undefined,
): Pick<Outcome, 'prepaidPerHour' | 'commitments'> {
  const inForce = (view.commitments ?? []).filter((commitment) => isInForce(commitment, view.takenAt));
  if (!prices || inForce.length === 0) return {};
  const { vms, commitments } = applyCommitments(
    inForce,
    nodes.map((node) => ({ ...node, price: node.pricePerHour })),
    prices,
  );
  return {
    prepaidPerHour: roundMoney(vms.reduce((sum, vm) => sum + vm.prepaidPerHour, 0)),
    commitments: roundedUses(commitments),
  };
}

/** Reads the end of a run from the cluster and the simulated Azure. Claims supply only the prices. */
export async function readOutcome({ services, azure, broker, meter }: World, settled: boolean): Promise<Outcome> {
  const { view } = await readCluster(services.kubernetes, services.clock.now());
  const claims = new Map((await services.claims.listLive()).map((claim) => [vmNameOf(claim), claim]));
  const nodes = view.nodes.flatMap((node) => {
    const claim = claims.get(node.name);
    if (!claim) return [];
    const { instanceType, zone, capacityType, price, extras = 0 } = claim.choice;
    const pods = byWorkload(movablePods(node, view.shapes), view.shapes);
    return {
      name: node.name,
      nodePool: claim.pool,
      instanceType,
      zone,
      capacityType,
      pricePerHour: price,
      extrasPerHour: extras,
      pods,
    };
  });
  const supply = await services.supply.load(view.overlays);
  const estimates = estimateNote(
    [...claims.values()].flatMap(
      ({ classRef, choice }) => resolveOffering(supply?.classes.get(classKey(classRef)), choice)?.type.extras ?? [],
    ),
  );
  const waiting = (await readLastPlan(services))?.waiting ?? [];
  return {
    pods: {
      running: view.nodes.reduce((sum, node) => sum + totalCount(movablePods(node, view.shapes)), 0),
      pending: waitingPodCount(view),
    },
    nodes: nodes
      .sort((a, b) => b.pricePerHour - a.pricePerHour || (a.name < b.name ? -1 : 1))
      .map((node) => ({ ...node, extrasPerHour: roundMoney(node.extrasPerHour) })),
    unschedulable: waiting
      .filter(({ outcome }) => outcome !== 'node-on-its-way')
      .map(({ workload, count, reason }) => ({ workload, count, reason })),
    vms: azure.inventory().vms.length,
    costPerHour: roundMoney(nodes.reduce((sum, node) => sum + node.pricePerHour + node.extrasPerHour, 0)),
    ...coverOf(view, nodes, supply?.prices),
    deadLetters: broker.deadLetters().length,
    settled,
    run: meter?.figures(),
    notices: estimates ? [estimates] : [],
    picture() {
      const billed = view.nodes.flatMap(({ name, capacity, allocatable, pods }) => {
        const claim = claims.get(name);
        if (!claim) return [];
        const price = priceOfChoice({ ...claim.choice, extras: claim.choice.extras ?? 0 });
        return { ...price, name, pool: claim.pool ?? '(no pool)', capacity, allocatable, pods };
      });
      return { bill: billOf(billed, NO_COMMITMENTS, view), points: meter?.timeline(view.takenAt) ?? [] };
    },
  };
}

function describePods(pods: Outcome['nodes'][number]['pods']): string {
  const shown = pods.slice(0, WORKLOADS_SHOWN).map(({ workload, count }) => `${count} × ${workload}`);
  const more = pods.length - WORKLOADS_SHOWN;
  return [...shown, ...(more > 0 ? [countOf(more, 'more workload')] : [])].join(', ');
}

function describeRun(
  { hours, vmCost, launches, evictions, podsLost, secondsDown, podSecondsWaiting }: RunFigures,
  currency: string,
): string {
  const length = hours < 2 ? countOf(Math.round(hours * 60), 'minute') : countOf(Number(hours.toFixed(1)), 'hour');
  return [
    `In ${length}: ${formatMoney(vmCost, currency)} for ${countOf(launches, 'VM')}, and pods waited ${countOf(podSecondsWaiting, 'second')} in all for a node.`,
    `${countOf(evictions, 'eviction')}, ${countOf(podsLost, 'pod')} lost, ${countOf(secondsDown, 'second')} with a workload down.`,
  ].join('\n');
}

export function summaryOf(outcome: Outcome, currency: string): string[] {
  const {
    pods,
    nodes,
    unschedulable,
    costPerHour,
    deadLetters,
    settled,
    run,
    prepaidPerHour,
    commitments = [],
  } = outcome;
  const lines = [
    `${countOf(pods.running, 'pod')} running on ${countOf(nodes.length, 'node')}: ${formatCost(costPerHour, currency)}.`,
    prepaidPerHour && `Of that, ${formatMoney(prepaidPerHour, currency)} an hour is prepaid.`,
    ...commitments.map((use) => describeUse(use, currency)),
    run && describeRun(run, currency),
    pods.pending > 0 && `${countOf(pods.pending, 'pod')} pending.`,
    ...unschedulable.map(({ workload, count, reason }) => `  ${count} × ${workload}: ${reason}`),
    deadLetters > 0 && `${countOf(deadLetters, 'message')} dead-lettered.`,
    !settled && 'The run had not settled when it ended.',
  ];
  return lines.filter((line) => typeof line === 'string');
}

export function renderOutcome(outcome: Outcome, currency = 'USD'): string {
  const { nodes, faults } = outcome;
  const rows = nodes.map((node) => [
    node.name,
    node.instanceType,
    node.zone,
    node.capacityType,
    formatMoney(node.pricePerHour + node.extrasPerHour, currency),
    describePods(node.pods),
  ]);
  const lines = [
    faults && `\n${formatTable(['FAULT', 'INJECTED'], Object.entries(faults), ['INJECTED'])}`,
    rows.length > 0 && `\n${formatTable(['NODE', 'SIZE', 'ZONE', 'CAPACITY', 'PER HOUR', 'PODS'], rows, ['PER HOUR'])}`,
    ...summaryOf(outcome, currency),
  ];
  return `${printable(lines.filter(Boolean).join('\n'))}\n`;
}
