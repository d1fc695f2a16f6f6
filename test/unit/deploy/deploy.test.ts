import { execFileSync } from 'node:child_process';
import { chmodSync, existsSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { readDeployment } from '../../../cli/connect.ts';
import { argv, Shell } from '../../../cli/deploy/shell.ts';
import { quote } from '../../../cli/quote.ts';
import { systemClock } from '../../../shared/base/clock.ts';
import { MINUTE } from '../../../shared/base/time.ts';
import { ruleText } from '../../../shared/events/rules.ts';
import topology from '../../../shared/events/topology.json' with { type: 'json' };
import { contextOf, fileOf } from '../input/harness.ts';
import { DEPLOYER, SUBSCRIPTION } from './fake-azure.ts';
import { AKS, changes, deployRig, selfManaged } from './rig.ts';

const TEMPLATE = 'az deployment sub create';
const ZIP = 'az functionapp deployment source config-zip';
const SUBNET = `${SUBSCRIPTION}/resourceGroups/net/providers/Microsoft.Network/virtualNetworks/main/subnets/joiner`;
const karpenter = (replicas) => ({
  metadata: { namespace: 'kube-system', name: 'karpenter' },
  spec: { replicas },
  status: {},
});

describe('a first installation', () => {
  it('deploys the template, the image, the chart and the zip, and leaves the settings for other commands', async () => {
    const { deploy, azure, cluster, tools, settings } = await deployRig({ asProcesses: true });
    const { code, stdout, stderr } = await deploy(...AKS);

    expect(code, stderr).toBe(0);
    expect([...new Set(changes(tools))]).toEqual([TEMPLATE, 'az acr build', 'kubectl apply', 'helm upgrade', ZIP]);
    expect(azure.parameters).toMatchObject({
      resourceGroupName: 'joiner-shop',
      nodeResourceGroup: 'MC_shop',
      maxVcpus: 400,
      maxHourlyCost: '25.5',
      operatorPrincipalIds: [DEPLOYER],
      imagePullPrincipalId: 'kubelet-principal',
    });
    const [[image, files]] = azure.images;
    expect(files).toEqual(['Dockerfile', 'main.js']);
    expect(cluster.values).toMatchObject({
      mode: 'active',
      image: { reference: `joinerabc.azurecr.invalid/${image}` },
      functions: { principalId: 'functions-principal', tokens: [] },
    });
    expect(cluster.crds.size).toBe(7);
    expect(Object.keys(azure.zip).sort()).toEqual(['host.json', 'main.js', 'package.json']);
    expect((await readDeployment({ settings }, {})).options.limits).toEqual({ maxVcpus: 400, maxHourlyCost: 25.5 });
    expect(stdout).toContain('Alerts go to nobody');
    expect(stdout + stderr).not.toContain('stub-signature');
    expect(existsSync(dirname(tools.calls.find(({ name }) => name === ZIP).flags.src))).toBe(false);
  });

  it('gives a cluster without Entra a token in Key Vault, and never shows it', async () => {
    const { deploy, azure, cluster, tools, settings } = await deployRig();
    const { code, stdout, stderr } = await deploy(...selfManaged());

    expect(code, stderr).toBe(0);
    expect(azure.parameters).toMatchObject({
      location: 'westeurope',
      clusterEndpoint: cluster.server,
      clusterCaCertificate: cluster.ca,
    });
    expect(azure.vault.get('cluster-token')).toBe('stub-of-secret/joiner-functions-token-1');
    expect([stdout, stderr, readFileSync(settings), ...tools.calls.map(({ line }) => line)].join()).not.toContain(
      'stub-of',
    );
    expect(cluster.values.forwarder.auth.method).toBe('user-assigned-msi');
    expect(stdout).toContain('az vm identity assign');
  });

  it('needs no ceilings, node options or CRDs only to adopt pools', async () => {
    const { deploy, azure, cluster } = await deployRig();
    cluster.deployments = [karpenter(1)];
    const flags = [
      '--cluster',
      'management',
      '--kind',
      'self-managed',
      '--location',
      'westeurope',
      '--forwarder-vm-identity',
    ];

    expect((await deploy(...flags, '--mode', 'adoption-only', '--image', 'example.com/forwarder:1')).code).toBe(0);
    expect(azure.parameters).toMatchObject({ mode: 'adoption-only', createRegistry: false });
    expect(cluster.values).toMatchObject({ adoptPools: true, image: { reference: 'example.com/forwarder:1' } });
    expect([cluster.crds.size, azure.images.size]).toEqual([0, 0]);
  });

  it('waits out a new role, but not for ever, and not for another failure', async () => {
    const { deploy, tools, clock } = await deployRig();
    tools.fail(ZIP, 'Failed to upload blob: 403 (This request is not authorized)', 3);
    tools.fail(TEMPLATE, "Failed to resolve table or column expression named 'customMetrics'");
    expect((await deploy(...AKS)).code).toBe(0);

    const started = clock.now();
    tools.fail(ZIP, 'Forbidden', Infinity);
    expect((await deploy()).code).toBe(1);
    expect(clock.now() - started).toBe(10 * MINUTE);

    tools.fail(TEMPLATE, 'RequestDisallowedByPolicy');
    expect(await deploy()).toMatchObject({ code: 1, stderr: expect.stringContaining('RequestDisallowedByPolicy') });
    expect(changes(tools)).toEqual([TEMPLATE]);
  });

  it("waits out az's own checks of an app that cannot reach its storage yet", async () => {
    const { deploy, azure } = await deployRig();
    const refusals = [
      'There may be an ongoing deployment. Please track your deployment',
      'Deployment was partially successful. These are the deployment logs',
      'Failed to fetch host key to check for function app status',
      'Deployment was successful but the app appears to be unhealthy. Please check the app logs.',
    ];
    azure.commands[ZIP].run = () => (refusals.length > 0 ? Promise.reject(new Error(refusals.shift())) : '');
    expect([(await deploy(...AKS)).code, refusals]).toEqual([0, []]);
  });

  it('says what is left to do when the forwarder never becomes ready', async () => {
    const { deploy, tools } = await deployRig();
    tools.fail('kubectl rollout status', 'timed out waiting for the condition');
    const { code, stderr } = await deploy(...AKS, '--fixed-egress');
    expect([code, stderr]).toEqual([1, expect.stringMatching(/timed out.*Silent forwarder.*203\.0\.113\.7\/32/s)]);
  });

  it("names the user's values that it replaces, and gives Helm 3 no flag of Helm 4", async () => {
    const { deploy, cluster, tools } = await deployRig();
    cluster.helm = '3.14.0';
    const values = fileOf('v.yaml', '{mode: active, forwarder: {replicas: 1, auth: {method: secret}}}');
    expect((await deploy(...AKS, '--values', values)).stderr).toContain('sets these itself: forwarder.auth.method\n');
    expect(tools.calls.find(({ name }) => name === 'helm upgrade').line).not.toContain('server-side');
  });

  it("shows a failed build's log, and no other command's output", async () => {
    const az = fileOf('az', '#!/bin/sh\necho manifest unknown; echo Run failed >&2; exit 1\n');
    chmodSync(az, 0o755);
    const shell = new Shell(contextOf('', { PATH: dirname(az) }).context, systemClock);
    await expect(shell.runLogged(['az'])).rejects.toThrow('az failed:\nmanifest unknown\nRun failed');
    await expect(shell.run(['az'])).rejects.toThrow('az failed:\nRun failed');
  });
});

describe("the subscriptions' rules", () => {
  const RIGHT = new Map(topology.subscriptions.map((spec) => [spec.name, new Map([['joiner', ruleText(spec)]])]));
  const released = (rules) => new Map(topology.subscriptions.map((spec) => [spec.name, new Map(rules(spec))]));

  it.each([
    ['a first installation', () => new Map()],
    ['an upgrade from a $Default that vanished', () => released(() => [])],
    ['an upgrade from a $Default that stayed', () => released((spec) => [['$Default', ruleText(spec)]])],
    ['a rule made by hand', () => released(() => [['-debug', '1=1']])],
  ])('are exactly ours after %s', async (_, before) => {
    const { deploy, azure } = await deployRig();
    Object.assign(azure, { rules: before(), keepsDefaultRule: true });
    const { code, stderr } = await deploy(...AKS);
    expect([code, azure.rules], stderr).toEqual([0, RIGHT]);
  });

  it.each([
    ['is lost', ([name, , filter]) => [name, '$Default', filter], 'and has none'],
    ['has another filter', ([name, rule]) => [name, rule, '1=0'], 'and has joiner (1=0)'],
  ])('fail the run when ours %s', async (_, spoil, problem) => {
    const { deploy, azure } = await deployRig();
    const rules = azure.templateRules().map(spoil);
    azure.templateRules = () => rules;
    expect(await deploy(...AKS)).toMatchObject({ code: 1, stderr: expect.stringContaining(problem) });
  });

  it('fail the run when a stray will not go', async () => {
    const { deploy, azure, tools } = await deployRig();
    azure.keepsDefaultRule = true;
    tools.fail('az servicebus topic subscription rule delete', '(NotFound) Rule does not exist', Infinity);
    expect(await deploy(...AKS)).toMatchObject({ code: 1, stderr: expect.stringContaining('$Default (1=1), joiner') });
  });
});

describe('a later run', () => {
  it('asks for exactly what the first did, changes only what it is given, and removes what is empty', async () => {
    const { deploy, azure, cluster } = await deployRig();
    const tags = `ADDITIONAL_TAGS=team=it's $(ours),cost=a b`;
    await deploy(
      ...AKS,
      '--set',
      tags,
      '--set',
      'LOG_LEVEL=Debug',
      '--alert-email',
      'a@example.com',
      '--functions-subnet',
      SUBNET,
    );
    const [parameters, values] = [azure.parameters, cluster.values];
    expect(parameters.settings).toMatchObject({ ADDITIONAL_TAGS: "team=it's $(ours),cost=a b", LOG_LEVEL: 'debug' });

    await deploy();
    expect(parameters.createResourceGroup).toBe(true);
    expect([azure.parameters, cluster.values]).toEqual([{ ...parameters, createResourceGroup: false }, values]);

    await deploy('--max-vcpus', '800', '--set', 'LOG_LEVEL=', '--functions-subnet', '');
    expect(azure.parameters).toMatchObject({ maxVcpus: 800, maxHourlyCost: '25.5', alertEmails: ['a@example.com'] });
    expect(azure.parameters).not.toHaveProperty('functionsSubnetId');
    expect(azure.parameters.settings).not.toHaveProperty('LOG_LEVEL');
  });

  it("starts from Azure's record when the file is stale or missing, and from the file when the record has gone", async () => {
    const { deploy, azure, settings } = await deployRig();
    await deploy(...AKS);
    const stale = readFileSync(settings, 'utf8');
    await deploy('--max-vcpus', '7');

    writeFileSync(settings, `\uFEFF// ours\r\n${stale.replaceAll('\n', '\r\n')}`);
    await deploy();
    rmSync(settings);
    await deploy('--cluster', 'shop');
    azure.deployments.clear();
    expect((await deploy()).code).toBe(0);
    expect(azure.parameters.maxVcpus).toBe(7);
  });

  it('gives new code a new image tag', async () => {
    const { deploy, azure, root } = await deployRig();
    await deploy(...AKS);
    writeFileSync(join(root, 'dist/forwarder/main.js'), '// newer');
    await deploy();
    expect(azure.images.size).toBe(2);
  });

  it('refuses to turn one installation into another', async () => {
    const { deploy, tools, settings } = await deployRig();
    await deploy(...AKS);
    expect((await deploy('--cluster', 'other')).stderr).toContain('name another file with --settings');
    expect((await deploy('--namespace', 'other')).stderr).toContain('--namespace: it is joiner');
    rmSync(settings);
    const twin = await deploy(...AKS, '--cluster-resource-group', 'staging');
    expect(twin).toMatchObject({
      code: 2,
      stderr: expect.stringContaining('it is shop for the installation in joiner-shop'),
    });
    expect(changes(tools)).toEqual([]);
  });

  it('revokes a rotated token only once the functions have restarted, also after a failure', async () => {
    const { deploy, azure, cluster, tools } = await deployRig();
    await deploy(...selfManaged());
    tools.fail(ZIP, 'Interrupted');
    await deploy('--rotate-token');
    expect(cluster.values.functions.tokens).toEqual(['1', '2']);

    await deploy();
    expect(cluster.values.functions.tokens).toEqual(['2']);
    expect(azure.vault.get('cluster-token')).toMatch(/token-2$/);
  });
});

describe('beside another autoscaler', () => {
  const lease = (age) => ({
    metadata: { namespace: 'karpenter', name: 'karpenter-leader-election' },
    spec: { renewTime: new Date(Date.now() - age).toISOString() },
  });

  it.each([
    ['Karpenter', ({ cluster }) => cluster.deployments.push(karpenter(1))],
    ['a Karpenter known only by its Lease', ({ cluster }) => cluster.leases.push(lease(0))],
    ['node auto-provisioning', ({ azure }) => Object.assign(azure.aks, { nodeProvisioningProfile: { mode: 'Auto' } })],
  ])('only observes beside %s, and leaves its CRDs and their places alone', async (_, arrange) => {
    const rig = await deployRig();
    rig.cluster.crds.set('nodepools.karpenter.sh', ['karpenter']);
    arrange(rig);

    expect((await rig.deploy(...AKS, '--mode', 'Active')).code).toBe(2);
    expect(changes(rig.tools)).toEqual([]);
    expect((await rig.deploy(...AKS)).stderr).toContain('will only observe');
    expect([rig.azure.parameters.mode, rig.cluster.values.mode]).toEqual(['observe', 'observe']);
    expect(Object.fromEntries(rig.cluster.crds)).toEqual({
      'nodepools.karpenter.sh': ['karpenter'],
      'commitments.joiner.dev': ['joiner'],
      'vmnodeclasses.joiner.dev': ['joiner'],
    });
  });

  it('becomes active once Karpenter has stopped, only when told to, and with its rights granted first', async () => {
    const { deploy, azure, cluster, tools } = await deployRig();
    cluster.crds.set('nodepools.karpenter.sh', ['karpenter']);
    cluster.deployments = [karpenter(1)];
    await deploy(...AKS);
    Object.assign(cluster, { deployments: [karpenter(0)], leases: [lease(5 * MINUTE)] });

    await deploy();
    expect(azure.parameters.mode).toBe('observe');
    await deploy('--mode', 'active');
    expect(azure.parameters.mode).toBe('active');
    expect(changes(tools).slice(0, 2)).toEqual(['helm upgrade', TEMPLATE]);
    expect(cluster.crds.get('nodepools.karpenter.sh')).toEqual(['karpenter']);
  });
});

describe('what cannot work', () => {
  it.each([
    [[], '--cluster is required'],
    [AKS.slice(0, 4), '--max-vcpus is required'],
    [AKS.slice(0, 6), '--max-hourly-cost is required'],
    [[...AKS, '--max-vcpus', '1,000'], '--max-vcpus: must be a whole number'],
    [[...AKS, '--set', 'LOG_LEVL=info'], 'Did you mean "LOG_LEVEL"?'],
    [[...AKS, '--set', '__proto__=x'], 'there is no setting __proto__'],
    [[...AKS, '--set', 'LOG_LEVEL'], 'expected NAME=value'],
    [[...AKS, '--set', 'COSMOS_DATABASE=x'], 'set by the deployment itself'],
    [[...AKS, '--set', 'USE_SIG=true'], '--set SIG_SUBSCRIPTION_ID: is required'],
    [[...AKS, '--operator', 'me'], '--operator: must be a GUID'],
    [[...AKS, '--grant', `${SUBSCRIPTION}/resourceGroups/a`], '--grant: must be the ARM ID'],
    [[...AKS, '--always-ready', 'planner'], '--always-ready: must be one of'],
    [[...AKS, '--fixed-egress', '--functions-subnet', SUBNET], 'NAT gateway of your own'],
    [[...AKS, '--functions-subnet', `${SUBNET}_functions`], 'has _ in its name'],
    [[...AKS, '--tag', 'owner'], '--tag: must be NAME=value'],
    [[...AKS, '--pending-alert-minutes', '0'], '--pending-alert-minutes: must be a whole number'],
    [[...AKS, '--resource-group', 'mc_SHOP'], "mc_SHOP is the cluster's"],
    [[...AKS, '--rotate-token'], 'no token to rotate'],
    [[...AKS, '--values', '/no/such/values.yaml'], '/no/such/values.yaml'],
    [[...AKS, '--settings', '/no/such/settings.json'], 'cannot be written'],
    [AKS, '--functions-subnet is required', { apiServerAccessProfile: { enablePrivateCluster: true } }],
    [AKS, '--fixed-egress or', { apiServerAccessProfile: { authorizedIpRanges: ['198.51.100.0/24'] } }],
    [AKS, '--enable-oidc-issuer', { oidcIssuerProfile: { enabled: false, issuerUrl: null } }],
    [AKS, '--ssh-public-key is required', { linuxProfile: null }],
    [AKS, 'kubenet', { networkProfile: { networkPlugin: 'kubenet' } }],
    [AKS, 'pod subnet', { agentPoolProfiles: [{ podSubnetId: SUBNET }] }],
    [AKS, 'network isolated', { bootstrapProfile: { artifactSource: 'Cache' } }],
    [AKS, 'dual-stack', { networkProfile: { networkPlugin: 'azure', ipFamilies: ['IPv4', 'IPv6'] } }],
    [AKS, 'service principal', { servicePrincipalProfile: { clientId: DEPLOYER } }],
    [[...AKS, '--joiner-location', 'Qatar Central'], 'qatarcentral has no Flex Consumption. These have: northeurope'],
    [[...AKS, '--joiner-location', 'northeurope', '--functions-subnet', SUBNET], 'it is in westeurope'],
    [[...AKS, '--export', import.meta.dirname], 'neither empty nor an earlier export'],
    [AKS, 'locked down', { nodeResourceGroupProfile: { restrictionLevel: 'ReadOnly' } }],
    [AKS, 'is not the cluster shop. Run az aks get-credentials', { fqdn: 'another.hcp.westeurope.azmk8s.io' }],
  ])('is refused before any change (%#)', async (flags, problem, aks = {}) => {
    const { deploy, azure, tools } = await deployRig();
    Object.assign(azure.aks, aks);
    expect(await deploy(...flags)).toMatchObject({ code: 2, stderr: expect.stringContaining(problem) });
    expect(changes(tools)).toEqual([]);
  });

  it.each([
    ['https://10.0.0.4:6443', '--functions-subnet is required'],
    ['https://[fd00::4]:6443', '--functions-subnet is required'],
    ['https://127.0.0.1:6443', '--set CLUSTER_ENDPOINT is required'],
    ['https://localhost:6443', '--set CLUSTER_ENDPOINT is required'],
  ])('refuses an API server at %s, which the functions could not reach', async (server, problem) => {
    const { deploy, cluster } = await deployRig();
    cluster.server = server;
    expect(await deploy(...selfManaged())).toMatchObject({ code: 2, stderr: expect.stringContaining(problem) });
  });

  it('lets other pods use the identity of the forwarder only when told to', async () => {
    const { deploy, tools } = await deployRig();
    const flags = selfManaged().filter((flag) => flag !== '--forwarder-vm-identity');
    expect(await deploy(...flags)).toMatchObject({
      code: 2,
      stderr: expect.stringContaining('--forwarder-vm-identity'),
    });
    expect(changes(tools)).toEqual([]);
  });

  it('refuses a Helm that lacks a flag which it uses, before any change', async () => {
    const { deploy, cluster, tools } = await deployRig();
    cluster.helm = '3.13.3';
    expect(await deploy(...AKS)).toMatchObject({ code: 1, stderr: expect.stringContaining('helm is 3.13.3') });
    expect(changes(tools)).toEqual([]);
  });

  it.each(['az', 'helm', 'kubectl'])('says where to get %s', async (tool) => {
    const { deploy, tools } = await deployRig({ asProcesses: true });
    rmSync(join(tools.folder, tool));
    const { code, stderr } = await deploy(...AKS);
    expect([code, changes(tools)]).toEqual([1, []]);
    expect(stderr).toContain(`${tool} is not on PATH. Install it: https://`);
  });

  it('does not take a failed read of the record for a first installation', async () => {
    const { deploy, tools } = await deployRig();
    tools.fail('az deployment sub show', '(AuthorizationFailed) No.');
    expect((await deploy(...AKS)).code).toBe(1);
    expect(changes(tools)).toEqual([]);
  });

  it("names a settings file that is not ours, and values that are not the chart's", async () => {
    const { deploy, settings } = await deployRig();
    expect((await deploy(...AKS, '--values', fileOf('v.yaml', '- a'))).stderr).toContain('expected one mapping');
    writeFileSync(settings, '{"Values": {}}');
    expect((await deploy(...AKS)).stderr).toContain('not as joiner deploy wrote it');
  });
});

describe('a dry run', () => {
  it.each([[() => AKS], [selfManaged]])(
    'prints the commands of a real run, and runs and writes nothing',
    async (flags) => {
      const { deploy, tools, settings } = await deployRig();
      const { code, stdout } = await deploy(...flags(), '--dry-run');
      expect([code, tools.calls, existsSync(settings)]).toEqual([0, [], false]);

      await deploy(...flags());
      const printed = stdout.split('\n').filter((line) => line && !line.startsWith('#'));
      expect(printed.map((line, index) => line.slice(0, tools.names()[index]?.length))).toEqual(tools.names());
    },
  );

  it('quotes any text so that a shell reads it back unchanged', () => {
    const word = fc.oneof(fc.string(), fc.string({ unit: fc.constantFrom(...'\'"$`\\ \n*~#;é!') }));
    const words = fc.sample(word, { numRuns: 500, seed: 1 });
    const echoed = execFileSync('sh', ['-c', `printf '%s\\0' ${quote(words)}`], { encoding: 'utf8' });
    expect(echoed.split('\0').slice(0, -1)).toEqual(words);
  });

  it('never lets a value be read as a flag', () => {
    expect(argv('az', 'aks show', { name: '--help', wait: true, debug: false })).toEqual([
      'az',
      'aks',
      'show',
      '--name=--help',
      '--wait',
    ]);
  });
});
