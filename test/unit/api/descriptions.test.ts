import { expect, it } from 'vitest';
import { generateCrds } from '../../../shared/api/crds.ts';
import { toRoundedList } from '../../../shared/api/quantity.ts';

function undescribed(schema, path: string): string[] {
  const inner = schema.items ?? schema.additionalProperties;
  const fields = Object.entries(schema.properties ?? {}).flatMap(([name, field]) => [
    ...(field.description ? [] : [`${path}.${name}`]),
    ...undescribed(field, `${path}.${name}`),
  ]);
  return [...fields, ...(typeof inner === 'object' ? undescribed(inner, path) : [])];
}

it.each(generateCrds())('describes every field of $metadata.name', ({ spec }) => {
  const root = spec.versions[0].schema.openAPIV3Schema;
  expect(root.description).toBeTruthy();
  // The API server describes metadata, and refuses a CRD that does.
  expect(undescribed(root, '')).toEqual(['.metadata']);
});

it('shows quantities as people write them', () => {
  const amounts = {
    cpu: 3860,
    memory: 99_321_118_718,
    'ephemeral-storage': 2 ** 37,
    'hugepages-2Mi': 2 ** 29,
    pods: 30,
  };
  expect(toRoundedList(amounts)).toEqual({
    cpu: '3860m',
    memory: '92.5Gi',
    'ephemeral-storage': '128Gi',
    'hugepages-2Mi': '512Mi',
    pods: '30',
  });
});
