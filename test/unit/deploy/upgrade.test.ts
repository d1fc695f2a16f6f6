import { existsSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, it } from 'vitest';
import storedFormat from '../../../infra/stored-format.json' with { type: 'json' };
import { fileOf } from '../input/harness.ts';
import { assignment, COSMOS, NAME, readJson, SUBSCRIPTION } from './fake-azure.ts';
import { AKS, changes, deployRig, selfManaged } from './rig.ts';

const idIn = (group: string, rest: string) => `${SUBSCRIPTION}/resourceGroups/${group}/providers/Microsoft.${rest}`;
const refusal = (text: string) => ({ code: 2, stderr: expect.stringContaining(text) });
const [ANN, BOB] = ['a', 'b'].map((letter) => `00000000-0000-4000-8000-00000000000${letter}`);

describe("Joiner's own region", () => {
  it('is checked for Cosmos before anything is made, and no more once the account is there', async () => {
    const { deploy, azure, tools } = await deployRig();
    azure.cosmosRegions['West Europe'] = 'closed';
    expect(await deploy(...AKS)).toMatchObject(
      refusal('takes no new Cosmos DB account from this subscription. These do: northeurope'),
    );
    expect(changes(tools)).toEqual([]);

    expect((await deploy(...AKS, '--joiner-location', 'North Europe')).code).toBe(0);
    expect(azure.parameters).toMatchObject({
      location: 'westeurope',
      joinerLocation: 'northeurope',
      cosmosLocation: 'northeurope',
    });
    azure.cosmosRegions['North Europe'] = 'closed';
    expect((await deploy()).code).toBe(0);

    expect(await deploy('--joiner-location', '')).toMatchObject(refusal('are in northeurope, and cannot move'));
    const moved = await deploy('--cosmos-location', 'westeurope');
    expect(moved).toMatchObject(refusal('the account is in northeurope'));
    expect(moved.stderr).not.toContain('cosmosdb delete');
  });

  it('has a way out when Cosmos refuses a region that it lists as open', async () => {
    const { deploy, azure } = await deployRig();
    azure.cosmosRegions['West Europe'] = 'full';
    const command = new RegExp(`az cosmosdb delete .* --resource-group joiner-shop --name ${NAME}`);
    for (const flags of [[], [], ['--cosmos-location', 'northeurope']]) {
      expect((await deploy(...AKS, ...flags)).stderr).toMatch(command);
    }
    azure.made.delete(COSMOS);
    azure.hasFailedCosmos = false;
    expect((await deploy(...AKS, '--cosmos-location', 'northeurope')).code).toBe(0);
    expect(azure.parameters.joinerLocation).toBe('westeurope');
  });
});

describe('an upgrade', () => {
  it('keeps the old forwarder until the new functions are in', async () => {
    const { deploy, cluster, tools, root } = await deployRig();
    await deploy(...AKS);
    const { reference } = cluster.values.image;
    writeFileSync(join(root, 'dist/forwarder/main.js'), '// a later forwarder');
    tools.fail('az functionapp deployment source config-zip', 'Interrupted');
    expect([(await deploy()).code, cluster.values.image.reference]).toEqual([1, reference]);
    expect((await deploy()).code).toBe(0);
    expect(cluster.values.image.reference).not.toBe(reference);
  });

  it("says that the user's own image stays as it was", async () => {
    const { deploy } = await deployRig();
    expect((await deploy(...AKS, '--image', 'example.com/forwarder:1')).stdout).not.toContain('stays on');
    expect((await deploy()).stdout).toContain('stays on example.com/forwarder:1');
  });

  it('goes on, when told to, on a cluster that a first deployment would refuse', async () => {
    const { deploy, azure, tools } = await deployRig();
    const { networkProfile } = azure.aks;
    const dualStack = { ...networkProfile, ipFamilies: ['IPv4', 'IPv6'] };
    azure.aks.networkProfile = dualStack;
    expect(await deploy(...AKS, '--keep-nodes')).toMatchObject(refusal('dual-stack'));
    azure.aks.networkProfile = networkProfile;
    await deploy(...AKS);

    azure.aks.networkProfile = dualStack;
    expect([await deploy(), changes(tools)]).toMatchObject([refusal('add --keep-nodes'), []]);
    expect(await deploy('--keep-nodes')).toMatchObject({ code: 0, stderr: expect.stringContaining('make no new one') });
  });
});

