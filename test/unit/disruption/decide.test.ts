import { describe, expect, it } from 'vitest';
import { nodeOverlaySchema } from '../../../shared/api/node-overlay.ts';
import { HOUR, MINUTE, NEVER } from '../../../shared/base/time.ts';
import { decide } from '../../../shared/domain/disruption/decide.ts';
import { type DisruptionFacts, Fleet } from '../../../shared/domain/disruption/fleet.ts';
import { NO_MOVES, newMove, withSetback } from '../../../shared/domain/disruption/move.ts';
import { recheck } from '../../../shared/domain/disruption/recheck.ts';
import { whatKeeps } from '../../../shared/domain/disruption/what-keeps.ts';
import type { ClusterView } from '../../../shared/domain/model/cluster-view.ts';
import { isIn } from '../../support/claim-world.ts';
import { aPool, aShape, factsOf, NOW, type NodeSketch, nodeName, sampleClasses } from '../../support/fleet-facts.ts';

const TOLERANT = { tolerations: [{ operator: 'Exists' as const }] };
const shapes = {
  web: aShape('web', 1000),
  large: aShape('large', 3000),
  tolerant: aShape('tolerant', 100, TOLERANT),
  logs: aShape('logs', 10, { role: 'daemon' }),
  cni: aShape('cni', 10, { role: 'daemon', ...TOLERANT }),
};
const INVALID_POOL = { skipped: [{ kind: 'NodePool', name: 'default', problem: 'is not a cron schedule' }] };
const sized = (cpus: number, pods = {}, rest: Partial<NodeSketch> = {}) => ({
  instanceType: `Standard_D${cpus}as_v5`,
  pods,
  ...rest,
});
const facts = (nodes: NodeSketch[], view: Partial<ClusterView> = {}, classes = undefined) =>
  factsOf(nodes, { shapes, ...view }, classes);
const proposalFor = (given: DisruptionFacts) => decide(new Fleet(given)).proposal;
const withDisruption = (disruption: object) => ({ pools: [aPool({ spec: { disruption } })] });
const pdb = (disruptionsAllowed: number, name = 'web') => ({
  namespace: 'default',
  name,
  selector: [],
  disruptionsAllowed,
});
const bought = (given: DisruptionFacts) =>
  proposalFor(given)
    ?.orders.map(({ choice }) => choice.vcpus)
    .sort((a, b) => a - b);

function moveFor(given: DisruptionFacts) {
  const proposal = proposalFor(given);
  if (!proposal) throw new Error('Nothing was proposed');
  return newMove(proposal, 'move', NOW);
}

