import { InputError } from '../../../shared/base/errors.ts';

/** Literal text, or the words of one `{{ action }}`. A string keeps its quotes. */
export type Piece = string | string[];

const WORD = /\s*("(?:[^"\\\n]|\\.)*"|`[^`]*`|[|()]|[^\s"`|(){}]+)/y;
const CLOSE = /\s+(-)\}\}|\s*\}\}/y;
const COMMENT = /\s*\/\*[\s\S]*?\*\//y;

function matchAt(pattern: RegExp, source: string, position: number): RegExpExecArray | null {
  pattern.lastIndex = position;
  return pattern.exec(source);
}

function readAction(source: string, start: number): { words: string[]; end: number; trimsAfter: boolean } {
  const comment = matchAt(COMMENT, source, start);
  const words: string[] = [];
  for (let position = start + (comment?.[0].length ?? 0); ; ) {
    const close = matchAt(CLOSE, source, position);
    if (close && !comment && words.length === 0) throw new InputError('{{ }} is empty');
    if (close) return { words, end: position + close[0].length, trimsAfter: close[1] !== undefined };
    const word = comment ? null : matchAt(WORD, source, position);
    if (!word?.[1]) throw new InputError('{{ or a quote is not closed');
    words.push(word[1]);
    position += word[0].length;
  }
}

/** Splits a Go template, dropping comments and the space that `{{-` and `-}}` trim. */
export function splitTemplate(source: string): Piece[] {
  const pieces: Piece[] = [];
  let position = 0;
  let trimsAfter = false;
  while (position < source.length) {
    const found = source.indexOf('{{', position);
    const open = found < 0 ? source.length : found;
    const trimsBefore = /^\{\{-\s/.test(source.slice(open, open + 4));
    const text = trimsAfter ? source.slice(position, open).trimStart() : source.slice(position, open);
    pieces.push(trimsBefore ? text.trimEnd() : text);
    if (found < 0) break;
    const action = readAction(source, open + (trimsBefore ? 3 : 2));
    if (action.words.length > 0) pieces.push(action.words);
    ({ end: position, trimsAfter } = action);
  }
  return pieces;
}

export function unquote(word: string): string {
  if (word.startsWith('`')) return word.slice(1, -1);
  try {
    return String(JSON.parse(word));
  } catch {
    throw new InputError(`${word} has an unknown escape; double the backslash, or use backquotes`);
  }
}