describe('going back', () => {
  it("by an earlier export's steps is refused too", async () => {
    const { deploy, install, azure, tools, root } = await deployRig();
    await deploy(...AKS);
    await deploy('--export', join(root, 'out'));
    azure.made.get(COSMOS).tags[storedFormat.tag] = String(storedFormat.number + 1);
    await expect(install(join(root, 'out'))).rejects.toThrow(`stored format ${storedFormat.number + 1}`);
    expect(changes(tools)).toEqual([]);
  });

  it('to a release that could not read what is stored is refused', async () => {
    const { deploy, azure, tools, root } = await deployRig();
    await deploy(...AKS);
    azure.made.get(COSMOS).tags[storedFormat.tag] = String(storedFormat.number + 1);
    for (const flags of [[], ['--export', join(root, 'out')]]) {
      expect(await deploy(...flags)).toMatchObject(refusal(`stored format ${storedFormat.number + 1}`));
      expect(changes(tools)).toEqual([]);
    }
  });

  it("drops the later release's chart values and stops its subscriptions filling, but keeps the user's", async () => {
    const { deploy, azure, cluster } = await deployRig();
    await deploy(...AKS, '--values', fileOf('v.yaml', 'forwarder: {replicas: 3, nodeSelector: {a: b}}'));
    const values = cluster.values;
    cluster.values = { ...values, later: true, forwarder: { ...values.forwarder, later: true } };
    azure.rules.set('later', new Map([['joiner', '1=1']])).set('audit', new Map([['theirs', '1=1']]));

    expect((await deploy()).code).toBe(0);
    expect(cluster.values).toEqual(values);
    expect([azure.rules.get('later').size, azure.rules.get('audit').size]).toEqual([0, 1]);
  });

  it('is judged by the number of the newest saved sample', () => {
    const samples = readdirSync(new URL('../../contract/stored-formats', import.meta.url));
    expect(storedFormat.number).toBe(Math.max(...samples.map((name) => Number(/^format-(\d+)/.exec(name)?.[1] ?? 0))));
  });

  it('to observing leaves no VM untended, unless told to', async () => {
    const { deploy, azure, cluster, tools } = await deployRig();
    await deploy(...AKS);
    const { tags } = readJson(new URL('../../contract/stored-formats/format-1.json', import.meta.url));
    const id = idIn('MC_shop', 'Compute/virtualMachines/joiner-a-1');
    azure.resources = () => [
      { id, tags: { ...tags, 'joiner.dev_cluster': 'shop' } },
      { id: `${id}-theirs`, tags },
    ];

    expect(await deploy('--mode', 'observe')).toMatchObject(refusal("Joiner's 1 VM."));
    cluster.deployments = [{ metadata: { namespace: 'a', name: 'karpenter' }, spec: { replicas: 1 } }];
    expect([await deploy(), changes(tools)]).toMatchObject([refusal('--keep-nodes'), []]);
    expect([(await deploy('--keep-nodes')).code, (await deploy()).code, azure.parameters.mode]).toEqual([
      0,
      0,
      'observe',
    ]);
  });
});

