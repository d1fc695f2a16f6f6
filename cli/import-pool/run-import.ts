import { InputError } from '../../shared/base/errors.ts';
import { normalizeLocation } from '../../shared/base/location.ts';
import { writeVerbatimYaml } from '../../shared/base/verbatim-yaml.ts';
import { type Context, ExitCode } from '../context.ts';
import { STDIN } from '../input/files.ts';
import { colorsFor, countOf, formatCost, formatPercent, printable, writeJson, writeNotices } from '../output.ts';
import { renderUnschedulable } from '../plan/render.ts';
import type { AgentPool } from './agent-pool.ts';
import type { AzureAccess } from './agent-pools-api.ts';
import type { Comparison } from './compare-cost.ts';
import { convert, type ImportedPool, type RefusedPool } from './convert.ts';
import type { ImportFlags } from './flags.ts';
import { type AgentPools, readAgentPools } from './read-pools.ts';

async function loadPools(flags: ImportFlags, context: Context, access?: AzureAccess): Promise<AgentPools> {
  const { cluster, resourceGroup, filename } = flags;
  if (cluster === undefined) {
    if (!filename && context.stdin.isTTY)
      throw new InputError('Give the pools with -f, on standard input, or with --cluster');
    return readAgentPools(filename ?? [STDIN], context.stdin);
  }
  const subscription = flags.subscription ?? context.env.AZURE_SUBSCRIPTION_ID;
  if (!resourceGroup || !subscription) throw new InputError('--cluster also needs --resource-group and --subscription');
  const { fetchAgentPools } = await import('./agent-pools-api.ts');
  return fetchAgentPools({ subscription, resourceGroup, cluster }, access);
}

function choose(pools: readonly AgentPool[], names: readonly string[] | undefined): readonly AgentPool[] {
  if (!names) return pools;
  const known = pools.map((pool) => pool.name);
  const unknown = names.filter((name) => !known.includes(name.toLowerCase()));
  if (unknown.length > 0)
    throw new InputError(`--name: there is no pool ${unknown.join(' or ')}, only ${known.join(', ')}`);
  return pools.filter((pool) => names.some((name) => name.toLowerCase() === pool.name));
}

function locationOf(asked: string | undefined, found: string | undefined): string | undefined {
  const location = asked === undefined ? found : normalizeLocation(asked);
  if (found !== undefined && location !== found)
    throw new InputError(`--location is ${location}, but the cluster is in ${found}`);
  return location;
}

function describeRefusal({ pool, reason }: RefusedPool): string {
  return `Pool ${pool} cannot be imported: ${reason}`;
}

function describeUnmapped({ old, unmapped }: ImportedPool): string {
  const lines = unmapped.map(
    ({ setting, value, advice }) =>
      `  ${setting}${value === undefined ? '' : ` (${JSON.stringify(value)})`}: ${advice}`,
  );
  return printable([`Pool ${old.name}: these settings have no exact equivalent`, ...lines, ''].join('\n'));
}

function describeComparison({ pods, currency, today, joiner, unschedulable }: Comparison, context: Context): string {
  const side = ({ nodes, costPerHour }: Comparison['today']): string =>
    `${countOf(nodes, 'node')}, ${costPerHour === undefined ? 'at an unknown price' : formatCost(costPerHour, currency)}`;
  const canCompare = pods > 0 && today.costPerHour && joiner.costPerHour !== undefined && unschedulable.length === 0;
  const change = canCompare ? (joiner.costPerHour ?? 0) / (today.costPerHour ?? 1) - 1 : 0;
  const verdict = change === 0 ? '' : ` (${formatPercent(Math.abs(change))} ${change < 0 ? 'less' : 'more'})`;
  const costs = `\nFor ${countOf(pods, 'pod')}:\n  Today        ${side(today)}\n  With Joiner  ${side(joiner)}${verdict}\n`;
  if (unschedulable.length === 0) return costs;
  return `${costs}\n${renderUnschedulable(unschedulable, colorsFor({ env: context.env, stdout: context.stderr }))}`;
}

/** The manifests go to stdout, so that they can be piped to kubectl, and everything for people goes to stderr. */
export async function runImport(flags: ImportFlags, context: Context, access?: AzureAccess): Promise<void> {
  const found = await loadPools(flags, context, access);
  const location = locationOf(flags.location, found.location);
  const results = choose(found.pools, flags.name).map((pool) => convert(pool, { location, flexible: flags.flexible }));
  const imported = results.filter((result) => 'manifests' in result);
  const refused = results.filter((result) => 'reason' in result);
  if (imported.length === 0) throw new InputError(refused.map(describeRefusal));
  const compares = flags.workloads !== undefined || flags.kubeconfig !== undefined;
  const costs = compares
    ? await (await import('./compare-cost.ts')).compareCost(imported, { ...flags, location }, context.stdin)
    : undefined;

  const items = imported.flatMap(({ manifests }) => manifests);
  if (flags.output === 'json') {
    const unmapped = imported.flatMap(({ old, unmapped }) => unmapped.map((entry) => ({ pool: old.name, ...entry })));
    writeJson(context.stdout, { apiVersion: 'v1', kind: 'List', items, unmapped, refused, cost: costs?.comparison });
  } else context.stdout.write(items.map(writeVerbatimYaml).join('---\n'));
  writeNotices(context.stderr, [...refused.map((pool) => `${describeRefusal(pool)}.`), ...(costs?.notices ?? [])]);
  for (const pool of imported) context.stderr.write(describeUnmapped(pool));
  if (costs) context.stderr.write(describeComparison(costs.comparison, context));
  if (costs?.comparison.unschedulable.length) context.exitCode = ExitCode.unplaced;
}
