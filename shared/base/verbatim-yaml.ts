import { Document, isScalar, parseAllDocuments, type ScalarTag, visit } from 'yaml';
import { InputError } from './errors.ts';
import { escapeControls, hasControls } from './escape-controls.ts';

/**
 * An unquoted number or boolean, as it was typed. Go, Python and JavaScript disagree about `0644`, `1.10` and `yes`,
 * so YAML that passes through Joiner keeps the spelling, and its real reader decides.
 */
export class Verbatim {
  readonly text: string;

  constructor(text: string) {
    this.text = text;
  }

  toString(): string {
    return this.text;
  }
}

export type YamlMap = Record<string, unknown>;

export function isYamlMap(value: unknown): value is YamlMap {
  return typeof value === 'object' && value !== null && Object.getPrototypeOf(value) === Object.prototype;
}

/** Such as `0o644`, which is text in YAML 1.1 and a number to Talos. */
const NUMBER_LIKE = /^[-+]?\d[\w.+-]*$/;

const verbatimTag: ScalarTag = {
  tag: '!verbatim',
  default: true,
  identify: (value) => value instanceof Verbatim,
  resolve: (text) => new Verbatim(text),
  stringify: (scalar) => String(scalar.value),
};

/** The documents that are not empty, with anchors resolved. An InputError gives a position and never the text. */
export function readVerbatimYaml(text: string): unknown[] {
  // A lone CR ends a line too. The library reads on, and so would take a whole file for its first comment.
  return parseAllDocuments(text.replace(/\r\n?/g, '\n'), { version: '1.1', merge: true, logLevel: 'error' })
    .map((document) => {
      const [error] = document.errors;
      if (error) {
        const cause = error.code.toLowerCase().replaceAll('_', ' ');
        throw new InputError(`not valid YAML: ${cause} at line ${error.linePos?.[0].line ?? 1}`);
      }
      visit(document, (position, node) => {
        if (!isScalar(node) || node.type !== 'PLAIN' || node.tag || node.source === undefined) return;
        if (node.value === null || typeof node.value === 'symbol') return;
        if (typeof node.value === 'string' && !NUMBER_LIKE.test(node.value)) return;
        node.value = position === 'key' ? node.source : new Verbatim(node.source);
      });
      try {
        return document.toJS() as unknown;
      } catch {
        throw new InputError('not valid YAML: an alias has no anchor, or aliases expand too far');
      }
    })
    .filter((value) => value !== null);
}

/** Text is always quoted, so that no reader takes a label such as `on` or `1e3` for anything else. */
export function writeVerbatimYaml(value: unknown): string {
  const document = new Document(value, {
    version: '1.1',
    customTags: (tags) => [verbatimTag, ...tags],
    aliasDuplicateObjects: false,
  });
  visit(document, (position, node) => {
    if (position === 'key' && isScalar(node) && hasControls(String(node.value))) node.type = 'QUOTE_DOUBLE';
  });
  const text = document.toString({
    directives: false,
    defaultStringType: 'QUOTE_DOUBLE',
    defaultKeyType: 'PLAIN',
    doubleQuotedMinMultiLineLength: Number.MAX_SAFE_INTEGER,
    lineWidth: 0,
  });
  return escapeControls(text);
}
