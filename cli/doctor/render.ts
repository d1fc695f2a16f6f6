import type { Check } from '../../shared/telemetry/health.ts';
import { type Colors, countOf } from '../output.ts';
import { oneLine } from '../status/words.ts';

const COLORS = { ok: 'green', warning: 'yellow', failed: 'red', skipped: 'dim' } as const;
const STATUS_WIDTH = 9;

export function renderChecks(checks: readonly Check[], colors: Colors): string {
  const width = Math.max(...checks.map(({ name }) => name.length)) + 2;
  const lines = checks.map(({ name, status, detail, fix }) => {
    const text = [...detail.split('\n'), ...(fix ? [`Fix: ${fix}`] : [])].map(oneLine);
    const head = colors[COLORS[status]](status.padEnd(STATUS_WIDTH)) + oneLine(name).padEnd(width);
    return `${head}${text.join(`\n${' '.repeat(STATUS_WIDTH + width)}`)}\n`;
  });
  const count = (wanted: Check['status']): number => checks.filter(({ status }) => status === wanted).length;
  return `${lines.join('')}\n${countOf(count('failed'), 'failure')}, ${countOf(count('warning'), 'warning')}.\n`;
}
