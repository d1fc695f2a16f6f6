import { createScanner, getNodeValue, type Node, type ParseError, parseTree, printParseErrorCode } from 'jsonc-parser';
import { InputError } from '../../shared/base/errors.ts';
import { Limits } from './limits.ts';
import type { Path, Position, Source } from './source.ts';

const LENIENT = { allowTrailingComma: true };

/** Gives the line of an offset. The text is indexed on the first call, which clean input never makes. */
function lineFinder(text: string): (offset: number) => number {
  let breaks: number[] | undefined;
  return (offset) => {
    breaks ??= Array.from(text.matchAll(/\n/g), (match) => match.index);
    let [low, high] = [0, breaks.length];
    while (low < high) {
      const middle = (low + high) >> 1;
      if ((breaks[middle] ?? 0) < offset) low = middle + 1;
      else high = middle;
    }
    return low + 1;
  };
}

/** Where each top-level value ends: `jq`, and `cat` of several pages, write one after another. */
function endsOfValues(file: string, text: string): number[] {
  const scanner = createScanner(text, true);
  const ends: number[] = [];
  let depth = 0;
  for (scanner.scan(); scanner.getTokenOffset() < text.length; scanner.scan()) {
    const first = text[scanner.getTokenOffset()];
    if (first === '{' || first === '[') depth++;
    else if (first === '}' || first === ']') depth--;
    if (depth > Limits.nesting) {
      const line = scanner.getTokenStartLine() + 1;
      throw new InputError(`${file}:${line}: nested deeper than the limit of ${Limits.nesting} levels`);
    }
    if (depth <= 0 && first !== '\uFEFF') ends.push(scanner.getPosition());
  }
  return depth > 0 ? [...ends, text.length] : ends;
}

function childOf(node: Node, key: PropertyKey): Node | undefined {
  if (node.type === 'array') return node.children?.[Number(key)];
  return node.children?.findLast((property) => property.children?.[0]?.value === key)?.children?.[1];
}

function positionIn(root: Node | undefined, text: string, path: Path): { offset: number; text?: string } {
  let node = root;
  let offset = root?.offset ?? 0;
  for (const key of path) {
    node = node && childOf(node, key);
    offset = (node?.parent?.type === 'property' ? node.parent : node)?.offset ?? offset;
  }
  return { offset, text: node && !node.children ? text.slice(node.offset, node.offset + node.length) : undefined };
}

function parseStrictly(text: string): { value: unknown } | undefined {
  try {
    return { value: JSON.parse(text) };
  } catch {
    return undefined;
  }
}

function parseLeniently(file: string, text: string, lineOf: (offset: number) => number): unknown {
  const errors: ParseError[] = [];
  const root = parseTree(text, errors, LENIENT);
  const [error] = errors;
  if (root && !error) return structuredClone(getNodeValue(root));
  const cause = error ? printParseErrorCode(error.error).replace(/\B[A-Z]/g, ' $&') : 'no value';
  const isAtEnd = error !== undefined && error.offset + error.length >= text.trimEnd().length;
  const hint = isAtEnd ? '. Was the file cut short?' : '';
  throw new InputError(`${file}:${lineOf(error?.offset ?? 0)}: not valid JSON: ${cause.toLowerCase()}${hint}`);
}

function sourceOf(file: string, text: string, value: unknown, lineOf: (offset: number) => number): Source {
  let root: Node | undefined;
  const locate = (path: Path): Position => {
    root ??= parseTree(text, [], LENIENT);
    const found = positionIn(root, text, path);
    return { line: lineOf(found.offset), text: found.text };
  };
  return { file, value, locate };
}

/** One or more JSON values, with comments and trailing commas allowed. Clean JSON costs one `JSON.parse`. */
export function parseJson(file: string, text: string): Source[] {
  const lineOf = lineFinder(text);
  const whole = parseStrictly(text);
  if (whole) return [sourceOf(file, text, whole.value, lineOf)];
  return endsOfValues(file, text).map((end, index, ends) => {
    const start = ends[index - 1] ?? 0;
    // Each of several joined files may bring its own byte order mark.
    const part = text.slice(start, end).replace(/^(\s*)\uFEFF/, '$1 ');
    const lineInPart = (offset: number): number => lineOf(start + offset);
    return sourceOf(file, part, parseStrictly(part)?.value ?? parseLeniently(file, part, lineInPart), lineInPart);
  });
}
