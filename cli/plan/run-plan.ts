import { InputError } from '../../shared/base/errors.ts';
import { estimateNote } from '../../shared/domain/catalogue/extras.ts';
import { describeLargeDaemon } from '../../shared/domain/planner/explain.ts';
import { firstFitCost } from '../../shared/domain/planner/first-fit.ts';
import { lowerBound } from '../../shared/domain/planner/lower-bound.ts';
import type { PlanInput, PlanSettings } from '../../shared/domain/planner/types.ts';
import { type Context, ExitCode } from '../context.ts';
import { billOf } from '../cost/bill.ts';
import { billedPlanned } from '../cost/billed-nodes.ts';
import { cautionsAbout, someOf } from '../cost/cautions.ts';
import { NO_COMMITMENTS } from '../cost/invoice.ts';
import type { InputFlags, SetFlags } from '../input/flags.ts';
import type { OutputFlags } from '../output.ts';
import { colorsFor, countOf, writeJson, writeNotices } from '../output.ts';
import { renderConsolidation, toConsolidationReport } from './consolidation.ts';
import { readPlanInput } from './plan-input.ts';
import { planWhole } from './plan-whole.ts';
import { renderReport } from './render.ts';
import { byWorkload, type PlanReport, toReport } from './report.ts';
import { StandingNodes } from './standing-nodes.ts';

export interface PlanFlags extends InputFlags, SetFlags, OutputFlags<'html'>, PlanSettings {}

const BEFORE_COMMITMENTS =
  "The nodes' cost is before commitments, and the saving after them. joiner report gives both after.";

/** What would make the figures mislead. A misspelt `resources` shows here too. */
function cautions({ demand, shapes, pools }: PlanInput, { nodes }: PlanReport): string[] {
  const notices: string[] = [];
  const idle = Object.entries(demand).filter(([id]) => !shapes[id]?.requests.cpu && !shapes[id]?.requests.memory);
  const [first, ...others] = byWorkload(Object.fromEntries(idle), shapes);
  if (first) {
    const subject =
      others.length > 0 ? `${first.workload} and ${countOf(others.length, 'other workload')}` : first.workload;
    notices.push(`The pods of ${subject} request no CPU or memory, so they seem to need no room.`);
  }
  const finishing = new Set(Object.values(shapes).flatMap(({ finishes, workload }) => (finishes ? workload : [])));
  const jobs = nodes.flatMap(({ pods }) => pods.map(({ workload }) => workload)).filter((name) => finishing.has(name));
  if (jobs.length > 0)
    notices.push(`The cost a month counts Jobs and CronJobs as if they all ran all month: ${someOf(jobs)}.`);
  const unpriced = new Set(nodes.filter((node) => node.unpriced).map((node) => node.instanceType));
  if (unpriced.size > 0) {
    notices.push(
      `The catalogue has no price for ${[...unpriced].join(', ')}, so the costs shown are not real. Give --prices, or a NodeOverlay with a price.`,
    );
  }
  const bought = new Set(nodes.map(({ nodePool, instanceType }) => `${nodePool} ${instanceType}`));
  const types = pools.flatMap((pool) => pool.instanceTypes.filter(({ name }) => bought.has(`${pool.name} ${name}`)));
  const estimates = estimateNote(types.flatMap(({ extras }) => extras));
  return estimates ? [...notices, estimates] : notices;
}

export async function runPlan(flags: PlanFlags, context: Context): Promise<void> {
  if (!flags.filename && flags.kubeconfig === undefined) {
    throw new InputError('There is nothing to plan. Give manifests with -f, or a cluster with --kubeconfig');
  }
  const prepared = await readPlanInput(flags, context.stdin);
  const standing = new StandingNodes(prepared);
  const { input, netCost } = standing;
  const { catalogue, subject } = prepared;
  const notices = [...prepared.notices, ...standing.notices];
  writeNotices(context.stderr, notices);
  const { plan: result, served, notices: unresolved } = planWhole(input, subject.view);
  const [wholeInput, wholePlan] = standing.addTo(result);
  const report = toReport(
    wholeInput,
    wholePlan,
    { lowerBound: lowerBound(served, result) + netCost, firstFit: firstFitCost(served) + netCost },
    catalogue.currency,
  );
  const savings =
    subject.view.nodes.length > 0
      ? (await import('../cost/savings.ts')).findSavings({ ...prepared, input }, result)
      : undefined;
  const warnings = [
    ...new Set([
      ...unresolved,
      ...cautions(wholeInput, report),
      ...(result.largeDaemons ?? []).map(describeLargeDaemon),
      ...(savings ? cautionsAbout(savings, catalogue.currency) : []),
      ...(savings && input.prepaid ? [BEFORE_COMMITMENTS] : []),
    ]),
  ];
  writeNotices(context.stderr, warnings);
  const consolidation = savings && toConsolidationReport(savings);
  if (flags.output === 'json') {
    const { location } = catalogue;
    writeJson(context.stdout, { ...report, consolidation, location, notices: [...notices, ...warnings] });
  } else if (flags.output === 'html') {
    const { planPage } = await import('../html/plan-page.ts');
    const bill = billOf(billedPlanned(wholePlan, wholeInput), NO_COMMITMENTS, input);
    context.stdout.write(
      planPage({ report, bill, consolidation, cautions: [...catalogue.notices, ...warnings], notices }),
    );
  } else {
    const colors = colorsFor(context);
    context.stdout.write(
      renderReport(report, colors) +
        (consolidation ? renderConsolidation(consolidation, colors, catalogue.currency) : ''),
    );
  }
  if (report.unschedulable.length > 0) context.exitCode = ExitCode.unplaced;
}
