import { execFileSync } from 'node:child_process';
import { readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { describe, expect, it } from 'vitest';
import { quote } from '../../cli/quote.ts';
import { VirtualWorld } from '../../local/virtual-world.ts';
import { toolsOrSkip } from '../support/tools.ts';
import { assignment, DEPLOYER, readJson, SUBSCRIPTION } from '../unit/deploy/fake-azure.ts';
import { AKS, deployRig, selfManaged } from '../unit/deploy/rig.ts';

const tools = toolsOrSkip('az');
const ROOT = fileURLToPath(new URL('../..', import.meta.url));
const VM = `${SUBSCRIPTION}/resourceGroups/nodes/providers/Microsoft.Compute/virtualMachines/joiner-a-1`;
const SUBNET = `${SUBSCRIPTION}/resourceGroups/net/providers/Microsoft.Network/virtualNetworks/main/subnets/joiner`;
const OPERATOR = DEPLOYER.replace('d1', 'd2');

/** A mention, in a sentence, may leave out flags that the command requires. */
interface Line {
  text: string;
  isMention?: boolean;
}

function problemsOf(lines: Line[]): string[] {
  const python = tools.path('python');
  const env = {
    AZURE_CONFIG_DIR: join(dirname(python), '..', 'az-config'),
    AZURE_CORE_COLLECT_TELEMETRY: 'false',
    AZURE_CORE_ERROR_RECOMMENDATION: 'off',
    AZURE_EXTENSION_USE_DYNAMIC_INSTALL: 'no',
    AZURE_LOGGING_ENABLE_LOG_FILE: 'false',
  };
  const input = JSON.stringify(lines);
  const said = execFileSync(python, [join(ROOT, 'test/contract/az/parse.py')], { env, input, stdio: 'pipe' });
  return JSON.parse(String(said)).flatMap((problem, index) => (problem ? [`${lines[index].text}\n${problem}`] : []));
}

function filesIn(...paths: string[]): [string, string][] {
  return paths
    .flatMap((path) =>
      path.includes('.') ? path : readdirSync(join(ROOT, path), { recursive: true }).map((name) => join(path, name)),
    )
    .filter((path) => /\.(ts|md|sh|yaml|bicep|bicepparam)$/.test(path))
    .map((path) => [path, readFileSync(join(ROOT, path), 'utf8')]);
}

/** Each `az …` up to the end of its sentence, quotation or shell command, with a word for each variable. */
function linesIn(source: string, isMention: boolean): Line[] {
  const text = source
    .replace(/\\\n/g, '')
    .replace(/"\$\((?!az ).*\)"|\$\{.*?\}|\$\w+/g, 'X')
    .replace(/--ids [^\s`']+/g, `--ids ${VM}`);
  const pattern = isMention
    ? /(?<=`|[Rr]un |with |: |#\s+)az [a-z].*?(?=\.?[`'"|)]|[,.:](?:\s|$)|$)/gm
    : /(?<![\w'^])az [a-z].*?(?= [|>]|\)"?(?: |$)|;|$)/gm;
  return [...text.matchAll(pattern)].map(([found]) => ({ text: found, isMention }));
}

function writtenLines(): Line[] {
  const paths = ['README.md', 'CHANGELOG.md', 'docs', 'examples', 'infra', 'cli', 'functions', 'shared', 'test/live'];
  return filesIn(...paths).flatMap(([path, text]) => {
    if (path.endsWith('.sh')) return linesIn(text.replace(/^\s*#.*/gm, ''), false);
    if (path.endsWith('.md')) return text.split(/^ *```.*/m).flatMap((part, index) => linesIn(part, index % 2 === 0));
    return linesIn(text.replace(/^\s*(\/\/|\/?\*).*/gm, ''), true);
  });
}

/** What the commands run, or print for the user to run. */
async function builtLines(): Promise<Line[]> {
  const lines: Line[] = [];
  const record = async ({ tools: { calls } }, running) => {
    const { stdout, stderr } = await running;
    lines.push(...calls.filter(({ words }) => words[0] === 'az').map(({ words }) => ({ text: quote(words) })));
    lines.push(
      ...[...(stdout + stderr).matchAll(/(?<=^|: )az .*(?<!failed:)$/gm)].map(([text]) => ({
        text: text.replace('--ids VM', `--ids ${VM}`),
      })),
    );
  };
  const aks = await deployRig();
  aks.azure.cosmosRegions['West Europe'] = 'full';
  await record(aks, aks.deploy(...AKS));
  await record(aks, aks.deploy(...AKS, '--what-if'));

  const rig = await deployRig();
  const { tags } = readJson(new URL('stored-formats/format-1.json', import.meta.url));
  rig.azure.keepsDefaultRule = true;
  await record(rig, rig.deploy(...selfManaged(), '--functions-subnet', SUBNET, '--operator', OPERATOR));
  rig.azure.cosmosAssignments = [assignment(SUBSCRIPTION, OPERATOR, 'contributor')];
  await record(rig, rig.deploy('--operator', ''));
  rig.azure.resources = () => [{ id: VM, tags: { ...tags, 'joiner.dev_cluster': 'metal' } }];
  const { options, clock, store, broker, cluster } = new VirtualWorld();
  const access = { options, clock, store, publisher: broker, kubernetes: cluster.api };
  await record(rig, rig.uninstall(access, ['--keep-nodes', '--yes']));
  return lines;
}

/** The parser takes a while to load a command, so each set of flags goes once. */
function distinct(lines: Line[]): Line[] {
  const shapeOf = ({ text, isMention }: Line) =>
    `${!isMention} ${text
      .split(/ (?=-)/)
      .map((part) => part.replace(/^(-\S+) .*/, '$1'))
      .sort()}`;
  return [...new Map(lines.map((line) => [shapeOf(line), line])).values()];
}

describe.runIf(tools)("azure-cli's own parser", () => {
  it('takes every line that Joiner runs, prints or documents, and no mistaken one', async () => {
    const built = await builtLines();
    const inSource = filesIn('cli').flatMap(([, text]) => [...text.matchAll(/argv\(\s*'az',\s*\[?'([^']+)'/g)]);
    const unseen = inSource.filter(([, words]) => !built.some(({ text }) => text.startsWith(`az ${words}`)));
    expect(unseen.map(([, words]) => words)).toEqual([]);
    const written = writtenLines();
    expect(written.map(({ text }) => text)).toEqual(
      expect.arrayContaining(['az aks get-credentials --resource-group shop --name shop', 'az login']),
    );

    const mistaken = [
      { text: 'az group exists' },
      { text: 'az group exists --nome shop', isMention: true },
      { text: 'az group exists --name shop --output text' },
    ];
    const problems = problemsOf([...distinct([...built, ...written]), ...mistaken]);
    expect(problems).toEqual(mistaken.map(({ text }) => expect.stringContaining(`${text}\n`)));
  }, 300_000);
});
