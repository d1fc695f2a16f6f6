import { DAY, HOUR, MINUTE, SECOND } from '../../shared/base/time.ts';
import { formatTable, printable } from '../output.ts';
import type { Unread } from './sources.ts';

const UNITS = Object.entries({ d: DAY, h: HOUR, m: MINUTE });
const MAX_ROWS = 20;

/** Text from the cluster or from Azure, which can then neither steer the terminal nor pass for a line of ours. */
export function oneLine(text: string): string {
  return printable(text.replace(/\s+/g, ' '));
}

export function formatDuration(ms: number): string {
  const [unit, size] = UNITS.find(([, each]) => ms >= 2 * each) ?? ['s', SECOND];
  return `${Math.floor(Math.max(0, ms) / size)}${unit}`;
}

/** Such as `3m ago` or `in 40s`, between two timestamps. */
export function relative(time: string, now: string): string {
  const ahead = Date.parse(time) - Date.parse(now);
  return ahead > 0 ? `in ${formatDuration(ahead)}` : `${formatDuration(-ahead)} ago`;
}

/** Labelled lines. A value may be several lines, and one that is absent or empty is left out. */
export function formatFields(fields: Record<string, string | readonly string[] | undefined>): string {
  const rows = Object.entries(fields).map(([label, value]) => ({ label: `${label}:`, lines: [value ?? []].flat() }));
  const width = Math.max(...rows.map(({ label, lines }) => (lines.length > 0 ? label.length : 0))) + 2;
  return rows
    .flatMap(({ label, lines }) =>
      lines.map((line, index) => `${(index ? '' : label).padEnd(width)}${oneLine(line)}\n`),
    )
    .join('');
}

/** Empty when there are no rows. */
export function formatRows(headings: readonly string[], rows: readonly (string | number)[][]): string {
  if (rows.length === 0) return '';
  const shown = rows.slice(0, MAX_ROWS).map((row) => row.map((cell) => oneLine(String(cell))));
  const more = rows.length - shown.length;
  return formatTable(headings, shown) + (more > 0 ? `and ${more} more, which -o json lists\n` : '');
}

export function formatUnread(unread: readonly Unread[]): string {
  return unread.map(({ sources, error }) => `Could not read ${sources.join(', ')}: ${oneLine(error)}\n`).join('');
}

export function paragraphs(...parts: string[]): string {
  return parts.filter(Boolean).join('\n');
}
