import fc from 'fast-check';
import { expect, it } from 'vitest';
import { mergePatch } from '../../../local/cluster/api/json.ts';
import { parseFieldSelector, parseLabelSelector } from '../../../local/cluster/api/selectors.ts';
import { Kinds } from '../../../shared/api/kinds.ts';
import { LastingError } from '../../../shared/base/errors.ts';

const word = fc.stringMatching(/^[a-z][a-z0-9.-]{0,5}[a-z]$/);
const written = fc.tuple(word, word, word, fc.nat(5)).map(
  ([key, one, two, form]) =>
    [
      [`${key}=${one}`, { key, operator: 'In', values: [one] }],
      [`${key} != ${one}`, { key, operator: 'NotIn', values: [one] }],
      [`${key} in (${one},${two})`, { key, operator: 'In', values: [one, two] }],
      [`${key} notin (${one}, ${two})`, { key, operator: 'NotIn', values: [one, two] }],
      [key, { key, operator: 'Exists' }],
      [`!${key}`, { key, operator: 'DoesNotExist' }],
    ][form] ?? [],
);

it('reads back any label selector', () => {
  const property = fc.property(fc.array(written), (parts) => {
    const text = parts.map(([part]) => part).join(',');
    expect(parseLabelSelector(Kinds.pod, text)).toEqual(parts.map(([, requirement]) => requirement));
  });
  fc.assert(property, { seed: 1 });
});

it('refuses a selector with a stray character as invalid', () => {
  const property = fc.property(word, fc.constantFrom(...'&?#()<"'), word, (before, stray, after) => {
    expect(() => parseLabelSelector(Kinds.pod, `${before}${stray}${after}`)).toThrow(LastingError);
    expect(() => parseFieldSelector(Kinds.pod, `metadata.name${stray}=${after}`)).toThrow(LastingError);
  });
  fc.assert(property, { seed: 1 });
});

it('merges a key named __proto__ as data', () => {
  const merged = mergePatch({ a: 1 }, JSON.parse('{"__proto__":{"b":2}}'));
  expect(JSON.stringify(merged)).toBe('{"a":1,"__proto__":{"b":2}}');
});
