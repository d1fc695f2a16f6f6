import { readFileSync } from 'node:fs';
import { expect, it } from 'vitest';
import { parseOptions } from '../../../shared/options/parse.ts';
import { SETTING_GROUPS, SETTINGS, type Setting } from '../../../shared/options/settings.ts';

const TABLE: [string, Setting][] = Object.entries(SETTINGS);
const HOST_SETTINGS = ['FUNCTIONS_WORKER_RUNTIME', 'AzureWebJobsStorage'];
const REQUIRED = { always: 'required', aks: 'required for AKS', 'self-managed': 'required unless AKS' };

const read = (path: string) => readFileSync(new URL(`../../../${path}`, import.meta.url), 'utf8');

function section(group: string): string {
  const rows = TABLE.filter(([, setting]) => setting.group === group).map(([name, setting]) => {
    const fallback = setting.required ? REQUIRED[setting.required] : setting.default && `\`${setting.default}\``;
    return `| \`${name}\` | ${fallback ?? '–'} | ${setting.description} |`;
  });
  return [`### ${group}`, '', '| setting | default | meaning |', '| --- | --- | --- |', ...rows, ''].join('\n');
}

it('documents every setting as the table has it', () => {
  const [, documented = ''] = read('docs/options.md').split('## Settings\n\n');
  const withoutPadding = documented.replace(/ +\|/g, ' |').replace(/-{3,}/g, '---');
  expect(withoutPadding).toBe(SETTING_GROUPS.map(section).join('\n'));
});

it('has example settings that parse, and that show every setting at its default', () => {
  const { Values: values } = JSON.parse(read('local.settings.example.json'));
  expect(Object.keys(values)).toEqual([...HOST_SETTINGS, ...TABLE.map(([name]) => name)]);
  const needed = TABLE.filter(([, { required }]) => required === 'always' || required === 'aks');
  expect(parseOptions(values)).toEqual(parseOptions(Object.fromEntries(needed.map(([name]) => [name, values[name]]))));
});
