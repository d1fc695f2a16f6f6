import { describe, expect, it } from 'vitest';
import { withLabelTurns } from '../../../shared/domain/demand/label-turns.ts';
import { daemonDriftOf } from '../../../shared/domain/disruption/drift.ts';
import { withLearnedLabels } from '../../../shared/domain/planner/node-labels.ts';
import { customLabellings } from '../../../shared/domain/planner/offers/custom-labels.ts';
import { startDraft } from '../../../shared/domain/planner/placing/draft.ts';
import { plan } from '../../../shared/domain/planner/plan.ts';
import {
  daemon,
  GIB,
  HOSTNAME,
  inputOf,
  leftOver,
  node,
  planned,
  pods,
  pool,
  rule,
  SIZE,
  sizesOf,
  spread,
  term,
} from './records.ts';

const many = <T>(count: number, make: (index: number) => T) => Array.from({ length: count }, (_, index) => make(index));
const web = pods('web', 1, 1.5);
const INITIALIZED = 'karpenter.sh/initialized';

describe('a DaemonSet', () => {
  it.each([INITIALIZED, 'karpenter.sh/registered'])(
    'that selects %s gets its room, also on a node that is starting',
    (key) => {
      const agent = daemon('agent', 1, { nodeSelector: { [key]: 'true' } });
      const nodes = [node('starting', 2, 'z1', { labels: { 'joiner.dev/claim': 'starting' } })];
      expect(sizesOf(planned([agent, web], { nodes }))).toEqual(['c4']);
    },
  );

  it.each([
    ['all', ['true', 'true'], 'c4'],
    ['only some', ['true', 'false'], 'c2'],
  ])(
    "that selects a label which %s of the pool's nodes were given later is planned for accordingly",
    (_, values, size) => {
      const agent = daemon('agent', 1, { nodeSelector: { discovered: 'true' } });
      const common = { 'karpenter.sh/nodepool': 'default', [INITIALIZED]: 'true', [SIZE]: 'c8' };
      const nodes = values.map((discovered) => ({ labels: { ...common, discovered } }));
      const pools = [withLearnedLabels(pool(), { nodes, daemonSets: [agent] })];
      expect(sizesOf(planned([agent, web], { pools }))).toEqual([size]);
    },
  );

  it('that fits on no size is named, and costs other pods nothing', () => {
    const result = planned([daemon('huge', 1000), { ...web, count: 2 }], { nodes: [node('old', 2, 'z1')] });
    expect(result).toMatchObject({ placements: { old: { web: 1 } }, costPerHour: 2 });
    expect(result.largeDaemons).toEqual([
      { workload: 'default/huge', pool: 'default', resource: 'cpu', effect: 'runs-nowhere' },
    ]);
  });

  it('that asks for huge pages which no size has is named, and no node waits for them', () => {
    const result = planned([daemon('dpdk', 1, { requests: { 'hugepages-2Mi': GIB } }), web]);
    expect([sizesOf(result), Object.keys(result.nodes[0].requests)]).toEqual([['c2'], ['cpu', 'memory', 'pods']]);
    expect(result.largeDaemons).toMatchObject([{ resource: 'hugepages-2Mi', effect: 'runs-nowhere' }]);
  });

  const wide = { pools: [pool({ sizes: [{ cpus: 2 }, { cpus: 8 }, { cpus: 128 }] })] };

  it.each([
    ['cpu', daemon('typo', 100)],
    ['memory', daemon('typo', 0, { requests: { memory: 100 * GIB } })],
  ])('whose %s fits only large sizes is named, and does not force them on other pods', (resource, typo) => {
    const result = planned([typo, web], wide);
    expect(sizesOf(result)).toEqual(['c2']);
    expect(result.largeDaemons).toMatchObject([{ workload: 'default/typo', resource, effect: 'runs-on-some' }]);
  });

  it('that is set aside on small sizes keeps its room on those where the scheduler would place it', () => {
    expect(sizesOf(planned([daemon('typo', 100), pods('large', 2, 20)], wide))).toEqual(['c128', 'c128']);
  });

  it.each([
    ['of a likely size', daemon('storage', 4), 'c8'],
    ['that nodes cannot do without', daemon('storage', 100, { priority: 2_000_001_000 }), 'c128'],
  ])('%s gets its room on every node, and is named when that rules out many sizes', (_, agent, size) => {
    const result = planned([agent, web], wide);
    expect(sizesOf(result)).toEqual([size]);
    expect(result.largeDaemons).toMatchObject([{ workload: 'default/storage', effect: 'rules-out-sizes' }]);
    expect(planned([daemon('small', 0.5), web], wide).largeDaemons).toBeUndefined();
  });

  it('that is set aside has no full node replaced, and hides no other that needs it', () => {
    const daemonSets = [daemon('typo', 100), daemon('huge', 1000), daemon('agent', 2)];
    const driftFor = (name, present) =>
      daemonDriftOf(
        { openedAt: 0, template: { taints: [] } },
        {
          ...node('full', 128, 'z1', { pods: { web: 85 } }),
          waitingDaemon: { workload: `default/${name}`, since: 1e7 },
        },
        { takenAt: 2e7, shapes: { web }, daemonSets: present },
      );
    expect(driftFor('typo', daemonSets.slice(0, 1))).toBeUndefined();
    expect(driftFor('agent', daemonSets)).toContain('default/agent');
  });

  it('that fits only without another gives way to the one of higher priority', () => {
    const result = plan(inputOf([daemon('vital', 5, { priority: 9 }), daemon('extra', 4), web]));
    const homeless = result.largeDaemons?.filter(({ effect }) => effect === 'runs-nowhere');
    expect([sizesOf(result), homeless?.map(({ workload }) => workload)]).toEqual([['c8'], ['default/extra']]);
  });
});