describe('consolidation', () => {
  it('deletes the node with the fewest pods when they fit elsewhere', () => {
    expect(proposalFor(facts([sized(4, { web: 2 }), sized(4, { web: 1 })]))).toMatchObject({
      reason: 'Underutilized',
      sources: [{ node: nodeName(1) }],
      placements: { [nodeName(0)]: { web: 1 } },
      orders: [],
    });
  });

  it('merges nodes of which none can go alone', () => {
    const nodes = [sized(2, { web: 1 }), sized(2, { web: 1 }), sized(2, { web: 1 })];
    expect(proposalFor(facts(nodes))?.sources).toHaveLength(3);
    expect(bought(facts(nodes))).toEqual([4]);
  });

  it.each(['100%', '2'])('finds a merge of unlike nodes that do not rank side by side, at a budget of %s', (nodes) => {
    const asking = (id: string, cpu: number, gibibytes: number, rest = {}) =>
      aShape(id, cpu, { requests: { cpu, memory: gibibytes * 2 ** 30, pods: 1 }, ...rest });
    const selector = [{ key: 'app', operator: 'In', values: ['db'] }];
    const antiAffinity = [{ topologyKey: 'kubernetes.io/hostname', namespaces: ['default'], selector }];
    const agent = asking('agent', 100, 0.125, { role: 'daemon' });
    const given = facts(
      [
        sized(4, { agent: 1, api: 1, db: 1 }),
        sized(4, { agent: 1, web: 1, db: 1 }),
        { instanceType: 'Standard_F8s_v2', pods: { agent: 1, api: 2, web: 2 } },
        ...Array.from({ length: 4 }, () => sized(2, { agent: 1, web: 1 })),
      ],
      {
        shapes: {
          agent,
          web: asking('web', 1500, 3),
          api: asking('api', 2000, 2),
          db: asking('db', 1000, 8, { antiAffinity }),
        },
        daemonSets: [agent],
        pools: [
          aPool({ cpus: ['2', '4', '8'], families: ['D', 'E', 'F'], spec: { disruption: { budgets: [{ nodes }] } } }),
        ],
      },
      // With disks to save, any two nodes would be worth merging.
      new Map(
        [...sampleClasses()].map(([key, supply]) => [
          key,
          { ...supply, instanceTypes: supply.instanceTypes.map((type) => ({ ...type, extras: [] })) },
        ]),
      ),
    );
    // Two small nodes would also merge, to save a disk.
    const proposal = proposalFor({ ...given, planning: { ...given.planning, minSavingPerHour: 0.05 } });
    expect(proposal?.reason).toBe('Underutilized');
  });

  it('replaces a node with one of its own size only when the saving needs its pods repacked', () => {
    const halves = { shapes: { half: aShape('half', 1920), small: aShape('small', 900) } };
    const mixed = facts([sized(4, { half: 1, small: 1 }), sized(4, { half: 1, small: 1 })], halves);
    expect(bought(mixed)).toEqual([2, 4]);
    expect(bought(facts([sized(4, { half: 2 }), sized(4, { small: 2 })], halves))).toEqual([2]);
  });

  it('splits a node into two that cost less', () => {
    expect(bought(facts([sized(16, { web: 8 })]))).toEqual([2, 8]);
  });

  it('keeps only the fallbacks that still save enough', () => {
    const { orders, sources } = moveFor(facts([sized(8, { web: 3 })]));
    const prices = orders.flatMap(({ fallbacks }) => fallbacks.map(({ price }) => price));
    expect(prices.length).toBeGreaterThan(0);
    expect(Math.max(...prices)).toBeLessThanOrEqual(0.95 * (sources[0]?.price ?? 0));
  });

  it('leaves the room that waiting pods are about to take', () => {
    const nodes = [sized(4, { web: 2 }), sized(2, { web: 1 })];
    expect(proposalFor(facts(nodes))).toBeDefined();
    expect(proposalFor(facts(nodes, { pending: { web: { count: 1, since: NOW } } }))).toBeUndefined();
  });

  it('does not put pods together that repel each other', () => {
    const antiAffinity = [{ topologyKey: 'kubernetes.io/hostname', namespaces: ['default'], selector: [] }];
    const apart = { shapes: { web: aShape('web', 100, { antiAffinity }) } };
    expect(proposalFor(facts([sized(2, { web: 1 }), sized(2, { web: 1 })], apart))).toBeUndefined();
  });

  it.each([
    ['on-demand', '+3%', false],
    ['on-demand', '+10%', true],
    ['spot', '+10%', false],
    ['spot', '+60%', true],
  ] as const)(
    "goes by today's price: a %s node whose zone costs %s moves: %s",
    (capacityType, priceAdjustment, moves) => {
      const requirements = [{ key: 'topology.kubernetes.io/zone', operator: 'In', values: ['westeurope-1'] }];
      const spec = { requirements, priceAdjustment };
      const overlays = [
        nodeOverlaySchema.parse({
          apiVersion: 'karpenter.sh/v1alpha1',
          kind: 'NodeOverlay',
          metadata: { name: 'zone' },
          spec,
        }),
      ];
      const pools = [aPool({ capacityType })];
      const [cheapest] = moveFor(facts([sized(16, { web: 3 }, { capacityType })], { pools })).orders;
      const node = { instanceType: cheapest?.choice.instanceType ?? '', capacityType, pods: { web: 3 } };
      const { claims } = facts([node], { pools });
      const today = { ...factsOf([node], { shapes, pools, overlays }, sampleClasses(overlays)), claims };
      expect(proposalFor(today) !== undefined).toBe(moves);
    },
  );

  it('under Balanced refuses a saving that is small for what it disrupts', () => {
    const nodes = [sized(16, { web: 10 })];
    expect(proposalFor(facts(nodes))).toBeDefined();
    expect(proposalFor(facts(nodes, withDisruption({ consolidationPolicy: 'Balanced' })))).toBeUndefined();
    expect(
      proposalFor(facts([sized(16, { web: 1 })], withDisruption({ consolidationPolicy: 'Balanced' }))),
    ).toBeDefined();
  });

  it('does not search an unchanged cluster again', () => {
    const steady = facts([sized(4, { web: 3 })]);
    const { proposal, search } = decide(new Fleet(steady));
    expect([proposal, search?.left]).toEqual([undefined, 0]);
    const later = { state: { ...NO_MOVES, search }, now: NOW + HOUR };
    expect(decide(new Fleet({ ...steady, ...later }))).toEqual({});
    expect(
      proposalFor({ ...facts([sized(4, { web: 1 }, { node: { lastPodEventAt: NOW } })]), ...later }),
    ).toBeDefined();
  });

  it('goes on with a search that one decision cannot finish, until every trial is made', () => {
    const steady = facts(
      Array.from({ length: 80 }, () => sized(4, { large: 1 })),
      { pools: [aPool({ cpus: ['4'] })] },
    );
    const lefts: (number | undefined)[] = [];
    for (
      let { search } = decide(new Fleet(steady));
      search;
      { search } = decide(new Fleet({ ...steady, state: { ...NO_MOVES, search } }))
    ) {
      expect(search.left).toBeLessThan(lefts.at(-1) ?? Infinity);
      lefts.push(search.left);
    }
    expect(lefts.length).toBeGreaterThan(1);
    expect(lefts.at(-1)).toBe(0);
  });
});

