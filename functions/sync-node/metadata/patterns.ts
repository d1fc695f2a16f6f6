import { RE2JS } from 're2js';
import { InputError, messageOf } from '../../../shared/base/errors.ts';

const MAX_PATTERN_LENGTH = 1024;
const MAX_CACHED_PATTERNS = 500;
const STEPS = 5_000_000;
const STEPS_TO_COMPILE_AN_INSTRUCTION = 50;

const cache = new Map<string, RE2JS>();

function compileOnce(source: string): RE2JS {
  if (source.length > MAX_PATTERN_LENGTH) throw new InputError(`a pattern may have ${MAX_PATTERN_LENGTH} characters`);
  if (cache.size >= MAX_CACHED_PATTERNS) cache.clear();
  try {
    const pattern = cache.get(source) ?? RE2JS.compile(source);
    cache.set(source, pattern);
    return pattern;
  } catch (error) {
    throw new InputError(messageOf(error));
  }
}

/** One match: where it lies, and the text of a group by number or name, which is empty when there is none. */
export interface Match {
  start: number;
  end: number;
  group(reference: number | string): string;
}

/**
 * RE2 for one load of the rules, or for one node. A search takes time in proportion to the pattern's size times the
 * text's length, and is paid for in advance from a fixed allowance, so that no file can hold a function up.
 */
export class Patterns {
  #stepsLeft = STEPS;
  readonly #paidFor = new Set<string>();

  compile(source: string): RE2JS {
    this.#spend(0);
    const pattern = compileOnce(source);
    if (!this.#paidFor.has(source)) this.#spend(pattern.programSize() * STEPS_TO_COMPILE_AN_INSTRUCTION);
    this.#paidFor.add(source);
    return pattern;
  }

  /** The leftmost match at or after `from`. */
  find(source: string, text: string, from = 0): Match | undefined {
    const pattern = this.compile(source);
    this.#spend(pattern.programSize() * (text.length - from + 1));
    const matcher = pattern.matcher(text);
    if (!matcher.find(from)) return undefined;
    const hasGroup = (reference: number | string): boolean =>
      typeof reference === 'number'
        ? reference >= 0 && reference <= pattern.groupCount()
        : Object.hasOwn(pattern.namedGroups(), reference);
    return {
      start: matcher.start(),
      end: matcher.end(),
      group: (reference) => (hasGroup(reference) ? (matcher.group(reference) ?? '') : ''),
    };
  }

  #spend(steps: number): void {
    this.#stepsLeft -= steps;
    if (this.#stepsLeft < 0) throw new InputError('the patterns are too many or too large');
  }
}
