import { InputError } from '../../shared/base/errors.ts';
import type { Context } from '../context.ts';
import type { InputFlags, SetFlags } from '../input/flags.ts';
import { optionsWith, readSettings } from '../input/settings.ts';
import { colorsFor, type OutputFlags, writeJson, writeNotices } from '../output.ts';
import { readInputs, toPlanInput } from '../plan/plan-input.ts';
import { connectCluster } from '../plan/read-subject.ts';
import type { Breakdown } from './breakdown.ts';
import { listAutoscalers } from './peak.ts';
import { renderCsv, renderText } from './render.ts';
import { toCostReport } from './report.ts';

export interface ReportFlags extends InputFlags, SetFlags, OutputFlags<'csv' | 'html'> {
  by: Breakdown;
}

export async function runReport(flags: ReportFlags, context: Context): Promise<void> {
  if (!flags.filename && flags.kubeconfig === undefined) {
    throw new InputError('There is nothing to report on. Give a cluster with --kubeconfig, or manifests with -f');
  }
  const { stdin, stdout, stderr } = context;
  const options = optionsWith(readSettings(flags.set));
  const kubernetes = await connectCluster(flags.kubeconfig);
  const { subject, catalogue } = await readInputs(flags, { stdin, kubernetes });
  const prepared = toPlanInput(subject, catalogue, options);
  const { notices } = prepared;
  const live = kubernetes ? await listAutoscalers(kubernetes, notices) : [];
  writeNotices(stderr, notices);
  const report = toCostReport(prepared, [...live, ...subject.autoscalers], flags.by.label);
  if (flags.output !== 'text') writeNotices(stderr, report.cautions);

  if (flags.output === 'json') writeJson(stdout, { ...report, notices });
  else if (flags.output === 'csv') stdout.write(renderCsv(report, flags.by));
  else if (flags.output === 'html') {
    const { reportPage } = await import('../html/report-page.ts');
    // The page is passed on to people who never saw the command, so sample prices are owned up to at its top.
    const cautions = [...catalogue.notices, ...report.cautions];
    stdout.write(reportPage({ ...report, cautions }, flags.by, notices));
  } else stdout.write(renderText(report, flags.by, colorsFor(context)));
}
