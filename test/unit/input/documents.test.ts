import { symlinkSync, truncateSync } from 'node:fs';
import { join, relative } from 'node:path';
import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { stringify } from 'yaml';
import { filesAt } from '../../../cli/input/files.ts';
import { Limits } from '../../../cli/input/limits.ts';
import { parseDocuments, readDocuments } from '../../../cli/input/read-documents.ts';
import { InputError } from '../../../shared/base/errors.ts';
import { fileOf, folderOf, problemsOf } from './harness.ts';

const valuesOf = async (name, content) => (await readDocuments(fileOf(name, content))).map(({ value }) => value);

describe('reading documents', () => {
  it.each([
    ['a byte order mark', 'a.yaml', '\uFEFFa: 1\n---\nb: two\n'],
    ["PowerShell's UTF-16", 'a.json', Buffer.from('\uFEFF{"a": 1}\r\n{"b": "two"}\r\n', 'utf16le')],
    ['CRLF', 'a.yaml', 'a: 1\r\n---\r\nb: two\r\n'],
    ['CR alone, after a comment', 'a.yaml', '# first\ra: 1\r---\rb: two\r'],
    ['comments and empty documents', 'a.yaml', '---\n# Source: x\n---\na: 1 # one\n---\n\n---\nb: two\n...\n'],
    ['null fields', 'a.yaml', 'a: 1\nresources:\n---\nb: two\nc: null\n'],
    ['a key repeated with the same value', 'a.yaml', 'a: 1\na: 1\n---\nb: two'],
    ['flow style', 'a.yaml', '{a: 1}\n---\n{b: two}'],
    ['JSON between dashes', 'a.yaml', '{"a": 1}\n---\n{"b": "two"}'],
    ['JSON values one after another', 'a.json', '{"a": 1}{"b": "two"}\n'],
    ['joined files that each have a byte order mark', 'a.json', '\uFEFF{"a": 1}\r\n\uFEFF{"b": "two"}'],
    ['JSON with comments and trailing commas', 'a.json', '// one\n{"a": 1,} /* } */ {"b": "two"}'],
    ['YAML that is named as JSON', 'a.json', 'a: 1\n---\nb: two'],
  ])('reads %s as it reads clean input', async (_, name, content) => {
    expect(await valuesOf(name, content)).toEqual([{ a: 1 }, { b: 'two' }]);
  });

  it('resolves anchors and merge keys, and keeps labels as they were typed', async () => {
    const text =
      'x: &common {version: 1.10, build: 0755}\nlabels:\n  <<: *common\n  1.20: True\n  empty:\nvalues: [1e3]';
    const [{ labels, values }] = await valuesOf('a.yaml', text);
    expect(labels).toEqual({ version: '1.10', build: '0755', '1.20': 'True', empty: '' });
    expect(values).toEqual(['1e3']);
  });

  it('keeps unquoted text as it was typed in JSON too', async () => {
    expect(await valuesOf('a.json', '[{"labels": {"v": 1.10}}, {"key": "k", "value": 2.0}]')).toEqual([
      [{ labels: { v: '1.10' } }, { key: 'k', value: '2.0' }],
    ]);
  });

  it('allows an anchor that a thousand objects use', async () => {
    const [{ uses }] = await valuesOf('a.yaml', `x: &x {a: 1}\nuses: [${'*x, '.repeat(1000)}]`);
    expect(uses).toHaveLength(1000);
  });

  const laughs = Array.from({ length: 12 }, (_, n) => `l${n + 1}: &l${n + 1} [${`*l${n},`.repeat(9)}]`).join('\n');

  it.each([
    ['UTF-16 without a mark', 'a.yaml', Buffer.from('a: 1', 'utf16le'), /^a.yaml: not UTF-8 text/],
    ['Latin-1', 'a.yaml', Buffer.from('a: café', 'latin1'), /^a.yaml: not UTF-8 text/],
    ['a tab', 'a.yaml', 'a:\n\tb: 1', /^a.yaml:2: not valid YAML: Tabs/],
    ['a missing ---', 'a.yaml', 'kind: Pod\nkind: Job', /^a.yaml:2: "kind" is given twice.*--- missing/],
    ['an unrendered chart', 'a.yaml', 'a: 1\n{{- if .Values.b }}\nb: 1\n{{- end }}', /^a.yaml:2: .*helm template/],
    ['a Markdown fence', 'a.yaml', '```yaml\na: 1\n```', /Markdown fence/],
    ['a non-breaking space', 'a.yaml', 'a:\u00A01\nb: 2', /^a.yaml:1: .*non-breaking space/],
    ['an alias with no anchor', 'a.yaml', 'a: *b', /^a.yaml:1: not valid YAML: Unresolved alias/],
    ['a missing comma', 'a.json', '{\n"a": 1\n"b": 2,\n"c": 3}', /^a.json:3: not valid JSON: comma expected$/],
    ['JSON that is cut short', 'a.json', '{\n"a": [1,\n2', /^a.json:3: not valid JSON.*cut short/],
    ['deep JSON', 'a.json', `${'['.repeat(50_000)}${']'.repeat(50_000)}`, /limit of 100 levels/],
    ['deep JSON that never closes', 'a.json', '['.repeat(50_000), /limit of 100 levels/],
    ['deep YAML', 'a.yaml', `a: ${'['.repeat(1_000_000)}`, /limit of 100 levels/],
    ['an anchor inside itself', 'a.yaml', 'a: &a [*a]', /limit of/],
    ['aliases of aliases', 'a.yaml', `l0: &l0 [x]\n${laughs}`, /aliases expand past the limit/],
    [
      'a large anchor used often',
      'a.yaml',
      `x: &x [${'a,'.repeat(3000)}]\ny: [${'*x,'.repeat(2000)}]`,
      /5000000 values/,
    ],
    ['too much YAML', 'a.yaml', `# ${'x'.repeat(Limits.yamlBytes)}`, /limit of 16 MiB for YAML.*-o json/],
  ])('names the cause for %s', async (_, name, content, message) => {
    expect((await problemsOf(valuesOf(name, content)))[0]).toMatch(message);
  });

  it('refuses a file that is too large', async () => {
    const path = fileOf('a.json', '');
    truncateSync(path, Limits.fileBytes + 1);
    expect(await problemsOf(readDocuments(path))).toEqual(['a.json: larger than the limit of 256 MiB']);
  });

  it('lists the manifests under a folder in order, once, and without hidden ones', async () => {
    const folder = folderOf({ 'b.yml': '', 'a/z.JSON': '', 'c.yaml': '', 'README.md': '', '.git/x.yaml': '' });
    symlinkSync(folder, join(folder, 'a', 'loop'));
    expect((await filesAt(folder)).map(({ path }) => relative(folder, path))).toEqual(['a/z.JSON', 'b.yml', 'c.yaml']);
  });
});

