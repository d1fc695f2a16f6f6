import type { Point } from '../../local/meter/timeline.ts';
import { type Outcome, summaryOf } from '../local/outcome.ts';
import { Color, type Series, timeline } from './charts.ts';
import { type Content, element, page } from './page.ts';
import { costChart, nodeChart, unplacedSection } from './sections.ts';

const HOUR_SECONDS = 3600;

function timelineSection(points: readonly Point[], currency: string): Content {
  const last = points.at(-1);
  if (!last) return undefined;
  const [unit, length] =
    last.seconds > 3 * HOUR_SECONDS ? (['hours', HOUR_SECONDS] as const) : (['minutes', 60] as const);
  const times = points.map(({ seconds }) => seconds / length);
  const charts: [string, keyof Point, Series['kind'], string][] = [
    [`VMs, in ${currency} an hour at list price`, 'costPerHour', 'level', Color.used],
    ['Pods on nodes', 'running', 'level', Color.second],
    ['Pods waiting for a node', 'waiting', 'level', Color.idle],
    ['Launches', 'launches', 'counts', Color.used],
    ['Evictions', 'evictions', 'counts', Color.idle],
  ];
  return [
    element('h2', 'Timeline'),
    charts.map(([title, figure, kind, color]) => {
      const values = points.map((point) => point[figure]);
      return [
        element('h3', title),
        values.some(Boolean) ? timeline(times, unit, { kind, color, values }) : element('p.quiet', 'None.'),
      ];
    }),
  ];
}

export function localPage(outcome: Outcome, currency: string, notices: readonly string[]): string {
  const { bill, points } = outcome.picture();
  const sections = [
    unplacedSection(outcome.unschedulable),
    nodeChart(bill, currency),
    costChart(bill, { by: 'namespace' }, currency),
    timelineSection(points, currency),
  ];
  const moment = 'Nodes and their costs are as the run ended, before commitments. Azure was simulated.';
  const answer = summaryOf({ ...outcome, unschedulable: [] }, currency).flatMap((lines) => lines.split('\n'));
  return page({ command: 'local', answer, cautions: [], sections, notices: [...notices, moment] });
}
