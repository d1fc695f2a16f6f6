import {
  areaY,
  axisY,
  barX,
  lineY,
  type Markish,
  type PlotOptions,
  plot,
  rectY,
  ruleY,
  text,
} from '@observablehq/plot';
import { printable } from '../output.ts';
import { document, element, type Markup } from './page.ts';

export const Color = { used: '#2563a8', second: '#2a9d8f', apart: '#a9b2bd', idle: '#e09f3e', empty: '#e6eaef' };

/** A chart is drawn twice, so that its text is as large on a phone. */
const WIDTHS = { wide: 828, narrow: 350 };
const BAR_HEIGHT = 22;
const CHARACTER_WIDTH = 6.8;

function chart(description: string, optionsAt: (width: number) => PlotOptions): Markup {
  const drawings = Object.entries(WIDTHS).map(([name, width]) =>
    element(`div.${name}`, plot({ document, width, ariaLabel: description, ...optionsAt(width) })),
  );
  return element('figure', drawings);
}

/** The middle of a long name is left out, as names often differ at either end. */
function fitted(name: string, most: number): string {
  const letters = [...printable(name)];
  if (letters.length <= most) return letters.join('');
  return [...letters.slice(0, most >> 1), '…', ...letters.slice(1 - (most >> 1))].join('');
}

const widthOf = (texts: readonly string[]): number =>
  Math.max(0, ...texts.map(({ length }) => length)) * CHARACTER_WIDTH;

const place = (_: unknown, at: number): number => at;

/** A row for each item, from 0 to `end`. Its name is on the left, and may repeat; its label has room on the right. */
function rowChart(
  description: string,
  items: readonly { name: string; label: string }[],
  end: number,
  marks: () => Markish[],
): Markup {
  return chart(description, (width) => {
    const names = items.map(({ name }) => fitted(name, Math.floor((width * 0.42) / CHARACTER_WIDTH)));
    return {
      height: items.length * BAR_HEIGHT + 4,
      marginTop: 2,
      marginBottom: 2,
      marginLeft: widthOf(names) + 14,
      marginRight: widthOf(items.map(({ label }) => label)) + 12,
      x: { axis: null, domain: [0, end] },
      y: { type: 'band', domain: items.map(place), padding: 0.2, label: null },
      color: { type: 'identity' },
      marks: [axisY({ tickSize: 0, tickFormat: (at: number) => names[at] }), marks()],
    };
  });
}

export interface Bar {
  name: string;
  value: number;
  label: string;
  color: string;
}

export function bars(items: readonly Bar[]): Markup {
  return rowChart('Bars of cost', items, Math.max(0.01, ...items.map(({ value }) => value)), () => [
    barX(items, { y: place, x: 'value', fill: 'color' }),
    text(items, { y: place, x: 'value', text: 'label', textAnchor: 'start', dx: 5 }),
  ]);
}

/** Each row has a bar for CPU above one for memory, filled as far as is requested. */
export function fills(items: readonly { name: string; cpu: number; memory: number; label: string }[]): Markup {
  const filled = (resource: 'cpu' | 'memory') => (item: (typeof items)[number]) => Math.min(1, item[resource]);
  return rowChart('How full the nodes are', items, 1, () => [
    barX(items, { y: place, x: 1, fill: Color.empty }),
    barX(items, { y: place, x: filled('cpu'), fill: Color.used, insetBottom: 9 }),
    barX(items, { y: place, x: filled('memory'), fill: Color.second, insetTop: 9 }),
    text(items, { y: place, x: 1, text: 'label', textAnchor: 'start', dx: 5 }),
  ]);
}

export interface Series {
  color: string;
  /** `counts` are of what happened since the point before. */
  kind: 'level' | 'counts';
  values: readonly number[];
}

/** `times` are in `unit`, and begin at 0. */
export function timeline(times: readonly number[], unit: string, { kind, values, color }: Series): Markup {
  const x = (_: unknown, at: number): number | undefined => times[at];
  const before = (_: unknown, at: number): number | undefined => times[Math.max(0, at - 1)];
  const top = Math.max(...values);
  const ticks = values.every(Number.isInteger) ? { ticks: Math.min(3, top), tickFormat: ',d' } : { ticks: 3 };
  const marks = (): Markish[] =>
    kind === 'counts'
      ? [rectY(values, { x1: before, x2: x, y: Number, fill: color })]
      : [
          areaY(values, { x, y: Number, curve: 'step-after', fill: color, fillOpacity: 0.15 }),
          lineY(values, { x, y: Number, curve: 'step-after', stroke: color }),
        ];
  return chart('A timeline', (width) => ({
    height: 130,
    marginLeft: 48,
    marginTop: 10,
    marginBottom: 36,
    x: { domain: [0, times.at(-1) || 1], label: unit, labelArrow: 'none', ticks: width / 80 },
    y: { domain: [0, top], nice: true, grid: true, label: null, ...ticks },
    marks: [...marks(), ruleY([0])],
  }));
}
