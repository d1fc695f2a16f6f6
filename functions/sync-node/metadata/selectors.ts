import { InputError } from '../../../shared/base/errors.ts';
import { platformField } from './facts.ts';
import type { Patterns } from './patterns.ts';
import type { SelectorExpression } from './rules-file.ts';
import type { Scope } from './template.ts';

interface Operator {
  values: 'no values' | 'one value' | 'one or more values';
  validate?(value: string, patterns: Patterns): void;
  /** Asked only about a field that is not empty. */
  holds(actual: string, values: string[], patterns: Patterns): boolean;
}

function toInteger(text = ''): bigint {
  const integer = /^[-+]?\d{1,19}$/.test(text) ? BigInt(text) : undefined;
  if (integer !== undefined && BigInt.asIntN(64, integer) === integer) return integer;
  throw new InputError(`Gt and Lt compare integers, and ${JSON.stringify(text)} is not one`);
}

const OPERATORS = new Map<string, Operator>([
  ['In', { values: 'one or more values', holds: (actual, values) => values.includes(actual) }],
  ['NotIn', { values: 'one or more values', holds: (actual, values) => !values.includes(actual) }],
  ['Exists', { values: 'no values', holds: () => true }],
  ['DoesNotExist', { values: 'no values', holds: () => false }],
  ['Gt', { values: 'one value', validate: toInteger, holds: (actual, [low]) => toInteger(actual) > toInteger(low) }],
  ['Lt', { values: 'one value', validate: toInteger, holds: (actual, [high]) => toInteger(actual) < toInteger(high) }],
  [
    'Regexp',
    {
      values: 'one value',
      validate: (source, patterns) => patterns.compile(source),
      holds: (actual, [source = ''], patterns) => patterns.find(source, actual) !== undefined,
    },
  ],
]);

/** An empty field is absent. Unlike in Kubernetes, that fails `NotIn` too. */
export function compileExpression(expression: SelectorExpression, patterns: Patterns): (scope: Scope) => boolean {
  const { key, operator: name, values } = expression;
  const operator = OPERATORS.get(name);
  if (!operator) throw new InputError(`the operator ${name} is not one of ${[...OPERATORS.keys()].join(', ')}`);
  const counts = { 'no values': values.length === 0, 'one value': values.length === 1 };
  if (!(operator.values === 'one or more values' ? values.length > 0 : counts[operator.values])) {
    throw new InputError(`${name} takes ${operator.values}`);
  }
  for (const value of values) operator.validate?.(value, patterns);
  const field = platformField(key);
  return (scope) => {
    const actual = field ? String(scope.variables[field]) : '';
    return actual === '' ? name === 'DoesNotExist' : operator.holds(actual, values, scope.patterns);
  };
}
