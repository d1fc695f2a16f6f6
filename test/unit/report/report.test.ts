import { describe, expect, it } from 'vitest';
import { timelineOf } from '../../../local/meter/timeline.ts';
import { deployment, nodePool, podSpec, price, workload } from '../input/harness.ts';
import { autoscaler, podOf, reportOf, run, sized } from './harness.ts';

describe('what Joiner would cost', () => {
  const sparse = [sized('a'), sized('b'), sized('c'), podOf('web', 1, 'a'), podOf('web', 2, 'b')];

  it('is what joiner plan foresees', async () => {
    const { consolidation } = (await run('plan', sparse, ['-o', 'json'])).json();
    const { costPerHour, withJoiner } = await reportOf(sparse);
    expect([costPerHour, withJoiner.saving.costPerHour]).toEqual([
      consolidation.costPerHour,
      consolidation.savingPerHour,
    ]);
    expect(withJoiner).toMatchObject({
      costPerHour: 0.2,
      nodesRemoved: 3,
      podsMoved: 2,
      isEstimate: false,
      blockers: [],
    });
  });

  it('follows the settings', async () => {
    const { withJoiner } = await reportOf(sparse, ['--set', 'EVICTION_PRICE=100']);
    expect(withJoiner).toMatchObject({ costPerHour: 0.8, podsMoved: 0 });
  });

  const budget = {
    apiVersion: 'policy/v1',
    kind: 'PodDisruptionBudget',
    metadata: { name: 'held' },
    spec: { maxUnavailable: 0, selector: { matchLabels: { app: 'held' } } },
  };
  it.each([
    ['Pinned', 'default/held selects agentpool=apps', { spec: { nodeSelector: { agentpool: 'apps' } } }, []],
    ['PodProtected', 'do-not-disrupt', { annotations: { 'karpenter.sh/do-not-disrupt': 'true' } }, []],
    [
      'PodProtected',
      'safe-to-evict',
      { annotations: { 'cluster-autoscaler.kubernetes.io/safe-to-evict': 'false' } },
      [],
    ],
    ['PodDisruptionBudget', 'default/held allows no eviction', {}, [budget]],
    ['PoolBudget', 'budgets never allow', {}, [nodePool({ disruption: { budgets: [{ nodes: '0' }] } })]],
  ])('prices %s (%s) at what taking it away saves', async (code, words, traits, objects) => {
    const node = sized('a', 8, { agentpool: 'apps', 'karpenter.sh/nodepool': 'general' });
    const { withJoiner: held } = await reportOf([node, podOf('held', 1, 'a', traits), ...objects]);
    const { withJoiner: free } = await reportOf([node, podOf('held', 1, 'a')]);
    expect(held.saving.costPerHour).toBe(0);
    expect(free.saving.costPerHour).toBe(0.3);
    expect(held.blockers).toMatchObject([{ code, message: expect.stringContaining(words), nodes: 1, ...free.saving }]);
  });

  it('names both things that hold one node', async () => {
    const { withJoiner } = await reportOf([
      sized('a'),
      podOf('held', 1, 'a'),
      budget,
      podOf('bare', 1, 'a', { ownerReferences: [] }),
    ]);
    expect(withJoiner.blockers).toMatchObject([{ sharedNodes: 1 }, { sharedNodes: 1 }]);
  });

  it('says in its answer what rests on pods without requests', async () => {
    const { stdout } = await run('report', [sized('a'), podOf('search', 1, 'a', { cpu: 0, memory: 0 })]);
    expect(stdout).toContain('$219.00 (75.0%) less. Of that, $219.00 rests on pods without requests.');
    expect(stdout).toContain('default/search lack a CPU or memory request');
    const held = await run('report', [sized('a'), podOf('held', 1, 'a', { memory: 0 }), budget]);
    expect(held.stdout).toContain('allows no eviction (with pods that lack requests)');
  });

  it('says what rests on spot, also in an estimate', async () => {
    const prices = [price(2), price(8), { ...price(2), retailPrice: 0.02, skuName: 'Standard_D2s_v5 Spot' }];
    const pool = nodePool({}, [{ key: 'karpenter.sh/capacity-type', operator: 'In', values: ['spot', 'on-demand'] }]);
    const cautionsFor = async (count, ...pools) => {
      const nodes = Array.from({ length: count }, (_, at) => [sized(`n${at}`), podOf('web', at, `n${at}`)]);
      return (await reportOf([...pools, ...nodes.flat()], [], prices)).cautions.join();
    };
    expect(await cautionsFor(1, pool)).toMatch(/adds 1 spot node, .* more by \$0.080 an hour/);
    expect(await cautionsFor(501, pool)).toContain('The estimate buys spot nodes');
    pool.spec.template.spec.requirements[0].values = ['on-demand'];
    expect(await cautionsFor(501, pool)).not.toContain('spot');
  });

  it('is an estimate for a cluster that is too large to follow', async () => {
    const names = Array.from({ length: 600 }, (_, at) => `n${at}`);
    const { withJoiner } = await reportOf(
      names.flatMap((name, at) => [sized(name), podOf('web', at, name, { memory: '1Gi' })]),
    );
    expect(withJoiner.isEstimate).toBe(true);
    // Seven such pods fit on a new node of 8 vCPUs, and eight on an old one.
    expect(withJoiner.costPerHour).toBeGreaterThanOrEqual((600 / 8) * 0.4);
    expect(withJoiner.costPerHour).toBeLessThan((600 / 6) * 0.4);
  });
});

