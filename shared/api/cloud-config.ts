import { InputError } from '../base/errors.ts';
import { isYamlMap, readVerbatimYaml, type YamlMap } from '../base/verbatim-yaml.ts';

/** A user's cloud-config, with the two lists that Joiner adds to set apart. */
export interface CloudConfig {
  files: unknown[];
  commands: unknown[];
  rest: YamlMap;
}

function listAt(name: string, value: unknown): unknown[] {
  if (value === undefined || value === null) return [];
  if (!Array.isArray(value)) throw new InputError(`${name} must be a list`);
  return value;
}

/** Throws InputError. */
export function parseCloudConfig(text: string): CloudConfig {
  if (/^\s*##\s*template:\s*jinja/i.test(text)) throw new InputError('Jinja templates are not supported');
  const [document = {}, ...others] = readVerbatimYaml(text);
  if (!isYamlMap(document) || others.length > 0) {
    throw new InputError('must be one #cloud-config document; put scripts under runcmd');
  }
  const { write_files: files, runcmd: commands, ...rest } = document;
  return { files: listAt('write_files', files), commands: listAt('runcmd', commands), rest };
}
