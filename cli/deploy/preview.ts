import { readImageSource } from './artefacts.ts';
import { deploymentFlags } from './azure.ts';
import { chartValues } from './blueprint.ts';
import type { Chart } from './chart.ts';
import { findDropped } from './revoke.ts';
import { argv, type Shell } from './shell.ts';
import type { Survey } from './survey.ts';
import { differences } from './values.ts';

function show(value: unknown): string {
  return JSON.stringify(value) ?? 'unset';
}

/** ARM's what-if cannot see the app's settings, which wait on other resources' outputs. */
function changedChoices({ earlier, blueprint, deployer }: Survey): string {
  const { scopes, operators } = findDropped(earlier?.choices, blueprint, deployer);
  return differences(earlier?.choices ?? { settings: {} }, blueprint.choices)
    .map(({ path, before, after }) => `${path.replace(/^settings\./, '')}: ${show(before)} -> ${show(after)}`)
    .concat([...scopes, ...operators].map((id) => `revoked: ${id}`))
    .join('\n');
}

async function changedObjects({ earlier, blueprint }: Survey, root: string, chart: Chart): Promise<string> {
  const outputs = earlier?.outputs;
  if (!outputs || !(await chart.isInstalled())) return 'The whole chart would be installed.';
  const { image } = await readImageSource(root, blueprint.architecture);
  return chart.diff(chartValues(blueprint, outputs, blueprint.choices.image ?? `${outputs.registry}/${image}`));
}

/** Says what a run would change, and changes nothing. */
export async function preview(shell: Shell, found: Survey, root: string, chart: Chart): Promise<void> {
  const section = (heading: string, text: string): void => shell.print(`${heading}:\n${text || 'No change.'}\n`);
  section('Choices', changedChoices(found));
  const flags = { ...(await deploymentFlags(shell, root, found)), 'exclude-change-types': 'NoChange' };
  section('Azure', await shell.run(argv('az', 'deployment sub what-if', flags)));
  section('Cluster', await changedObjects(found, root, chart));
  shell.note("Nothing was changed. A real run also applies Joiner's CRDs and restarts the functions on this release");
}