describe('joiner report', () => {
  it('prices manifests that have no Nodes as joiner plan does, and at their autoscalers’ maximum', async () => {
    const planned = async (replicas) =>
      (await run('plan', [deployment('web', replicas)], ['-o', 'json'])).json().costPerHour;
    expect(await reportOf([deployment('web', 3), autoscaler('web', 40), autoscaler('gone', 9)])).toMatchObject({
      basis: 'planned',
      costPerHour: await planned(3),
      peak: { costPerHour: await planned(40), addedPods: 37, unplacedPods: 0 },
      cautions: [expect.stringContaining('leaves out default/gone')],
    });
  });

  it('keeps waiting pods out of today’s cost, and says that a Job does not run all month', async () => {
    const job = workload('Job', 'backup', {}, podSpec(undefined, { restartPolicy: 'Never' }));
    expect((await reportOf([job])).cautions).toEqual([expect.stringMatching(/^Jobs count as if.*default\/backup/)]);
    expect(await reportOf([sized('a', 2), podOf('full', 1, 'a', { cpu: 2 }), job])).toMatchObject({
      costPerHour: 0.1,
      waiting: { pods: 1, costPerHour: 0.1 },
    });
  });

  it('says in a plan too that a CronJob does not run all month', async () => {
    const jobTemplate = workload('Job', 'backup', {}, podSpec(undefined, { restartPolicy: 'OnFailure' }));
    const spec = { schedule: '0 3 * * *', jobTemplate };
    const cronJob = { apiVersion: 'batch/v1', kind: 'CronJob', metadata: { name: 'backup' }, spec };
    const { stderr } = await run('plan', [cronJob, deployment('web', 1)]);
    expect(stderr).toContain('as if they all ran all month: default/backup.');
  });

  it('writes a spreadsheet in which names stay text', async () => {
    const teams = ['=cmd|"/c calc"!A1', '0042', '-1+2', 'a,b', '@x', '1-mar', 'marketing'];
    const pods = teams.map((team, at) => podOf(`w${at}`, 1, 'a', { labels: { team } }));
    const { stdout } = await run('report', [sized('a'), ...pods], ['-o', 'csv', '--by', 'label:team']);
    const share = ',workloads,1,0.050000,36.50,USD';
    expect(stdout.split('\n')).toEqual([
      '\uFEFFteam,kind,count,costPerHour,costPerMonth,currency',
      ...["'-1+2", "'0042", "'1-mar", `"'=cmd|""/c calc""!A1"`, "'@x", '"a,b"', 'marketing'].map(
        (name) => name + share,
      ),
      '(idle),idle,,0.050000,36.50,USD',
      '',
    ]);
  });

  it('refuses an unknown breakdown, and tells of a label that nothing has', async () => {
    expect(await run('report', [], ['--by', 'team'])).toMatchObject({
      code: 2,
      stderr: expect.stringContaining('label:team'),
    });
    const { cautions } = await reportOf([sized('a'), podOf('web', 1, 'a')], ['--by', 'label:teem']);
    expect(cautions).toEqual(['No pod or namespace has the label teem.']);
  });
});

describe('a timeline', () => {
  it('loses no launch and no brief wait between its points, and ends with the run', () => {
    const changes = [
      { at: 1000, figure: 'waiting', by: 5 },
      { at: 2000, figure: 'launches', by: 1 },
      { at: 2000, figure: 'costPerHour', by: 0.4 },
      { at: 3000, figure: 'waiting', by: -5 },
      { at: Infinity, figure: 'costPerHour', by: -0.4 },
    ];
    const points = timelineOf(changes, 0, 2_399_000);
    expect(points.slice(1, 3)).toMatchObject([
      { seconds: 10, waiting: 5, launches: 1 },
      { seconds: 20, waiting: 0, launches: 0 },
    ]);
    expect(points.at(-1)).toMatchObject({ seconds: 2399, costPerHour: 0.4 });
  });
});