describe('budgets', () => {
  it('count nodes that are terminating, not ready or in a move', () => {
    const unready = {
      node: { conditions: [{ type: 'Ready', status: 'False' as const, since: NOW }], doNotDisrupt: true },
    };
    const nodes = [
      sized(2, {}, { claim: { phase: 'terminating' } }),
      sized(2, {}, unready),
      ...Array.from({ length: 3 }, () => sized(16, { web: 1 })),
    ];
    const given = facts(nodes, withDisruption({ budgets: [{ nodes: '3' }] }));
    const move = moveFor(given);
    expect(move.sources).toHaveLength(1);
    expect(proposalFor({ ...given, state: { ...NO_MOVES, moves: [move] } })).toBeUndefined();
  });

  it('keep no empty node for one that is dead, or whose drain is stuck', () => {
    const dead = { node: { conditions: [{ type: 'Ready', status: 'Unknown' as const, since: NOW }] } };
    const drainingFor = (minutes: number) => {
      const termination = { reason: 'Expired', message: '', at: NOW - minutes * MINUTE };
      const nodes = [
        sized(2, { web: 1 }, dead),
        sized(2, {}, { claim: { phase: 'terminating', termination } }),
        sized(2),
      ];
      return facts(nodes, withDisruption({ budgets: [{ nodes: '1' }] }));
    };
    expect(proposalFor(drainingFor(1))).toBeUndefined();
    expect(proposalFor(drainingFor(6))).toMatchObject({ reason: 'Empty', sources: [{ node: nodeName(2) }] });
  });
});

