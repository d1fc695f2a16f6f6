import type { Writable } from 'node:stream';
import Table from 'cli-table3';
import { type Command, Option } from 'commander';
import picocolors from 'picocolors';
import { escapeControls } from '../shared/base/escape-controls.ts';
import { HOURS_PER_MONTH } from '../shared/base/time.ts';
import type { Context } from './context.ts';

export interface OutputFlags<More extends string = never> {
  output: 'text' | 'json' | More;
}

export type Colors = ReturnType<typeof picocolors.createColors>;

export function addOutputFlag(command: Command, ...more: string[]): Command {
  return command.addOption(
    new Option('-o, --output <format>', 'how to print the result').choices(['text', 'json', ...more]).default('text'),
  );
}

export function writeJson(stream: Writable, value: unknown): void {
  stream.write(`${escapeControls(JSON.stringify(value, undefined, 2))}\n`);
}

export function writeNotices(stream: Writable, notices: readonly string[]): void {
  for (const notice of notices) stream.write(`note: ${printable(notice)}\n`);
}

export function colorsFor(context: Pick<Context, 'env' | 'stdout'>): Colors {
  return picocolors.createColors(context.stdout.isTTY === true && !context.env.NO_COLOR);
}

/** Text from a file or a cluster, without the control characters that a terminal would obey or reorder it for. */
export function printable(text: string): string {
  return text.replace(/[^\P{Cc}\n\t]|\p{Bidi_Control}/gu, '\uFFFD');
}

const BORDERS = ['top', 'top-mid', 'top-left', 'top-right', 'bottom', 'bottom-mid', 'bottom-left', 'bottom-right']
  .concat(['left', 'left-mid', 'mid', 'mid-mid', 'right', 'right-mid'])
  .map((name) => [name, '']);

/** Columns as kubectl prints them, ending in a newline. `right` names the headings of columns that hold figures. */
export function formatTable(
  headings: readonly string[],
  rows: readonly (readonly (string | number)[])[],
  right: readonly string[] = [],
): string {
  const table = new Table({
    head: [...headings],
    colAligns: headings.map((heading) => (right.includes(heading) ? 'right' : 'left')),
    chars: { ...Object.fromEntries(BORDERS), middle: '  ' },
    style: { head: [], border: [], 'padding-left': 0, 'padding-right': 0, compact: true },
  });
  for (const row of rows) table.push(row.map((cell) => printable(String(cell))));
  const lines = table.toString().split('\n');
  return `${lines.map((line) => line.trimEnd()).join('\n')}\n`;
}

/** Not `toLocaleString`, whose first call loads locale data that a short command has no time for. */
export function formatNumber(value: number, decimals = 0): string {
  const [whole = '', fraction] = value.toFixed(decimals).split('.');
  return whole.replace(/\B(?=(\d{3})+$)/g, ',') + (fraction === undefined ? '' : `.${fraction}`);
}

const SIGNS: Readonly<Record<string, string>> = { USD: '$', EUR: '€', GBP: '£' };

/** What stands before an amount. */
export function currencySign(currency: string): string {
  return SIGNS[currency] ?? `${currency} `;
}

/** Small amounts keep the tenths of a cent that tell one VM size from another. */
export function formatMoney(amount: number, currency = 'USD'): string {
  const size = Math.abs(amount);
  return `${amount < 0 ? '-' : ''}${currencySign(currency)}${formatNumber(size, size > 0 && size < 10 ? 3 : 2)}`;
}

export function formatCost(perHour: number, currency = 'USD'): string {
  return `${formatMoney(perHour, currency)} an hour, ${formatMoney(perHour * HOURS_PER_MONTH, currency)} a month`;
}

/** For JSON: without the noise that sums of binary fractions leave. */
export function roundMoney(dollars: number): number {
  return Number(dollars.toFixed(6));
}

export function formatPercent(fraction: number): string {
  return `${(fraction * 100).toFixed(1)}%`;
}

/** Such as `1 node` or `1,200 nodes`. */
export function countOf(count: number, noun: string, plural = `${noun}s`): string {
  return `${formatNumber(count)} ${count === 1 ? noun : plural}`;
}

/** Such as `██████░░░░  62%`. */
export function formatBar(fraction: number, width = 10): string {
  const filled = Math.round(Math.min(1, Math.max(0, fraction)) * width);
  return `${'█'.repeat(filled)}${'░'.repeat(width - filled)} ${String(Math.round(fraction * 100)).padStart(3)}%`;
}