describe('any documents', () => {
  const key = fc.stringMatching(/^k[a-z"{ ]{0,4}$/);
  const { record } = fc.letrec((tie) => ({
    value: fc.oneof(
      { maxDepth: 3 },
      fc.string(),
      fc.integer(),
      fc.boolean(),
      tie('record'),
      fc.array(tie('value'), { maxLength: 3 }),
    ),
    record: fc.dictionary(key, tie('value'), { maxKeys: 3, noNullPrototype: true }),
  }));
  const spellings = [
    ['a.json', (values) => values.map((value) => JSON.stringify(value, undefined, 1)).join('\n')],
    ['a.yaml', (values) => values.map((value) => stringify(value)).join('---\n')],
  ];

  it.each(spellings)('come back from %s with the line of each field', async (name, write) => {
    const property = fc.asyncProperty(fc.array(record, { maxLength: 3 }), fc.boolean(), async (records, crlf) => {
      const values = records.map((value, index) => ({ ...value, MARKER: `line-of-${index}` }));
      const text = write(values).replaceAll('\n', crlf ? '\r\n' : '\n');
      const sources = await parseDocuments(name, text);
      expect(sources.map(({ value }) => value)).toEqual(values);
      for (const [index, source] of sources.entries()) {
        expect(text.split('\n')[source.locate(['MARKER']).line - 1]).toContain(`line-of-${index}`);
      }
    });
    await fc.assert(property, { seed: 1, numRuns: 100 });
  });

  it.each(['a.json', 'a.yaml'])('are read from noise in %s, or refused as bad input', async (name) => {
    const piece = fc.constantFrom(
      ...'{}[]:,"\'\n #-?|1a',
      '&a ',
      '*a ',
      '<<: ',
      '---\n',
      '//',
      '/*',
      'labels',
      '!!set ',
      '!!binary ',
    );
    const property = fc.asyncProperty(fc.array(piece, { maxLength: 20 }), async (pieces) => {
      const outcome = await parseDocuments(name, pieces.join('')).catch((error) => error);
      expect(Array.isArray(outcome) || outcome instanceof InputError).toBe(true);
    });
    await fc.assert(property, { seed: 2, numRuns: 1000 });
  });
});
