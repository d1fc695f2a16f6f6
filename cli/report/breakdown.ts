import { InvalidArgumentError } from 'commander';
import type { Bill, Row } from '../cost/bill.ts';

const FIELDS = { namespace: 'byNamespace', workload: 'byWorkload', pool: 'byPool', size: 'bySize' } as const;

/** What `--by` names. */
export type Breakdown = { by: keyof typeof FIELDS; label?: undefined } | { by: 'label'; label: string };

export function parseBreakdown(text: string): Breakdown {
  const label = /^label[:=](\S+)$/i.exec(text)?.[1];
  if (label) return { by: 'label', label };
  const by = text.toLowerCase().replace(/s$/, '');
  if (Object.hasOwn(FIELDS, by)) return { by: by as keyof typeof FIELDS };
  throw new InvalidArgumentError('It must be namespace, workload, pool, size or label:KEY, such as label:team.');
}

export function tableOf(bill: Bill, { by, label }: Breakdown): { title: string; rows: Row[] } {
  return by === 'label' ? { title: label, rows: bill.byLabel ?? [] } : { title: by, rows: bill[FIELDS[by]] };
}

/** The dearest `most`, one row for the others, and the rows that stand apart. */
export function shortened(rows: readonly Row[], most: number): Row[] {
  const named = rows.filter(({ kind }) => kind === 'nodes' || kind === 'workloads');
  const [first, ...others] = named.slice(most);
  if (!first || others.length === 0) return [...rows];
  const sum = (field: 'count' | 'costPerHour' | 'costPerMonth'): number =>
    others.reduce((total, row) => total + (row[field] ?? 0), first[field] ?? 0);
  const rest = { kind: first.kind, name: `(${others.length + 1} others)`, count: sum('count') };
  const costs = { costPerHour: sum('costPerHour'), costPerMonth: sum('costPerMonth') };
  return [...named.slice(0, most), { ...rest, ...costs }, ...rows.slice(named.length)];
}
