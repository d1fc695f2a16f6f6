// CEL selectors, with what Kubernetes adds to the language: quantities, versions, and RE2 for patterns.
import { Environment } from '@marcbachmann/cel-js';
import { RE2JS } from 're2js';
import compareVersions from 'semver/functions/compare.js';
import type { Device, DeviceAttribute } from '../../api/core/devices.ts';
import { parseQuantity } from '../../api/quantity.ts';
import { messageOf } from '../../base/errors.ts';
import { type OrRefusal, refuse } from '../../base/refusal.ts';
import { shorten } from '../../base/size.ts';
import { GPU_DRIVER } from '../model/gpus.ts';

class Quantity {
  readonly amount: number;

  constructor(text: string | number) {
    const amount = parseQuantity(text);
    if (amount === undefined) throw new RangeError(`${text} is not a quantity`);
    this.amount = amount;
  }

  compareTo(other: Quantity): number {
    return Math.sign(this.amount - other.amount);
  }
}

class Semver {
  constructor(readonly text: string) {}

  compareTo(other: Semver): number {
    return compareVersions(this.text, other.text);
  }
}

interface Ordered {
  compareTo(other: Ordered): number;
}

function createEnvironment(): Environment {
  const cel = new Environment({ enableOptionalTypes: true })
    .registerVariable('device', 'map')
    .registerType('Quantity', Quantity)
    .registerType('Semver', Semver)
    .registerFunction('quantity(string): Quantity', (text: string) => new Quantity(text))
    .registerFunction('semver(string): Semver', (text: string) => new Semver(text))
    .registerFunction('Quantity.asInteger(): int', ({ amount }: Quantity) => BigInt(amount))
    .registerFunction('string.matchesRe2(string): bool', (text: string, pattern: string) =>
      RE2JS.compile(pattern).matcher(text).find(),
    );
  for (const [index, part] of ['major', 'minor', 'patch'].entries()) {
    cel.registerFunction(`Semver.${part}(): int`, ({ text }: Semver) => BigInt(text.split(/[.+-]/)[index] ?? 0));
  }
  for (const type of ['Quantity', 'Semver']) {
    cel
      .registerFunction(`${type}.compareTo(${type}): int`, (a: Ordered, b: Ordered) => BigInt(a.compareTo(b)))
      .registerFunction(`${type}.isGreaterThan(${type}): bool`, (a: Ordered, b: Ordered) => a.compareTo(b) > 0)
      .registerFunction(`${type}.isLessThan(${type}): bool`, (a: Ordered, b: Ordered) => a.compareTo(b) < 0)
      .registerOperator(`${type} == ${type}`, (a: Ordered, b: Ordered) => a.compareTo(b) === 0);
  }
  return cel;
}

let environment: Environment | undefined;

function attributeValue({ string, version, int, bool }: DeviceAttribute): unknown {
  if (version !== undefined) return new Semver(version);
  return int === undefined ? (string ?? bool) : BigInt(int);
}

/** Any other domain is there, and empty. */
function inDriversDomain<T>(fields: Record<string, T> = {}, read: (field: T) => unknown): Map<string, unknown> {
  const own = new Map(Object.entries(fields).map(([name, field]) => [name, read(field)]));
  return Object.assign(new Map([[GPU_DRIVER, own]]), {
    get: (domain: string) => (domain === GPU_DRIVER ? own : new Map()),
  });
}

const LOOPS = /\b(all|exists|exists_one|map|filter)\s*\(/g;
/** More than a GPU has. */
const ATTRIBUTES = 16;

/**
 * Roughly the most characters that evaluating it goes through. The library has no limit on cost, and Kubernetes allows
 * a million steps for each selector. Every loop is taken to be inside the others, and over the longest possible list.
 */
export function workOf(expression: string): number {
  const count = (pattern: RegExp): number => expression.match(pattern)?.length ?? 0;
  const loops = count(LOOPS);
  // A value that has a name can be added to itself.
  const growth = (count(/\+|\bjoin\b/g) + 1) ** (loops + count(/\bbind\b/g));
  const items = count(/\b(split|join)\b/g) > 0 ? expression.length : count(/,/g) + 1;
  return expression.length * growth * (Math.max(ATTRIBUTES, items) * growth) ** loops;
}

/** Whether one of the NVIDIA driver's devices meets a selector. */
export function selects(expression: string, { attributes, capacity }: Device): OrRefusal<boolean> {
  environment ??= createEnvironment();
  const device = {
    driver: GPU_DRIVER,
    allowMultipleAllocations: false,
    attributes: inDriversDomain(attributes, attributeValue),
    capacity: inDriversDomain(capacity, ({ value }) => new Quantity(value)),
  };
  try {
    // The library's own `matches` backtracks, so one pattern could stall the forwarder.
    const result: unknown = environment.evaluate(expression.replace(/\bmatches\b/g, 'matchesRe2'), { device });
    return typeof result === 'boolean' ? { value: result } : refuse('NotBoolean', 'it gives neither true nor false');
  } catch (error) {
    return refuse('SelectorFailed', shorten(messageOf(error).split('\n', 1)[0] ?? '', 200));
  }
}