describe('one extreme pod', () => {
  const open = (...keys: string[]) => pool({ requirements: keys.map((key) => rule(key, 'Exists')) });
  const pendingOf = (odd) => startDraft(inputOf([odd, web])).pending.find(({ id }) => id === 'odd');

  it.each(['data science', '-1', 'x'.repeat(64)])('gets no node with the label value "%s"', (value) => {
    const odd = pods('odd', 1, 1, { preferredNodeTerms: [{ weight: 1, requirements: [rule('team', 'In', value)] }] });
    expect(planned([odd], { pools: [open('team')] }).nodes).toMatchObject([{ labels: { team: 'any' } }]);
  });

  it('makes one rule of any number of host ports or anti-affinity terms, and all of them hold', () => {
    const hostPorts = many(500, (port) => ({ ip: '0.0.0.0', protocol: 'UDP', port }));
    const antiAffinity = many(500, (index) => term(`app-${index}`, HOSTNAME));
    const odd = pods('odd', 1, 0.1, { hostPorts, antiAffinity });
    expect(pendingOf(odd)?.strict.rules).toHaveLength(2);
    expect(planned([odd, pods('app-499', 1, 0.1)]).nodes).toHaveLength(2);
    expect(planned([odd, pods('last-port', 1, 0.1, { hostPorts: hostPorts.slice(-1) })]).nodes).toHaveLength(2);
  });

  it('has only its heaviest preferences weighed', () => {
    const antiAffinity = many(3000, (index) => term(`app-${index}`, HOSTNAME, { weight: index }));
    const preferredNodeTerms = many(3000, (weight) => ({ weight, requirements: [rule(SIZE, 'NotIn', `${weight}`)] }));
    const variants = pendingOf(pods('odd', 1, 1, { antiAffinity, preferredNodeTerms }))?.variants;
    expect(variants).toHaveLength(8 + 32 + 1);
    expect(variants?.[0]?.preferences.antiAffinity.at(-1)?.weight).toBe(2992);
  });

  it('does not tie every other pod to one size by a preference', () => {
    const pools = [pool({ sizes: many(20, (index) => ({ cpus: index + 1, price: 1 + index / 100 })) })];
    const odd = pods('odd', 1, 2, { antiAffinity: [term('web', SIZE, { weight: 1 })] });
    expect(planned([odd, { ...web, count: 10 }], { pools }).nodes).toHaveLength(2);
  });

  it('adds no dimension for resources that nothing has', () => {
    const odd = pods('odd', 1, 1, {
      requests: Object.fromEntries(many(2000, (index) => [`example.com/d${index}`, 1])),
    });
    expect(startDraft(inputOf([odd, web])).offerIndex.dimensions).toEqual(['cpu', 'memory', 'pods']);
    expect(leftOver(planned([odd, web]))).toEqual({ odd: 1 });
  });

  it('is refused past the limit on topology keys', () => {
    const odd = (keys: number) =>
      pods('odd', 1, 1, { antiAffinity: many(keys, (index) => term('web', `key-${index}`)) });
    expect(planned([odd(16), web]).unplaced).toEqual([]);
    expect(planned([odd(17), web]).unplaced).toEqual([
      { shape: 'odd', count: 1, reason: expect.stringContaining('17 values of topologyKey') },
    ]);
  });

  it('takes turns with hundreds of others that each ask for their own value of an open label', () => {
    const teams = (count) => many(count, (index) => pods(`t${index}`, 1, 1, { nodeSelector: { team: `t${index}` } }));
    const inputFor = (count) => inputOf([...teams(count), web], { pools: [open('team')] });
    const [few, input] = [inputFor(128), inputFor(200)];
    expect(withLabelTurns(few, 0)).toBe(few);
    const { nodes, unplaced } = plan(withLabelTurns(input, 0));
    expect([nodes.some(({ pods }) => pods.web), unplaced.length]).toEqual([true, 72]);
    const waitsIn = (turn, id) => withLabelTurns(input, turn).shapes[id].blocked !== undefined;
    expect(unplaced.slice(0, 10).filter(({ shape }) => many(20, Number).every((turn) => waitsIn(turn, shape)))).toEqual(
      [],
    );
  });

  it('is spread over several open labels without trying every combination', () => {
    const keys = ['rack', 'cell', 'shard'];
    const nodeTerms = [keys.map((key) => rule(key, 'In', ...many(10, (index) => `v${index}`)))];
    const odd = pods('odd', 10, 0.1, { nodeTerms, spread: keys.map((key) => spread('odd', key)) });
    expect(customLabellings(open(...keys), [odd])).toHaveLength(11);
    const { nodes } = plan(inputOf([odd], { pools: [open(...keys)] }));
    for (const key of keys) expect(new Set(nodes.map(({ labels }) => labels[key])).size).toBe(10);
  });
});
