// biome-ignore-all lint/suspicious/noTemplateCurlyInString: `${1}` is Go's way to name a group
import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { NO_PLATFORM, NO_SYSTEM } from '../../functions/sync-node/metadata/facts.ts';
import { Patterns } from '../../functions/sync-node/metadata/patterns.ts';
import { parseRules } from '../../functions/sync-node/metadata/rules.ts';
import { compileTemplate } from '../../functions/sync-node/metadata/template.ts';
import { InputError } from '../../shared/base/errors.ts';

function render(source: string, hostname = 'web-7a-x'): string {
  const variables = { ...NO_PLATFORM, ...NO_SYSTEM, hostname, region: 'Eu', uuid: 'u-1', skuNumber: 'k' };
  return compileTemplate(source, new Patterns()).render({ variables, patterns: new Patterns() });
}

function expectOnlyInputErrors(work: () => unknown): void {
  try {
    work();
  } catch (error) {
    expect(error).toBeInstanceOf(InputError);
  }
}

describe('a template', () => {
  it.each([
    ['{{.Region}}/{{ $.UUID }}/{{ .SKUNumber }}/{{ .Spot }}', 'Eu/u-1/k/false'],
    ['{{ upper .Region }} {{ .Region | lower }} [{{ trim " a " }}]', 'EU eu [a]'],
    ['{{ b64enc "hello" }} {{ b64dec "aGVsbG8=" }}', 'aGVsbG8= hello'],
    ['{{ .Hostname | trimPrefix "web-" | trimSuffix "-x" | trimSuffix "" }}', '7a'],
    [
      '{{ hasPrefix "web" .Hostname }} {{ hasSuffix "web" .Hostname }} {{ contains "7a" .Hostname }}',
      'true false true',
    ],
    ['{{ replace "-" "$&" .Hostname }}', 'web$&7a$&x'],
    ['{{ regexFind "[0-9][a-z]" .Hostname }}[{{ regexFind "q" .Hostname }}]', '7a[]'],
    ['{{ regexFindString `^web-(\\w+)-(.*)$` .Hostname 2 }}[{{ regexFindString "(w)" .Hostname 5 }}]', 'x[]'],
    ['{{ regexReplaceAll "a(x*)b" "-ab-axxb-" "${1}W" }}', '-W-xxW-'],
    ['{{ regexReplaceAll "a(x*)b" "-ab-axxb-" "$1W" }}', '---'],
    ['{{ regexReplaceAll "(?P<n>\\\\d)" "a1" "<$n$$$constructor>" }}', 'a<1$>'],
    ['{{ regexReplaceAll "a*" "baac" "X" }} {{ regexReplaceAll "^a" "aaa" "X" }}', 'XbXcX Xaa'],
    ['{{ .Zone | default "none" }} {{ default "none" .Region }} {{ empty .Zone }}', 'none Eu true'],
    ['{{ coalesce .Zone "" .Region }} {{ ternary "a" "b" .Spot }}', 'Eu b'],
    ['{{ getValue "a=1;b;c=x=y" "c" }}[{{ getValue "a=1;b" "b" }}]', 'x=y[]'],
    ['{{ if .Spot }}a{{ else if eq .Region "Us" "Eu" }}b{{ else }}c{{ end }}', 'b'],
    ['{{ if and (not .Spot) (or .Zone .Region) }}{{ if ne (len .Region) 2 }}a{{ else }}b{{ end }}{{ end }}', 'b'],
    ['{{ printf "%s-%d%%" .Region 3 }}', 'Eu-3%'],
    ['a  {{- /* }} note */ -}}  b {{ "}}" }} {{-3}} }}', 'ab }} -3 }}'],
  ])('%s gives %s', (source, expected) => {
    expect(render(source)).toBe(expected);
  });

  it.each([
    ['{{ .constructor }}', 'is not one of'],
    ['{{ toString .Zone }}', 'toString is not a function'],
    ['{{ range .Zone }}{{ end }}', 'range is not a function or keyword'],
    ['{{ upper }}', 'takes 1 arguments, not 0'],
    ['{{ upper .Spot }}', 'must be a string, not a boolean'],
    ['{{ .Zone .Region }}', 'only a function takes arguments'],
    ['{{ .Zone | }}', 'is missing'],
    ['{{ regexFind "(?=a)" .Zone }}', 'unsupported'],
    ['{{ "\\d" }}', 'unknown escape'],
    ['{{ if .Spot }}a', 'needs one {{ end }}'],
    ['{{ if .Spot }}{{ else }}{{ else }}{{ end }}', 'needs one {{ end }}'],
    ['a{{ end }}', 'has no {{ if }}'],
    ['{{ (upper .Zone }}', '( has no )'],
    ['{{ }}', 'is empty'],
    [`{{ ${'('.repeat(40)}1${')'.repeat(40)} }}`, 'nest 32 deep'],
  ])('%s is refused before any node is seen', (source, cause) => {
    expect(() => compileTemplate(source, new Patterns())).toThrow(cause);
  });

  it('matches a pattern that would make a backtracking engine run for ever', () => {
    expect(render('[{{ regexFind "^(a+)+$" .Hostname }}]', `${'a'.repeat(200)}!`)).toBe('[]');
  });

  it.each(
    [
      [`{{ "aaaa"${' | replace "a" "aaaaaaaa"'.repeat(30)} }}`, 'may produce 4096'],
      [`{{ regexReplaceAll "" .Hostname "${'y'.repeat(9)}" }}`, 'may produce 4096'],
      ['{{ regexReplaceAll "a*b{999}|a" .Hostname "" }}', 'too many or too large'],
      [`{{ regexFind "${'a{1000}'.repeat(140)}" "" }}`, 'too many or too large'],
      ['x'.repeat(4097), 'may have 4096'],
      ['{{ b64dec "***" }}', 'not given base64'],
    ].map(([source, cause]) => ({ source, cause })),
  )('stops with "$cause"', ({ source, cause }) => {
    expect(() => render(source, 'a'.repeat(1000))).toThrow(cause);
  });

  it('gives back any text and any quoted string unchanged, and never reads a value as a template', () => {
    const property = fc.property(fc.string({ unit: 'grapheme' }), (text) => {
      expect(render(`{{ ${JSON.stringify(text)} }}|{{ .Hostname }}`, `{{${text}`)).toBe(`${text}|{{${text}`);
      if (!text.includes('{{')) expect(render(text)).toBe(text);
    });
    fc.assert(property, { seed: 5 });
  });

  it('either renders or names its fault, whatever its words', () => {
    const words =
      '{{ {{ }} }} {{- -}} if else end ( ) | .Zone .Spot " ` "a" "(" 1 upper default regexFind printf /* */';
    const source = fc
      .array(fc.constantFrom(...words.split(' ')), { maxLength: 12 })
      .map((all) => `{{ ${all.join(' ')} }}`);
    fc.assert(
      fc.property(source, (text) => expectOnlyInputErrors(() => render(text))),
      { seed: 5, numRuns: 2000 },
    );
  });
});

describe('a rules file', () => {
  it('either loads or names its fault, whatever its shape', () => {
    const key = fc.constantFrom('nodeSelector', 'matchExpressions', 'key', 'labels', 'taints', 'features', '__proto__');
    const { value } = fc.letrec((tie) => ({
      value: fc.oneof(
        { maxDepth: 4 },
        fc.constantFrom(null, 1, true, 'In', '{{'),
        fc.array(tie('value'), { maxLength: 2 }),
        fc.dictionary(key, tie('value'), { maxKeys: 3 }),
      ),
    }));
    const property = fc.property(value, (rule) =>
      expectOnlyInputErrors(() => parseRules(JSON.stringify({ transformations: [rule] }))),
    );
    fc.assert(property, { seed: 5, numRuns: 200 });
  });
});
