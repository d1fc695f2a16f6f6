import { InputError } from '../../../shared/base/errors.ts';
import { VARIABLES, type Variables } from './facts.ts';
import type { Patterns } from './patterns.ts';
import {
  bounded,
  FUNCTIONS,
  MAX_TEXT_LENGTH,
  type Parameter,
  type Value,
  type ValueType,
} from './template-functions.ts';
import { type Piece, splitTemplate, unquote } from './template-tokens.ts';

export interface Scope {
  variables: Variables;
  patterns: Patterns;
}

export interface Template {
  /** Its output, when that is the same for every node. */
  constant?: string;
  /** Throws InputError. */
  render(scope: Scope): string;
}

interface Expression {
  type: ValueType;
  constant?: Value;
  evaluate(scope: Scope): Value;
}

const MAX_DEPTH = 32;

function literal(value: Value): Expression {
  return { type: typeof value as ValueType, constant: value, evaluate: () => value };
}

function variable(word: string): Expression {
  const field = VARIABLES.get(word.replace(/^\$?\./, ''));
  if (!field) throw new InputError(`${word} is not one of .${[...VARIABLES.keys()].join(', .')}`);
  return { type: field === 'spot' ? 'boolean' : 'string', evaluate: (scope) => scope.variables[field] };
}

function checkType(name: string, index: number, parameter: Parameter | undefined, given: string): void {
  const wanted = parameter === 'pattern' ? 'string' : (parameter ?? 'any');
  if (wanted === 'any' || given === 'any' || given === wanted) return;
  throw new InputError(`argument ${index + 1} of ${name} must be a ${wanted}, not a ${given}`);
}

function call(name: string, given: Expression[], patterns: Patterns): Expression {
  const definition = FUNCTIONS.get(name);
  if (!definition) throw new InputError(`${name} is not a function or keyword that Joiner knows`);
  const { parameters, variadic } = definition;
  if (given.length < parameters.length || (given.length > parameters.length && !variadic)) {
    throw new InputError(
      `${name} takes ${parameters.length}${variadic ? ' or more' : ''} arguments, not ${given.length}`,
    );
  }
  for (const [index, argument] of given.entries()) {
    checkType(name, index, parameters[index], argument.type);
    if (parameters[index] === 'pattern' && argument.constant !== undefined) patterns.compile(String(argument.constant));
  }
  return {
    type: definition.returns,
    evaluate(scope) {
      const values = given.map((argument) => argument.evaluate(scope));
      for (const [index, value] of values.entries()) checkType(name, index, parameters[index], typeof value);
      return bounded(definition.call(values, scope.patterns));
    },
  };
}

function isFunctionName(word: string): boolean {
  return /^[A-Za-z_]/.test(word) && word !== 'true' && word !== 'false';
}

/** Recursive descent. Each method consumes what it reads from the front of the list that it is given. */
class Compiler {
  readonly #patterns: Patterns;
  #depth = 0;

  constructor(patterns: Patterns) {
    this.#patterns = patterns;
  }

  /** Up to an `else` or an `end`, which stays in `pieces`. */
  block(pieces: Piece[]): Expression {
    const parts: Expression[] = [];
    for (let piece = pieces[0]; piece !== undefined; piece = pieces[0]) {
      if (typeof piece !== 'string' && (piece[0] === 'else' || piece[0] === 'end')) break;
      pieces.shift();
      if (typeof piece === 'string') parts.push(literal(piece));
      else parts.push(piece[0] === 'if' ? this.#condition(piece.slice(1), pieces) : this.#action(piece));
    }
    return {
      type: 'string',
      constant: parts.every((part) => part.constant !== undefined)
        ? parts.map((part) => part.constant).join('')
        : undefined,
      evaluate: (scope) => parts.reduce((text, part) => bounded(text + part.evaluate(scope)), ''),
    };
  }

  #condition(words: string[], pieces: Piece[]): Expression {
    const test = this.#action(words);
    const taken = this.#nested(() => this.block(pieces));
    const otherwise = this.#nested(() => this.#otherwise(pieces));
    return { type: 'string', evaluate: (scope) => (test.evaluate(scope) ? taken : otherwise).evaluate(scope) };
  }

  #otherwise(pieces: Piece[]): Expression {
    const [keyword, second, ...words] = [pieces.shift() ?? []].flat();
    if (keyword === 'end' && second === undefined) return literal('');
    if (keyword === 'else' && second === 'if') return this.#condition(words, pieces);
    const block = keyword === 'else' && second === undefined ? this.block(pieces) : undefined;
    if (!block || String(pieces.shift()) !== 'end') throw new InputError('{{ if }} needs one {{ end }}');
    return block;
  }

  #action(words: string[]): Expression {
    const expression = this.#pipeline(words);
    if (words.length > 0) throw new InputError(') has no (');
    return expression;
  }

  #pipeline(words: string[]): Expression {
    let expression = this.#command(words, []);
    while (words[0] === '|') {
      words.shift();
      expression = this.#command(words, [expression]);
    }
    return expression;
  }

  #command(words: string[], piped: Expression[]): Expression {
    const name = isFunctionName(words[0] ?? '') ? words.shift() : undefined;
    if (name !== undefined && !FUNCTIONS.has(name)) return call(name, [], this.#patterns);
    const operands: Expression[] = [];
    while (words.length > 0 && words[0] !== '|' && words[0] !== ')') operands.push(this.#operand(words));
    if (name !== undefined) return call(name, [...operands, ...piped], this.#patterns);
    const [only, ...extra] = [...operands, ...piped];
    if (!only || operands.length === 0) throw new InputError('a value or a function is missing');
    if (extra.length > 0) throw new InputError('only a function takes arguments');
    return only;
  }

  #operand(words: string[]): Expression {
    const word = words.shift() ?? '';
    if (word === '(') {
      const inner = this.#nested(() => this.#pipeline(words));
      if (words.shift() !== ')') throw new InputError('( has no )');
      return inner;
    }
    if (/^["`]/.test(word)) return literal(unquote(word));
    if (/^[-+]?\d{1,15}$/.test(word)) return literal(Number(word));
    if (word === 'true' || word === 'false') return literal(word === 'true');
    return /^\$?\./.test(word) ? variable(word) : call(word, [], this.#patterns);
  }

  #nested(read: () => Expression): Expression {
    if (++this.#depth > MAX_DEPTH) throw new InputError(`a template may nest ${MAX_DEPTH} deep`);
    const expression = read();
    this.#depth--;
    return expression;
  }
}

/** Go's text/template, as far as rules use it. Names, argument types and patterns are checked here, not for each node. */
export function compileTemplate(source: string, patterns: Patterns): Template {
  if (source.length > MAX_TEXT_LENGTH) throw new InputError(`a template may have ${MAX_TEXT_LENGTH} characters`);
  const pieces = splitTemplate(source);
  const { constant, evaluate } = new Compiler(patterns).block(pieces);
  if (pieces.length > 0) throw new InputError(`{{ ${pieces[0]?.[0]} }} has no {{ if }}`);
  return { constant: constant?.toString(), render: (scope) => String(evaluate(scope)) };
}