describe('what keeps a node', () => {
  const protectedPod = { node: { protectedBy: { pod: 'default/web-1', until: NEVER } } };
  it.each<[string, Partial<NodeSketch>, Partial<ClusterView>]>([
    ['It has karpenter.sh/do-not-disrupt.', { node: { doNotDisrupt: true } }, {}],
    ['Pod default/web-1 has karpenter.sh/do-not-disrupt.', protectedPod, {}],
    ['PodDisruptionBudget default/web allows no eviction.', {}, { disruptionBudgets: [pdb(0)] }],
    ['match several PodDisruptionBudgets', {}, { disruptionBudgets: [pdb(1), pdb(1, 'all')] }],
    ['allows no eviction', { pods: { logs: 1 } }, { disruptionBudgets: [pdb(0)] }],
    ['would lose 2 pods at once', { pods: { tolerant: 2 } }, { disruptionBudgets: [pdb(1)] }],
    ['Its pool is not valid', {}, INVALID_POOL],
    ['default/web is being rolled out.', {}, { rollouts: ['default/web'] }],
    ['created directly', { claim: { cause: 'direct' } }, {}],
    ['consolidates only empty nodes', {}, withDisruption({ consolidationPolicy: 'WhenEmpty' })],
    ['consolidateAfter: Never', {}, withDisruption({ consolidateAfter: 'Never' })],
    ['left until 2026-01-02T13:00:00Z', {}, withDisruption({ consolidateAfter: '2h' })],
    ['budgets allow no more', {}, withDisruption({ budgets: [{ nodes: '0', reasons: ['Underutilized'] }] })],
    ['fixed number of replicas', {}, { pools: [aPool({ spec: { replicas: 1 } })] }],
    ['still held for the pods', { pods: {}, claim: { settled: false, openedAt: NOW - 30_000 } }, {}],
    ['a move must save', { pods: { web: 15 } }, {}],
    ['fit nowhere else', {}, { pools: [aPool({ spec: { limits: { cpu: '16' } } })] }],
  ])('is the rule that holds the decision back: %s', (words, sketch, view) => {
    const given = facts([sized(16, { web: 1 }, sketch)], view);
    expect(whatKeeps(nodeName(0), given)).toEqual([expect.stringContaining(words)]);
    expect(proposalFor(given)).toBeUndefined();
  });

  it('is nothing for a node that is about to go', () => {
    expect(whatKeeps(nodeName(0), facts([sized(16, { web: 1 })]))).toEqual([expect.stringMatching(/^Nothing: moving/)]);
  });

  it('is not the PDB of a daemon that stays to the end', () => {
    expect(proposalFor(facts([sized(16, { cni: 1 })], { disruptionBudgets: [pdb(0)] }))?.reason).toBe('Empty');
  });

  it('is a PDB over pods that go down with their nodes, counted over all moves', () => {
    const nodes = [
      sized(2, { tolerant: 1 }),
      sized(2, { tolerant: 1 }),
      sized(2, { tolerant: 1 }),
      sized(2, { web: 1 }),
    ];
    const view = { disruptionBudgets: [{ ...pdb(1), selector: [isIn('app', 'tolerant')] }] };
    for (const pools of [[aPool()], [aPool({ template: { expireAfter: '30m' } })]]) {
      const given = facts(nodes, { ...view, pools });
      const move = moveFor(given);
      const next = proposalFor({ ...given, state: { ...NO_MOVES, moves: [move] } });
      const taken = [...move.sources, ...(next?.sources ?? [])];
      expect(taken.filter(({ node }) => node !== nodeName(3))).toHaveLength(1);
    }
  });

  it('is a pool whose budgets cannot be read, even for an expired node', () => {
    const given = facts([sized(2)], { pools: [aPool({ template: { expireAfter: '30m' } })] });
    expect(proposalFor(given)).toBeDefined();
    for (const change of [INVALID_POOL, { pools: [] }])
      expect(proposalFor({ ...given, view: { ...given.view, ...change } })).toBeUndefined();
  });

  it('is a pause of launches, when it needs a replacement', () => {
    const given = { ...facts([sized(16, { web: 1 })]), launchesPaused: true };
    expect(whatKeeps(nodeName(0), given)).toEqual(['It needs a replacement, and launches are paused.']);
    expect(proposalFor(given)).toBeUndefined();
  });

  it('is a stale view of the cluster', () => {
    const given = { ...facts([sized(16, { web: 1 })]), now: NOW + 3 * MINUTE };
    expect(whatKeeps(nodeName(0), given)[0]).toMatch(/^Nothing is disrupted, as the newest view .* is from 2026/);
  });

  it('is what holds its drain, and until when', () => {
    const draining = (more: object) => {
      const termination = { reason: 'NodeDeleted', message: 'its Node was deleted', at: NOW, ...more };
      const node = { ...protectedPod.node, doNotDisrupt: true };
      const sketch = sized(2, { web: 1 }, { node, claim: { phase: 'terminating', termination } });
      return whatKeeps(nodeName(0), facts([sketch], { disruptionBudgets: [pdb(0)] }));
    };
    const leaving = 'It is being removed already: its Node was deleted.';
    expect(draining({})).toEqual([
      leaving,
      'Its drain waits, as pod default/web-1 has karpenter.sh/do-not-disrupt.',
      'Its drain waits, as PodDisruptionBudget default/web allows no eviction.',
    ]);
    expect(draining({ deadline: NOW + HOUR })[1]).toContain('waits until 2026-01-02T13:00:00Z at the latest');
    expect(draining({ drained: true })).toEqual([leaving]);
  });

  it('is a setback, which doubles each time', () => {
    const given = facts([sized(16, { web: 1 })]);
    const move = moveFor(given);
    const setbacks = withSetback(withSetback([], move, 'it failed', NOW), move, 'it failed', NOW);
    const held = { ...given, state: { ...NO_MOVES, setbacks } };
    expect(whatKeeps(nodeName(0), held)).toEqual(['Its pool waits until 2026-01-02T12:04:00Z, as it failed.']);
    expect(proposalFor({ ...held, now: NOW + 4 * MINUTE })).toBeDefined();
  });

  it('is not a protected pod once the node has expired and its terminationGracePeriod is nearly over', () => {
    const expired = (template: object) =>
      facts([sized(2, { web: 1 }, protectedPod)], {
        pools: [aPool({ template: { expireAfter: '30m', ...template } })],
      });
    expect(proposalFor(expired({}))).toBeUndefined();
    expect(whatKeeps(nodeName(0), expired({}))[0]).toMatch(/^It is due to be replaced .* but pod default\/web-1/);
    const closedFor = (minutes: number) => ({
      ...expired({ terminationGracePeriod: '1h' }),
      state: { ...NO_MOVES, closed: [{ node: nodeName(0), pool: 'default', at: NOW - minutes * MINUTE }] },
    });
    expect(proposalFor(closedFor(50))).toBeUndefined();
    expect(proposalFor(closedFor(56))).toMatchObject({
      reason: 'Expired',
      deadline: NOW + 4 * MINUTE,
      orders: [{ cause: 'replacement' }],
    });
  });
});

describe('the check before acting', () => {
  const move = moveFor(facts([sized(4, { web: 2 }), sized(4, { web: 1 })]));
  const check = (nodes: NodeSketch[], view = {}) =>
    recheck(move, [], new Fleet({ ...facts(nodes, view), state: { ...NO_MOVES, moves: [move] } }));

  it('passes on an unchanged cluster', () => {
    expect(check([sized(4, { web: 2 }), sized(4, { web: 1 })])).toEqual({ placements: move.placements });
  });

  it('finds other room for pods whose room was taken, and fails without it', () => {
    const taken = [sized(4, { web: 3 }), sized(4, { web: 1 })];
    expect(check([...taken, sized(4, { web: 2 })])).toMatchObject({ placements: { [nodeName(2)]: { web: 1 } } });
    expect(check(taken)).toEqual({ code: 'PodsFitNowhere', message: 'the pods of default/web no longer fit' });
  });

  it('fails when the budget has closed', () => {
    const closed = withDisruption({ budgets: [{ nodes: '0' }] });
    expect(check([sized(4, { web: 2 }), sized(4, { web: 1 })], closed)).toMatchObject({ code: 'PoolBudget' });
  });
});
