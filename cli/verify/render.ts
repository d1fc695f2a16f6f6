import { type Colors, formatNumber, printable } from '../output.ts';
import { oneLine } from '../status/words.ts';
import type { Report, Stage, StageName } from './stages.ts';

const STATUS_WIDTH = 8;
const NAME_WIDTH = 12;
const TIME_WIDTH = 9;
const INDENT = ' '.repeat(STATUS_WIDTH + NAME_WIDTH + TIME_WIDTH + 2);

export function renderBegun(name: StageName): string {
  return '...'.padEnd(STATUS_WIDTH) + name;
}

export function renderStage({ name, status, seconds, detail, fix, bootLog = [] }: Stage, colors: Colors): string {
  const mark = colors[status === 'ok' ? 'green' : 'red'](status.padEnd(STATUS_WIDTH));
  const time = `${formatNumber(seconds, 1)} s`.padStart(TIME_WIDTH);
  const text = [...detail.split('\n'), ...(fix ? [`Fix: ${fix}`] : [])].map(oneLine).join(`\n${INDENT}`);
  const log = bootLog.map((line) => `  | ${printable(line)}\n`).join('');
  return `${mark}${name.padEnd(NAME_WIDTH)}${time}  ${text}\n${log && `The end of its boot log, with secrets masked:\n${log}`}`;
}

export function renderEnd({ outcome, stages, leftBehind }: Report): string {
  const verdict = {
    passed: 'Joiner works, from a pending pod to a node and out again.',
    failed: `Failed at the stage "${stages.at(-1)?.name}".`,
    declined: 'No VM was bought.',
    interrupted: 'Interrupted.',
  }[outcome];
  return `\n${[verdict, ...(leftBehind.length > 0 ? leftBehind.map(oneLine) : ['Nothing is left behind.'])].join(' ')}\n`;
}
