import {
  Composer,
  type CST,
  type Document,
  isAlias,
  isMap,
  isNode,
  isScalar,
  isSeq,
  Lexer,
  LineCounter,
  type Pair,
  Parser,
  visit,
} from 'yaml';
import { InputError, messageOf } from '../../shared/base/errors.ts';
import { Limits, MIB } from './limits.ts';
import type { Path, Position, Source } from './source.ts';

const MERGE_KEY = '<<';
/** What in a line that is not valid YAML tells where it came from. */
const HINTS: readonly [RegExp, string][] = [
  [/\{\{/, '. It looks like a template: render it first, with `helm template` for a chart'],
  [/^\s*```/, '. Remove the Markdown fence'],
  [/\u00A0/, '. The line has a non-breaking space, as text from a web page may'],
];

function* tokensOf(file: string, text: string, lines: LineCounter): Generator<CST.Token> {
  const parser = new Parser(lines.addNewLine);
  lines.addNewLine(0);
  for (const lexeme of new Lexer().lex(text)) {
    yield* parser.next(lexeme);
    // The stack also holds the document and the scalar being read.
    if (parser.stack.length > Limits.nesting + 2) {
      throw new InputError(
        `${file}:${lines.lineStarts.length}: nested deeper than the limit of ${Limits.nesting} levels`,
      );
    }
  }
  yield* parser.end();
}

function keyOf(pair: Pair): string {
  return String(isScalar(pair.key) ? (pair.key.source ?? pair.key.value) : pair.key);
}

function offsetOf(node: unknown): number | undefined {
  return isNode(node) ? node.range?.[0] : undefined;
}

/** A map's own entry, or else one that it merges in. */
function findPair(document: Document, node: unknown, key: string): Pair | undefined {
  const map = isAlias(node) ? node.resolve(document) : node;
  if (!isMap(map)) return undefined;
  const own = map.items.findLast((pair) => keyOf(pair) === key);
  if (own) return own;
  return map.items
    .filter((pair) => keyOf(pair) === MERGE_KEY)
    .flatMap((pair) => (isSeq(pair.value) ? pair.value.items : [pair.value]))
    .map((merged) => findPair(document, merged, key))
    .find((pair) => pair !== undefined);
}

function positionIn(document: Document, lines: LineCounter, path: Path): Position {
  let node: unknown = document.contents;
  let offset = offsetOf(node) ?? 0;
  for (const key of path) {
    const pair = findPair(document, node, String(key));
    const child = isSeq(node) ? node.items[Number(key)] : pair?.value;
    offset = offsetOf(pair?.key ?? child) ?? offset;
    node = isAlias(child) ? child.resolve(document) : child;
  }
  return { line: lines.linePos(offset).line, text: isScalar(node) ? node.source : undefined };
}

/** Charts often repeat a label with the same value, which is harmless. With another value, one would be lost. */
function clashingKeys(document: Document): { offset: number; message: string }[] {
  const clashes: { offset: number; message: string }[] = [];
  visit(document, {
    Map(_, map) {
      const seen = new Map<string, Pair>();
      for (const pair of map.items) {
        const key = keyOf(pair);
        const earlier = seen.get(key);
        seen.set(key, pair);
        if (!earlier || key === MERGE_KEY || String(earlier.value) === String(pair.value)) continue;
        const hint = map === document.contents ? '. Is a --- missing between two objects?' : '';
        clashes.push({
          offset: offsetOf(pair.key) ?? 0,
          message: `"${key}" is given twice, with different values${hint}`,
        });
      }
    },
  });
  return clashes;
}

function toValue(document: Document): { value: unknown } | { offset: number; message: string } {
  const [error] = document.errors;
  if (error) return { offset: error.pos[0], message: `not valid YAML: ${error.message}` };
  const [clash] = clashingKeys(document);
  if (clash) return clash;
  try {
    return { value: document.toJS({ maxAliasCount: Limits.aliases }) };
  } catch (cause) {
    const isExcess = cause instanceof RangeError || messageOf(cause).startsWith('Excessive alias count');
    const message = isExcess
      ? `aliases expand past the limit of ${Limits.aliases} uses`
      : `not valid YAML: ${messageOf(cause)}`;
    return { offset: offsetOf(document.contents) ?? 0, message };
  }
}

/** Every document of a YAML stream, with anchors and merge keys resolved. */
export function parseYaml(file: string, text: string): Source[] {
  if (Buffer.byteLength(text) > Limits.yamlBytes) {
    throw new InputError(
      `${file}: larger than the limit of ${Limits.yamlBytes / MIB} MiB for YAML. Split it, or use JSON (kubectl get -o json), which may be ${Limits.fileBytes / MIB} MiB`,
    );
  }
  const lines = new LineCounter();
  const composer = new Composer({ merge: true, stringKeys: true, uniqueKeys: false, logLevel: 'error' });
  const sources: Source[] = [];
  const problems: string[] = [];
  for (const document of composer.compose(tokensOf(file, text, lines))) {
    const result = toValue(document);
    if ('value' in result) {
      sources.push({ file, value: result.value, locate: (path) => positionIn(document, lines, path) });
      continue;
    }
    const { line } = lines.linePos(result.offset);
    const typed = text.slice(lines.lineStarts[line - 1], lines.lineStarts[line]);
    const [, hint = ''] = HINTS.find(([sign]) => sign.test(typed)) ?? [];
    problems.push(`${file}:${line}: ${result.message}${hint}`);
  }
  if (problems.length > 0) throw new InputError(problems);
  return sources;
}