it('revokes what is no longer named, and nothing else', async () => {
  const { deploy, azure } = await deployRig();
  const [vnet, gallery] = [idIn('net', 'Network/virtualNetworks/main'), idIn('images', 'Compute/galleries/talos')];
  const bus = idIn('joiner-shop', `ServiceBus/namespaces/${NAME}`);
  await deploy(
    ...[...AKS, '--grant', `${vnet}/subnets/a`, '--grant', gallery, '--read-vms-in', 'masters'],
    ...['--operator', ANN, '--operator', BOB],
  );
  const kept = [
    assignment(vnet.toLowerCase(), 'functions-principal', 'role-a'),
    assignment(gallery, 'functions-principal', 'given-by-hand'),
    assignment(bus, ANN, 'data-owner'),
    assignment(SUBSCRIPTION, BOB, 'owner'),
    assignment(idIn('joiner-shop', 'Insights/workbooks/theirs'), BOB, 'reader'),
    assignment(idIn('joiner-shop', 'Storage/storageAccounts/theirs'), BOB, 'reader'),
  ];
  const dropped = [
    assignment(gallery.toLowerCase(), 'functions-principal', 'role-a'),
    assignment(`${SUBSCRIPTION}/resourceGroups/masters`, 'functions-principal', 'role-b'),
    assignment(bus, BOB, 'data-owner'),
    assignment(idIn('joiner-shop', 'Insights/workbooks/own'), BOB, 'reader'),
    assignment(`${bus}/topics/joiner`, 'forwarder-principal', 'sender'),
  ];
  azure.assignments = [...kept, ...dropped];
  azure.cosmosAssignments = [ANN, BOB].map((id) => assignment('cosmos', id, 'contributor'));

  const flags = ['--grant', `${vnet}/subnets/b`, '--read-vms-in', '', '--operator', ANN, '--forwarder-principal', ANN];
  const { code, stderr } = await deploy(...flags);
  expect(code, stderr).toBe(0);
  expect([...kept, ...dropped].filter((one) => azure.assignments.includes(one))).toEqual(kept);
  expect(azure.cosmosAssignments.map(({ principalId }) => principalId)).toEqual([ANN]);
});

it('replaces the token that a dropped operator could read', async () => {
  const { deploy, azure, cluster } = await deployRig();
  await deploy(...selfManaged(), '--operator', BOB);
  await deploy('--operator', ANN);
  expect([cluster.values.functions.tokens, azure.vault.get('cluster-token')]).toEqual([
    ['2'],
    expect.stringMatching(/-2$/),
  ]);
});

it('previews an upgrade, and changes nothing', async () => {
  const { deploy, tools, settings } = await deployRig();
  expect((await deploy(...AKS, '--what-if')).stdout).toContain('The whole chart would be installed');
  expect([changes(tools), existsSync(settings)]).toEqual([[], false]);
  await deploy(...AKS, '--operator', BOB);
  const before = readFileSync(settings, 'utf8');

  const { code, stdout } = await deploy('--what-if', '--max-vcpus', '800', '--operator', '');
  expect([code, changes(tools), readFileSync(settings, 'utf8')]).toEqual([0, [], before]);
  expect(stdout).toContain(`MAX_VCPUS: "400" -> "800"\nrevoked: ${BOB}\n\nAzure:\n~ maxVcpus: 800\n`);
});

it("exports the release's own values and no other autoscaler's CRDs, over an earlier export", async () => {
  const { deploy, cluster, tools, root } = await deployRig();
  const folder = join(root, 'my export');
  await deploy(...AKS, '--values', fileOf('v.yaml', 'forwarder: {replicas: 3}'));
  await deploy('--export', folder);
  writeFileSync(join(folder, 'README.md'), 'ours');
  cluster.crds.set('nodepools.karpenter.sh', ['karpenter']);

  const { code } = await deploy('--export', folder, '--values', fileOf('v.yaml', 'forwarder: {logLevel: warn}'));
  expect([code, changes(tools), existsSync(join(folder, 'README.md'))]).toEqual([0, [], true]);
  expect(readJson(join(folder, 'values.json')).forwarder).toMatchObject({ replicas: 3, logLevel: 'warn' });
  const crds = readdirSync(join(folder, 'chart/crds'));
  expect([crds.includes('nodeclaims.karpenter.sh.yaml'), crds.includes('nodepools.karpenter.sh.yaml')]).toEqual([
    true,
    false,
  ]);
});
