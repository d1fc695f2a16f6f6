import { InputError } from '../../../shared/base/errors.ts';
import type { Patterns } from './patterns.ts';

export type Value = string | number | boolean;
export type ValueType = 'string' | 'number' | 'boolean' | 'any';

/** `pattern` is text that must be a regular expression. */
export type Parameter = ValueType | 'pattern';

export interface TemplateFunction {
  parameters: Parameter[];
  /** Takes any number of further values. */
  variadic?: boolean;
  returns: ValueType;
  /** The caller has checked the values against `parameters`. */
  call(values: Value[], patterns: Patterns): Value;
}

export const MAX_TEXT_LENGTH = 4096;

export function bounded<T extends Value>(value: T): T {
  if (typeof value !== 'string' || value.length <= MAX_TEXT_LENGTH) return value;
  throw new InputError(`a template may produce ${MAX_TEXT_LENGTH} characters`);
}

function onText(returns: ValueType, run: (...texts: string[]) => Value): TemplateFunction {
  return { parameters: Array(run.length).fill('string'), returns, call: (values) => run(...values.map(String)) };
}

function onValues(least: number, returns: ValueType, run: (values: Value[]) => Value | undefined): TemplateFunction {
  return { parameters: Array(least).fill('any'), variadic: true, returns, call: (values) => run(values) ?? '' };
}

function decodeBase64(text: string): string {
  if (text.length % 4 !== 0 || !/^[A-Za-z0-9+/]*={0,2}$/.test(text))
    throw new InputError('b64dec was not given base64');
  return Buffer.from(text, 'base64').toString();
}

function valueAt(pairs: string, key: string): string {
  const pair = pairs.split(';').find((part) => part.startsWith(`${key}=`));
  return pair?.slice(key.length + 1) ?? '';
}

/** As Go does it: `$1`, `${1}` and `${name}` are groups, and an empty match right after another does not count. */
function replaceMatches(patterns: Patterns, source: string, text: string, replacement: string): string {
  let result = '';
  let copied = 0;
  for (let from = 0; from <= text.length; ) {
    const match = patterns.find(source, text, from);
    if (!match) break;
    result += text.slice(copied, match.start);
    if (match.end > copied || match.start === 0) {
      result += replacement.replace(/\$(?:\$|(\w+)|\{(\w+)\})/g, (_, bare?: string, braced?: string) => {
        const name = bare ?? braced;
        return name === undefined ? '$' : match.group(/^\d+$/.test(name) ? Number(name) : name);
      });
    }
    bounded(result);
    copied = match.end;
    from = Math.max(match.end, from + ((text.codePointAt(from) ?? 0) > 0xffff ? 2 : 1));
  }
  return result + text.slice(copied);
}

function format([layout, ...values]: Value[]): string {
  return String(layout).replace(/%(.?)/gs, (verb, letter: string) => {
    if (letter === '%') return '%';
    const value = values.shift();
    if (!/^[sdtv]$/.test(letter)) throw new InputError(`printf knows %s, %d, %t and %v, and not ${verb}`);
    if (value === undefined) throw new InputError(`printf has no value for ${verb}`);
    return String(value);
  });
}

const DEFINITIONS: Record<string, TemplateFunction> = {
  upper: onText('string', (text) => text.toUpperCase()),
  lower: onText('string', (text) => text.toLowerCase()),
  trim: onText('string', (text) => text.trim()),
  b64enc: onText('string', (text) => Buffer.from(text).toString('base64')),
  b64dec: onText('string', decodeBase64),
  trimPrefix: onText('string', (prefix, text) => (text.startsWith(prefix) ? text.slice(prefix.length) : text)),
  trimSuffix: onText('string', (end, text) => (text.endsWith(end) ? text.slice(0, text.length - end.length) : text)),
  hasPrefix: onText('boolean', (prefix, text) => text.startsWith(prefix)),
  hasSuffix: onText('boolean', (suffix, text) => text.endsWith(suffix)),
  contains: onText('boolean', (part, text) => text.includes(part)),
  replace: onText('string', (old, next, text) => text.replaceAll(old, () => next)),
  getValue: onText('string', valueAt),
  regexFind: {
    parameters: ['pattern', 'string'],
    returns: 'string',
    call: ([source, text], patterns) => patterns.find(String(source), String(text))?.group(0) ?? '',
  },
  regexFindString: {
    parameters: ['pattern', 'string', 'number'],
    returns: 'string',
    call: ([source, text, group], patterns) => patterns.find(String(source), String(text))?.group(Number(group)) ?? '',
  },
  regexReplaceAll: {
    parameters: ['pattern', 'string', 'string'],
    returns: 'string',
    call: ([source, text, next], patterns) => replaceMatches(patterns, String(source), String(text), String(next)),
  },
  empty: { parameters: ['any'], returns: 'boolean', call: ([value]) => !value },
  default: onValues(1, 'any', ([fallback, given]) => given || fallback),
  coalesce: onValues(0, 'any', (values) => values.find(Boolean)),
  ternary: { parameters: ['any', 'any', 'boolean'], returns: 'any', call: ([yes, no, is]) => (is ? yes : no) ?? '' },

  // Those of Go's own functions that conditions and labels use.
  not: { parameters: ['any'], returns: 'boolean', call: ([value]) => !value },
  and: onValues(1, 'any', (values) => values.find((value) => !value) ?? values.at(-1)),
  or: onValues(1, 'any', (values) => values.find(Boolean) ?? values.at(-1)),
  eq: onValues(2, 'boolean', ([first, ...others]) => others.some((other) => other === first)),
  ne: { parameters: ['any', 'any'], returns: 'boolean', call: ([first, second]) => first !== second },
  len: onText('number', (text) => Buffer.byteLength(text)),
  printf: { parameters: ['string'], variadic: true, returns: 'string', call: format },
};

export const FUNCTIONS: ReadonlyMap<string, TemplateFunction> = new Map(Object.entries(DEFINITIONS));
