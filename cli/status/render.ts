import { toAmount } from '../../shared/api/quantity.ts';
import { countOf, formatCost, formatMoney, formatNumber } from '../output.ts';
import type { PoolStatus } from './pools.ts';
import type { Status } from './read-status.ts';
import { formatFields, formatRows, formatUnread, paragraphs, relative } from './words.ts';

const UNKNOWN = 'unknown';
const GIB = 2 ** 30;
const MODES: Record<Status['mode'], string> = {
  active: 'active',
  observe: 'observe: it records decisions and acts on none',
  'adoption-only': 'adoption-only: it makes no nodes',
};

function brakeOf({ brake }: Status): string {
  if (!brake) return UNKNOWN;
  const paused = [brake.launchesPaused && 'launches', brake.disruptionPaused && 'disruption'].filter(Boolean);
  return paused.length > 0 ? `${paused.join(' and ')} PAUSED. joiner resume lifts it` : 'off';
}

function forwarderOf({ forwarder, mode, at }: Status): string {
  if (mode === 'adoption-only') return 'in this mode it sends no view of the cluster';
  if (!forwarder) return forwarder === null ? 'never heard from. Run joiner doctor' : UNKNOWN;
  const heard = `last heard ${relative(forwarder.lastHeardAt, at)}`;
  return forwarder.silent ? `SILENT, ${heard}, so nothing is being decided` : heard;
}

function ceilingsOf({ cost, ceilings: { maxVcpus, maxHourlyCost } }: Status): string {
  const { vcpus, perHour } = cost?.committed ?? {};
  const parts = [
    maxVcpus !== undefined && `${vcpus ?? UNKNOWN} of ${maxVcpus} vCPUs`,
    maxHourlyCost !== undefined &&
      `${perHour === undefined ? UNKNOWN : formatMoney(perHour)} of ${formatMoney(maxHourlyCost)} an hour`,
  ];
  return parts.filter(Boolean).join(', ') || 'none';
}

function claimsOf({ claims }: Status): string {
  if (!claims) return UNKNOWN;
  const phases = Object.entries(claims.byPhase).flatMap(([phase, n]) => (n > 0 ? `${formatNumber(n)} ${phase}` : []));
  return (phases.join(', ') || 'none') + (claims.parked?.length ? ` (${claims.parked.length} parked)` : '');
}

function queuesOf({ queues }: Status): string {
  if (!queues) return UNKNOWN;
  const sum = (field: 'active' | 'deadLetters'): number => queues.reduce((total, queue) => total + queue[field], 0);
  const advice = sum('deadLetters') > 0 ? '. Run joiner dlq list' : '';
  return `${countOf(sum('active'), 'message')} waiting, ${countOf(sum('deadLetters'), 'dead letter')}${advice}`;
}

function usageOf({ used, limits }: PoolStatus, resource: string): string {
  const format = (quantity: string): string =>
    resource === 'memory' ? `${formatNumber(toAmount(resource, quantity) / GIB)}Gi` : quantity;
  const [amount, limit] = [used, limits].map((list) => new Map(Object.entries(list ?? {})).get(resource));
  return (used ? format(amount ?? '0') : '?') + (limit === undefined ? '' : `/${format(limit)}`);
}

function poolRow(pool: PoolStatus, at: string): string[] {
  const { name, problem, backoff, costPerHour, limits } = pool;
  const usual = ['nodes', 'cpu', 'memory'];
  const others = Object.keys(limits).filter((resource) => !usual.includes(resource));
  const nextTry = backoff && (backoff.retryAt > at ? relative(backoff.retryAt, at) : 'now');
  const failing = backoff && `failing (${backoff.cause}), tries one VM ${nextTry}`;
  return [
    name,
    ...usual.map((resource) => usageOf(pool, resource)),
    costPerHour === undefined ? '?' : formatMoney(costPerHour),
    [problem ?? failing ?? 'ready', ...others.map((resource) => `${resource} ${usageOf(pool, resource)}`)].join(', '),
  ];
}

function planOf({ lastPlan, at }: Status): string {
  if (!lastPlan) return formatFields({ 'Last plan': lastPlan === null ? 'none yet' : UNKNOWN });
  const { pendingPods, purchases, waiting, withheld } = lastPlan;
  const summary = `${relative(lastPlan.at, at)}, with ${countOf(pendingPods, 'pending pod')}`;
  const held = withheld && purchases.length > 0 ? `. Nothing was bought: ${withheld}` : '';
  const bought = purchases.map((each) => [each.count, each.offering, each.pool, formatMoney(each.pricePerHour)]);
  return (
    formatFields({ 'Last plan': summary + held }) +
    paragraphs(
      formatRows([withheld ? 'WOULD BUY' : 'PLANNED', 'OFFERING', 'POOL', 'EACH/H'], bought),
      formatRows(
        ['WAITING', 'PODS', 'WHY'],
        waiting.map(({ workload, count, reason }) => [workload, count, reason]),
      ),
    )
  );
}

function disruptionOf({ disruption, at }: Status): string {
  if (!disruption) return formatFields({ 'Last disruption': UNKNOWN });
  const { lastDecision: last, moves, setbacks } = disruption;
  const held = last?.withheld ? `, but ${last.withheld}` : '';
  return (
    formatFields({
      'Last disruption': last ? `${relative(last.at, at)}. ${last.message}${held}` : 'none yet',
      'Held back': setbacks.map(
        (each) => `${each.reason} in ${each.pool}, again ${relative(each.until, at)}: ${each.cause}`,
      ),
    }) +
    formatRows(
      ['MOVE', 'PHASE', 'STARTED', 'WHAT'],
      moves.map(({ reason, phase, startedAt, message }) => [reason, phase, relative(startedAt, at), message]),
    )
  );
}

function unavailableRows({ unavailable = [], at }: Status): string[][] {
  return unavailable.map(({ family, minVcpus, where, capacityType, reason, instanceType, until }) => [
    (family ?? 'every size') + (minVcpus > 0 ? `, ${minVcpus}+ vCPUs` : ''),
    where,
    capacityType ?? 'any',
    `${reason} (${instanceType})`,
    relative(until, at),
  ]);
}

export function renderStatus(status: Status): string {
  const { cluster, mode, cost, pools, claims, queues = [], at } = status;
  return paragraphs(
    formatFields({
      Cluster: cluster,
      Mode: MODES[mode],
      Pause: brakeOf(status),
      Forwarder: forwarderOf(status),
      Cost: cost ? `${formatCost(cost.perHour)}, at list prices` : UNKNOWN,
      Ceilings: ceilingsOf(status),
      Claims: claimsOf(status),
      Queues: queuesOf(status),
    }),
    formatRows(
      ['POOL', 'NODES', 'CPU', 'MEMORY', 'COST/H', 'STATE'],
      pools.map((pool) => poolRow(pool, at)),
    ),
    formatRows(
      ['PARKED', 'PHASE', 'CAUSE'],
      (claims?.parked ?? []).map(({ name, phase, code, message }) => [name, phase, `${code}: ${message}`]),
    ),
    formatRows(['UNAVAILABLE', 'WHERE', 'CAPACITY', 'REASON', 'EXPIRES'], unavailableRows(status)),
    formatRows(
      ['QUEUE', 'WAITING', 'DEAD LETTERS'],
      queues.flatMap((each) =>
        each.active + each.deadLetters > 0 ? [[each.subscription, each.active, each.deadLetters]] : [],
      ),
    ),
    planOf(status),
    disruptionOf(status),
    formatUnread(status.unread),
  );
}
