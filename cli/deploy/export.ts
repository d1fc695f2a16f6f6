import { existsSync, statSync } from 'node:fs';
import { chmod, cp, mkdir, readdir, rm, writeFile } from 'node:fs/promises';
import { basename, dirname, join } from 'node:path';
import storedFormat from '../../infra/stored-format.json' with { type: 'json' };
import { InputError } from '../../shared/base/errors.ts';
import { RULE_NAME, subscriptionNames } from '../../shared/events/rules.ts';
import topology from '../../shared/events/topology.json' with { type: 'json' };
import { quote } from '../quote.ts';
import { buildZip, readImageSource } from './artefacts.ts';
import { type Blueprint, chosenValues, templateParameters } from './blueprint.ts';
import type { Chart } from './chart.ts';
import { makesNodes } from './choices.ts';
import { ownCrds } from './crds.ts';
import { deploymentName } from './record.ts';
import { findDropped } from './revoke.ts';
import type { Shell } from './shell.ts';
import type { Survey } from './survey.ts';

/** Also how an earlier export is known. */
const NAMES = 'joiner-names.sh';
/** The template, with the files that it loads, at their places relative to it. */
const TEMPLATE = [
  'infra/main.bicep',
  'infra/modules',
  'infra/roles.json',
  'infra/stored-format.json',
  'shared/events/topology.json',
  'shared/ports/containers.json',
];
const FOLDERS = ['template', 'chart', 'forwarder'];
const PARAMETER_FILE = {
  $schema: 'https://schema.management.azure.com/schemas/2019-04-01/deploymentParameters.json#',
  contentVersion: '1.0.0.0',
};

/** An export replaces its folders whole, so it never goes among other files. */
export async function assertExportable(folder: string): Promise<void> {
  if (folder === '') throw new InputError('--export: name a folder');
  if (!existsSync(folder) || existsSync(join(folder, NAMES))) return;
  if (statSync(folder).isDirectory() && (await readdir(folder)).every((name) => name.startsWith('.'))) return;
  throw new InputError(`--export: ${folder} is neither empty nor an earlier export`);
}

function toJson(value: object): string {
  return `${JSON.stringify(value, undefined, 2)}\n`;
}

function namesOf({ choices, options, architecture, tokens }: Blueprint, image: string): string {
  const names = {
    SUBSCRIPTION: options.azure.subscriptionId,
    LOCATION: options.azure.location,
    GROUP: choices.resourceGroup,
    DEPLOYMENT: deploymentName(choices.resourceGroup ?? ''),
    PROVIDER: choices.functionsSubnet || choices.fixedEgress ? 'Microsoft.App' : '',
    STORED_FORMAT: String(storedFormat.number),
    TOPIC: topology.topic,
    RULE: RULE_NAME,
    FUNCTIONS: subscriptionNames.join(' '),
    IMAGE: choices.image ? '' : image,
    PLATFORM: `linux/${architecture}`,
    NAMESPACE: options.cluster.namespace,
    TOKEN: tokens[0],
  };
  return Object.entries(names)
    .map(([name, text]) => `${name}=${quote([text ?? ''])}\n`)
    .join('');
}

/** Writes all that a run would deploy, for a pipeline to deploy instead. Nothing in it is a secret of Joiner's. */
export async function exportInstallation(
  shell: Shell,
  found: Survey,
  root: string,
  chart: Chart,
  folder: string,
): Promise<void> {
  const { blueprint, target, earlier, hasRival, group, deployer } = found;
  const { choices, architecture } = blueprint;
  const source = await readImageSource(root, architecture);
  const crds = makesNodes(choices) ? await ownCrds(shell, target, chart.folder, hasRival) : [];
  const parameters = {
    ...templateParameters(blueprint, deployer, group.exists),
    forwarderImage: { value: choices.image ?? source.image },
  };
  const files: Record<string, string | Uint8Array> = {
    [NAMES]: namesOf(blueprint, source.image),
    'parameters.json': toJson({ ...PARAMETER_FILE, parameters }),
    'values.json': toJson(await chart.valuesAfter(chosenValues(blueprint))),
    'functions.zip': await buildZip(root),
  };
  for (const [name, content] of Object.entries(source.files)) files[join('forwarder', name)] = content;

  for (const name of FOLDERS) await rm(join(folder, name), { recursive: true, force: true });
  for (const [name, content] of Object.entries(files)) {
    await mkdir(dirname(join(folder, name)), { recursive: true });
    await writeFile(join(folder, name), content);
  }
  for (const path of TEMPLATE) await cp(join(root, path), join(folder, 'template', path), { recursive: true });
  // Argo CD and Flux apply a chart's CRDs, so another autoscaler's must not be in it.
  const filter = (path: string): boolean => basename(dirname(path)) !== 'crds' || crds.includes(path);
  await cp(chart.folder, join(folder, 'chart'), { recursive: true, filter });
  const script = join(folder, 'install.sh');
  await cp(join(root, 'infra', 'install.sh'), script);
  await chmod(script, 0o755);

  const { scopes, operators } = findDropped(earlier?.choices, blueprint, deployer);
  const dropped = [...scopes, ...operators];
  if (dropped.length > 0) shell.note(`An export revokes no role. Remove those of ${dropped.join(', ')} yourself`);
  shell.print(`Nothing was deployed. ${script} has the steps.`);
}
