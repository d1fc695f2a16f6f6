import { createHash } from 'node:crypto';

// ARM's expression language, as far as the template uses it. Anything else throws, as does a missing property or index.

export type Functions = Record<string, (...args) => unknown>;
type Expression = (functions: Functions) => unknown;

const TOKEN = /'(?:[^']|'')*'|-?\d+|[\w$]+|\S/g;

function member(value, key) {
  if (value === null || value === undefined || !Object.hasOwn(value, key)) throw new Error(`No property ${key}`);
  return value[key];
}

function call(name: string, args: Expression[]): Expression {
  if (name === 'if') return (functions) => args[args[0](functions) ? 1 : 2](functions);
  if (name === 'lambda') {
    return (functions) => (item) => {
      const lambdaVariables = (wanted) => (wanted === args[0](functions) ? item : functions.lambdaVariables(wanted));
      return args[1]({ ...functions, lambdaVariables });
    };
  }
  return (functions) => member(functions, name)(...args.map((arg) => arg(functions)));
}

function parse(tokens: string[]): Expression {
  const first = tokens.shift() ?? '';
  if (first.startsWith("'")) return () => first.slice(1, -1).replaceAll("''", "'");
  if (/^-?\d/.test(first)) return () => Number(first);
  const args: Expression[] = [];
  while (tokens.shift() !== ')') if (tokens[0] !== ')') args.push(parse(tokens));
  let result = call(first, args);
  while (tokens[0] === '.' || tokens[0] === '[') {
    const [owner, isDot] = [result, tokens.shift() === '.'];
    const index = isDot ? undefined : parse(tokens);
    const name = tokens.shift();
    result = (functions) => member(owner(functions), index ? index(functions) : name);
  }
  return result;
}

function hash(parts: string[]): string {
  return createHash('sha256').update(JSON.stringify(parts)).digest('hex');
}

export const guid = (...parts: string[]) => hash(parts).replace(/^(.{8})(.{4})(.{4})(.{4})(.{12}).*/, '$1-$2-$3-$4-$5');

export const PURE_FUNCTIONS: Functions = {
  and: (...all) => all.every(Boolean),
  or: (...all) => all.some(Boolean),
  not: (value) => !value,
  equals: (a, b) => a === b,
  null: () => null,
  tryGet: (object, key) => object[key] ?? null,
  mul: (a, b) => a * b,
  empty: (value) => value === null || Object.keys(value).length === 0,
  length: (value) => Object.keys(value).length,
  string: (value) => (typeof value === 'string' ? value : JSON.stringify(value)),
  format: (text, ...args) => text.replace(/\{(\d+)\}/g, (_, index) => args[index]),
  split: (text, separator) => text.split(separator),
  join: (list, separator) => list.join(separator),
  replace: (text, from, to) => text.replaceAll(from, to),
  toLower: (text) => text.toLowerCase(),
  take: (list, count) => list.slice(0, count),
  concat: (...lists) => lists.flat(),
  map: (list, change) => list.map(change),
  filter: (list, test) => list.filter(test),
  items: (object) =>
    Object.keys(object)
      .sort()
      .map((key) => ({ key, value: object[key] })),
  union: (...all) => (Array.isArray(all[0]) ? [...new Set(all.flat())] : Object.assign({}, ...all)),
  createArray: (...items) => items,
  createObject: (...flat) =>
    Object.fromEntries(flat.flatMap((key, index) => (index % 2 ? [] : [[key, flat[index + 1]]]))),
  guid,
  uniqueString: (...parts) => hash(parts).slice(0, 13),
};

/** Any part of a template, with its expressions and property loops worked out. */
export function evaluate(value, functions: Functions) {
  if (typeof value === 'string') {
    return /^\[(?!\[).*\]$/s.test(value) ? parse(value.slice(1, -1).match(TOKEN) ?? [])(functions) : value;
  }
  if (Array.isArray(value)) return value.map((item) => evaluate(item, functions));
  if (value === null || typeof value !== 'object') return value;
  const { copy = [], ...fields } = value;
  const loops = copy.map(({ name, count, input }) => {
    const at = (index) =>
      evaluate(input, { ...functions, copyIndex: (loop) => (loop ? index : functions.copyIndex()) });
    return [name, Array.from({ length: evaluate(count, functions) }, (_, index) => at(index))];
  });
  return Object.fromEntries([...Object.entries(fields).map((entry) => evaluate(entry, functions)), ...loops]);
}
