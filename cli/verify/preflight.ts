// The stages that cost nothing. They come first, so that no VM is bought where it could not join or be deleted.
import { Kinds } from '../../shared/api/kinds.ts';
import { type NodePool, nodePoolSchema } from '../../shared/api/node-pool.ts';
import { InputError } from '../../shared/base/errors.ts';
import { MINUTE, SECOND } from '../../shared/base/time.ts';
import { readControls } from '../../shared/state/controls.ts';
import {
  type Check,
  type Finding,
  healthReportSchema,
  type Quote,
  quotesSchema,
} from '../../shared/telemetry/health.ts';
import type { Deployment, OperatorCluster } from '../deployment.ts';
import { APP_FIX, AS_OPERATOR, askApp } from '../doctor/ask-app.ts';
import { checkForwarder } from '../doctor/examine.ts';
import { checkRules, probeFunctions } from '../doctor/probe.ts';
import { formatMoney } from '../output.ts';
import { StageFailure, type Stages } from './stages.ts';

/** Of the function app's checks, those without which no node can work. */
const CLUSTER_CHECKS = ['cosmos', 'service-bus', 'cluster-settings', 'api-server', 'kubernetes-permissions', 'crds'];
const PERMISSION_CHECKS = ['azure-permissions', 'node-group-lockdown', 'key-vault'];

export const QUOTA_FIX = 'Ask for more vCPUs under Quotas in the Azure portal, or let the pool use other families.';
const REFUSAL_FIXES: Record<NonNullable<Quote['refusal']>['code'], string> = {
  quota: QUOTA_FIX,
  ceiling: 'Raise the ceiling with joiner deploy --max-vcpus or --max-hourly-cost.',
  pool: 'Correct the pool or its class, or name another with --pool. kubectl describe shows their conditions.',
  starting: "Check that the pool's class exists, and joiner dlq list for a failure to read images or prices.",
};
/** A pool that was applied a moment ago, or a new deployment, is not ready at once. */
const FIRST_START = 2 * MINUTE;
const QUOTE_EVERY = 5 * SECOND;

export interface Offer {
  model: NodePool;
  offering: string;
  costPerHour: number;
}

function passed({ status, detail, fix = '' }: Finding): string {
  if (status === 'failed') throw new StageFailure(detail, fix);
  return detail;
}

function assertChecks(checks: readonly Check[], names: readonly string[]): void {
  for (const name of names) for (const check of checks) if (check.name === name) passed(check);
}

async function assertLaunching(deployment: Deployment, mode: string | undefined): Promise<void> {
  if (mode !== 'active') {
    throw new StageFailure(
      `In ${mode} mode Joiner buys no node.`,
      'Run joiner deploy --mode active, when you want it to.',
    );
  }
  if ((await readControls(deployment)).launchesPaused) {
    throw new StageFailure('Launches are paused.', 'Run joiner resume launches.');
  }
}

async function readQuotes(deployment: Deployment, pool: string | undefined): Promise<Quote[]> {
  const deadline = deployment.clock.now() + FIRST_START;
  for (;;) {
    const { quotes } = await askApp(deployment, { quote: 'all' }, quotesSchema);
    const wanted = quotes.filter((quote) => pool === undefined || quote.pool === pool);
    if (wanted.length === 0 && pool !== undefined) throw new InputError(`--pool: Joiner knows no NodePool ${pool}`);
    const isStarting = !wanted.some(({ node }) => node) && wanted.some(({ refusal }) => refusal?.code === 'starting');
    if (!isStarting || deployment.clock.now() >= deadline) return wanted;
    await deployment.clock.sleep(QUOTE_EVERY);
  }
}

async function chooseOffer(deployment: Deployment, cluster: OperatorCluster, pool: string | undefined): Promise<Offer> {
  const quotes = await readQuotes(deployment, pool);
  const [cheapest] = quotes
    .flatMap(({ node, ...quote }) => (node ? { ...quote, ...node } : []))
    .sort((first, second) => first.costPerHour - second.costPerHour);
  if (!cheapest) {
    const refusals = quotes.flatMap(({ refusal }) => refusal ?? []);
    if (refusals.length === 0) throw new StageFailure('There is no NodePool.', 'Apply a NodePool and its class.');
    const fixes = new Set(refusals.map(({ code }) => REFUSAL_FIXES[code]));
    throw new StageFailure(refusals.map(({ message }) => message).join('\n'), [...fixes].join(' '));
  }
  const model = await cluster.get(Kinds.nodePool, { name: cheapest.pool });
  if (!model || model.metadata.uid !== cheapest.uid) {
    throw new StageFailure(
      `Your kubeconfig is not for ${deployment.options.cluster.name}: its cluster lacks the NodePool ${cheapest.pool} that Joiner sees.`,
      'Switch the context, or give --kubeconfig.',
    );
  }
  return { ...cheapest, model: nodePoolSchema.parse(model) };
}

/** The node that a trial would buy. Undefined when a stage has failed. */
export async function preflight(
  deployment: Deployment,
  cluster: OperatorCluster,
  stages: Stages,
  pool: string | undefined,
): Promise<Offer | undefined> {
  let checks: Check[] = [];
  let mode: string | undefined;
  let offer: Offer | undefined;

  async function messages(): Promise<string> {
    passed(await checkRules(deployment));
    return passed(await probeFunctions(deployment));
  }

  async function reach(): Promise<string> {
    const report = await askApp(deployment, { checks: 'all' }, healthReportSchema);
    checks = report.checks;
    mode = report.settings.MODE;
    assertChecks(checks, CLUSTER_CHECKS);
    passed(await checkForwarder(deployment));
    return 'The functions reach the API server, and the forwarder reaches them.';
  }

  async function permissions(): Promise<string> {
    await assertLaunching(deployment, mode);
    assertChecks(checks, PERMISSION_CHECKS);
    return 'The functions may create and delete VMs.';
  }

  async function capacity(): Promise<string> {
    offer = await chooseOffer(deployment, cluster, pool);
    return `Pool ${offer.model.metadata.name} can buy ${offer.offering}, at ${formatMoney(offer.costPerHour)} an hour.`;
  }

  const hasPassed =
    (await stages.run('messages', AS_OPERATOR, messages)) &&
    (await stages.run('cluster', APP_FIX, reach)) &&
    (await stages.run('permissions', AS_OPERATOR, permissions)) &&
    (await stages.run(
      'capacity',
      'Check that kubectl reaches the cluster from here, and run joiner doctor.',
      capacity,
    ));
  return hasPassed ? offer : undefined;
}
