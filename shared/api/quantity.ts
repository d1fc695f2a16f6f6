import { z } from 'zod';

const SUFFIXES: Record<string, number> = {
  n: 1e-9,
  u: 1e-6,
  m: 1e-3,
  '': 1,
  k: 1e3,
  M: 1e6,
  G: 1e9,
  T: 1e12,
  P: 1e15,
  E: 1e18,
  Ki: 2 ** 10,
  Mi: 2 ** 20,
  Gi: 2 ** 30,
  Ti: 2 ** 40,
  Pi: 2 ** 50,
  Ei: 2 ** 60,
};

export const QUANTITY_PATTERN = /^([+-]?(?:\d+(?:\.\d*)?|\.\d+))(?:([eE][+-]?\d+)|([KMGTPE]i|[numkMGTPE])?)$/;

/** The value of a Kubernetes quantity in its base unit, or undefined when it is not one. */
export function parseQuantity(quantity: string | number): number | undefined {
  const match = QUANTITY_PATTERN.exec(String(quantity).trim());
  if (!match) return undefined;
  const value = Number(`${match[1]}${match[2] ?? ''}`) * (SUFFIXES[match[3] ?? ''] ?? 1);
  return Number.isFinite(value) ? value : undefined;
}

/** Kubernetes caps amounts here too. Sums of them then stay finite, and so can travel as JSON. */
const MAX_AMOUNT = 2 ** 63;

/** Whole units, rounded up as Kubernetes does: millicores for cpu, and bytes or items for the rest. */
export function toAmount(resource: string, quantity: string | number): number {
  const value = parseQuantity(quantity);
  if (value === undefined) throw new RangeError(`"${quantity}" is not a quantity`);
  // Binary fractions make 0.07 * 1000 a hair over 70, which must not round up to 71.
  const scaled = Math.min(resource === 'cpu' ? value * 1000 : value, MAX_AMOUNT);
  return Number.isInteger(scaled) ? scaled : Math.ceil(Number(scaled.toPrecision(15)));
}

function isBytes(resource: string): boolean {
  return resource === 'memory' || resource === 'ephemeral-storage' || resource.startsWith('hugepages-');
}

function toQuantity(resource: string, amount: number): string {
  if (resource === 'cpu') return amount % 1000 === 0 ? String(amount / 1000) : `${amount}m`;
  const suffix = ['Gi', 'Mi', 'Ki'].find(
    (unit) => isBytes(resource) && amount > 0 && amount % (SUFFIXES[unit] ?? 1) === 0,
  );
  return suffix ? `${amount / (SUFFIXES[suffix] ?? 1)}${suffix}` : String(amount);
}

export const quantitySchema = z.union([z.string(), z.number()]).refine((value) => (parseQuantity(value) ?? -1) >= 0, {
  error: (issue) => `${JSON.stringify(issue.input)} is not a quantity of 0 or more, such as 500m, 2 or 1.5Gi`,
});

export const resourceListSchema = z.record(z.string(), quantitySchema);
export type ResourceList = z.infer<typeof resourceListSchema>;

export function toResources(list: ResourceList = {}): Record<string, number> {
  return Object.fromEntries(Object.entries(list).map(([name, quantity]) => [name, toAmount(name, quantity)]));
}

export function toResourceList(resources: Readonly<Record<string, number>>): Record<string, string> {
  return Object.fromEntries(Object.entries(resources).map(([name, amount]) => [name, toQuantity(name, amount)]));
}

/** For a status, which people read: bytes are rounded down to a tenth of a GiB, or to a MiB where they are fewer. */
export function toRoundedList(resources: Readonly<Record<string, number>>): Record<string, string> {
  const rounded = (name: string, amount: number): string => {
    if (!isBytes(name) || amount < 2 ** 20) return toQuantity(name, amount);
    return amount < 2 ** 30
      ? `${Math.floor(amount / 2 ** 20)}Mi`
      : `${Math.floor((10 * amount) / 2 ** 30 + 1e-6) / 10}Gi`;
  };
  return Object.fromEntries(Object.entries(resources).map(([name, amount]) => [name, rounded(name, amount)]));
}
