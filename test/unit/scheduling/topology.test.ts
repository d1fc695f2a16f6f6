import { describe, expect, it } from 'vitest';
import {
  ARCH,
  byZone,
  CAPACITY_TYPE,
  DISK_ZONE,
  daemon,
  HOSTNAME,
  leftOver,
  node,
  planned,
  pods,
  pool,
  rule,
  sizesOf,
  spread,
  term,
  ZONE,
  ZONES,
} from './records.ts';

const team = { key: 'team', effect: 'NoSchedule' as const };
const web = (count: number, fields = {}) => pods('web', count, 0.5, { spread: [spread('web', ZONE, fields)] });
const twoZones = pool({ requirements: [rule(ZONE, 'In', 'z1', 'z2')] });

describe('topology spread', () => {
  it('evens out the pods that already run', () => {
    const nodes = [node('old', 1, 'z1', { pods: { web: 2 } })];
    expect(byZone(planned([web(4)], { nodes }), 'web')).toEqual({ z2: 2, z3: 2 });
  });

  it.each([
    ['its pool leaves out', [twoZones]],
    ['is out of capacity', [pool({ sizes: [{ cpus: 4, unavailableIn: ['z3'] }] })]],
    ['only a pool that it does not tolerate has', [twoZones, pool({ name: 'other', taints: [team] })]],
    ['has no size large enough', [pool({ sizes: [{ cpus: 4, zones: ['z1', 'z2'] }, { cpus: 0.25 }] })]],
  ])('does not count a zone that %s', (_, pools) => {
    expect(byZone(planned([web(6)], { pools }), 'web')).toEqual({ z1: 3, z2: 3 });
  });

  it.each([
    ['Ignore', { web: 4 }],
    ['Honor', {}],
  ])("with nodeTaintsPolicy %s, leaves %j for a tainted node's zone", (nodeTaintsPolicy, left) => {
    const nodes = [node('old', 4, 'z3', { taints: [team] })];
    expect(leftOver(planned([web(6, { nodeTaintsPolicy })], { pools: [twoZones], nodes }))).toEqual(left);
  });

  it.each([
    ['Ignore', { web: 4 }],
    ['Honor', {}],
  ])(
    'with nodeAffinityPolicy %s, leaves %j for the zone of a node that it does not select',
    (nodeAffinityPolicy, left) => {
      const nodes = [node('old', 4, 'z3', { labels: { [ARCH]: 'arm64' } })];
      const picky = { ...web(6, { nodeAffinityPolicy }), nodeSelector: { [ARCH]: 'amd64' } };
      expect(leftOver(planned([picky], { pools: [twoZones], nodes }))).toEqual(left);
    },
  );

  it('stops at maxSkew in each zone while there are fewer than minDomains', () => {
    expect(leftOver(planned([web(9, { minDomains: 4, maxSkew: 2 })]))).toEqual({ web: 3 });
  });

  it('counts a zone that the same plan opens for other pods', () => {
    const other = pool({ name: 'other', taints: [team], requirements: [rule(ZONE, 'In', 'z3')] });
    const job = pods('job', 1, 1, { tolerations: [team], nodeSelector: { [ZONE]: 'z3' } });
    expect(leftOver(planned([web(6), job], { pools: [twoZones, other] }))).toEqual({ web: 4 });
  });

  it('keeps other pods off a cheap zoneless size that would open a domain', () => {
    const pools = [pool({ sizes: [{ cpus: 2 }, { name: 'zoneless', cpus: 2, price: 1, zones: ['0'] }] })];
    const result = planned([web(6), pods('job', 1, 2)], { pools });
    expect([result.unplaced, sizesOf(result)]).toEqual([[], ['c2', 'c2', 'c2', 'c2']]);
  });

  it('does not wait for a zone in which a limit allows no node', () => {
    expect(planned([web(6)], { pools: [pool({ remaining: { nodes: 1 } })] }).unplaced).toEqual([]);
  });

  it('spreads the members of a StatefulSet, each tied to the zone of its disk', () => {
    const members = ['z1', 'z2'].map((zone) => ({
      ...web(3),
      id: zone,
      volumeTerms: [[[rule(DISK_ZONE, 'In', zone)]]],
    }));
    expect(planned(members).unplaced).toEqual([]);
  });

  it('spreads over capacity types and custom labels', () => {
    const over = (key: string) => [pods('web', 4, 0.1, { spread: [spread('web', key)] })];
    const pools = [pool({ sizes: [{ cpus: 2, spotPrice: 1 }], requirements: [rule('rack', 'In', 'a', 'b')] })];
    expect(planned(over(CAPACITY_TYPE), { pools }).costPerHour).toBe(3);
    expect(
      planned(over('rack'), { pools })
        .nodes.map(({ labels }) => labels.rack)
        .sort(),
    ).toEqual(['a', 'b']);
  });
});

describe('a spread over hostnames', () => {
  const even = (count: number, cpus: number, fields = {}) =>
    pods('web', count, cpus, { spread: [spread('web', HOSTNAME, fields)] });
  const counts = (...given: Parameters<typeof planned>) =>
    planned(...given)
      .nodes.map((each) => each.pods.web ?? 0)
      .sort();

  it('shares nodes evenly when no emptier node exists', () => {
    expect(counts([even(12, 0.1)])).toEqual([12]);
    expect(counts([even(12, 0.1, { minDomains: 3 })])).toEqual([4, 4, 4]);
    expect(counts([even(10, 0.5)], { pools: [pool({ sizes: [{ cpus: 2 }] })] })).toEqual([3, 3, 4]);
  });

  it.each([
    ['is full', node('old', 0, 'z1')],
    ['is cordoned', node('old', 4, 'z1', { closed: true })],
    ['has a taint', node('old', 4, 'z1', { taints: [team] })],
  ])('allows maxSkew on each node beside one that %s and has none of the pods', (_, old) => {
    expect(counts([even(6, 0.1, { maxSkew: 2 })], { nodes: [old] })).toEqual([2, 2, 2]);
  });

  it('counts from the emptiest node that exists', () => {
    const running = (cpus: number) => ['a', 'b'].map((name) => node(name, cpus, 'z1', { pods: { web: 3 } }));
    expect(counts([even(4, 0.25)], { nodes: running(0.75) })).toEqual([4]);
    expect(planned([even(4, 0.25)], { nodes: running(2) }).placements).toEqual({ a: { web: 2 }, b: { web: 2 } });
  });

  it('counts a node that the same plan adds for other pods', () => {
    const other = pool({ name: 'other', taints: [team] });
    const job = pods('job', 1, 1, { tolerations: [team], nodeSelector: { 'karpenter.sh/nodepool': 'other' } });
    expect(counts([even(3, 0.1), job], { pools: [pool(), other] })).toEqual([0, 1, 1, 1]);
  });
});

describe('pods with few choices', () => {
  const racks = ['a', 'b', 'c'];
  const pools = [pool({ requirements: [rule('rack', 'In', ...racks)] })];
  const everyDomain = [...ZONES.map((zone) => [ZONE, zone]), ...racks.map((rack) => ['rack', rack])];

  it.each(everyDomain)('keep %s=%s from larger pods that repel them', (key, value) => {
    const apart = { labels: { app: 'db' }, antiAffinity: [term('db', key)] };
    const pinned = pods('pinned', 1, 0.5, { ...apart, nodeSelector: { [key]: value } });
    expect(planned([pods('free', 2, 2, apart), pinned], { pools }).unplaced).toEqual([]);
  });

  it.each(everyDomain)('draw the chain of pods that they follow to %s=%s', (key, value) => {
    const last = pods('last', 1, 0.5, { affinity: [term('middle', key)], nodeSelector: { [key]: value } });
    const middle = pods('middle', 1, 1, { affinity: [term('first', key)] });
    expect(planned([pods('first', 1, 2), middle, last], { pools }).unplaced).toEqual([]);
  });

  it.each([
    ['anti-affinity by hostname', 0.5, HOSTNAME, { antiAffinity: [term('web', HOSTNAME)] }],
    ['anti-affinity by zone', 0.5, ZONE, { antiAffinity: [term('web', ZONE)] }],
    ['anti-affinity by zone, on the same node', 0.5, HOSTNAME, { antiAffinity: [term('web', ZONE)] }],
    ['a spread by zone', 0.5, ZONE, { spread: [spread('web', ZONE, { minDomains: 3 })] }],
    ['a host port', 0.5, HOSTNAME, { hostPorts: [{ port: 80, protocol: 'TCP', ip: '' }] }],
    ['their size', 6, HOSTNAME, {}],
  ])('part the pods that they follow, when they are kept apart by %s', (_, cpus, key, apart) => {
    const followers = pods('web', 3, cpus, { affinity: [term('cache', key)], ...apart });
    expect(planned([pods('cache', 3, 0.5), followers], { pools }).unplaced).toEqual([]);
  });

  it('part a whole chain of pods that they follow', () => {
    const last = pods('last', 2, 0.5, { affinity: [term('middle', HOSTNAME)], antiAffinity: [term('last', HOSTNAME)] });
    const middle = pods('middle', 2, 1, { affinity: [term('first', HOSTNAME)] });
    expect(planned([pods('first', 2, 2), middle, last], { pools }).unplaced).toEqual([]);
  });

  it('share out zones of which each may use two', () => {
    const member = (id: string, cpus: number, ...zones: string[]) =>
      pods(id, 1, cpus, {
        labels: { app: 'db' },
        antiAffinity: [term('db', ZONE)],
        nodeTerms: [[rule(ZONE, 'In', ...zones)]],
      });
    expect(
      planned([member('a', 2, 'z1', 'z2'), member('b', 1, 'z2', 'z3'), member('c', 0.5, 'z1', 'z2')]).unplaced,
    ).toEqual([]);
  });

  it('keep the only node or pool that suits them', () => {
    const picky = (nodeSelector) => [pods('free', 1, 2), pods('picky', 1, 1, { nodeSelector })];
    const nodes = [node('old', 2, 'z1', { labels: { licensed: 'true' } })];
    expect(planned(picky({ licensed: 'true' }), { nodes }).unplaced).toEqual([]);
    const scarce = pool({ name: 'scarce', weight: 9, remaining: { cpu: 2000 } });
    expect(planned(picky({ 'karpenter.sh/nodepool': 'scarce' }), { pools: [scarce, pool()] }).unplaced).toEqual([]);
  });
});

describe('pod affinity', () => {
  it('places zonal anti-affinity in one pass', () => {
    const result = planned([pods('db', 4, 1, { antiAffinity: [term('db', ZONE)] })]);
    expect([byZone(result, 'db'), leftOver(result)]).toEqual([{ z1: 1, z2: 1, z3: 1 }, { db: 1 }]);
  });

  it.each([
    [HOSTNAME, { elsewhere: { web: 1 } }],
    [ZONE, {}],
  ])('keeps away from a running pod that repels it over %s', (key, placements) => {
    const loner = pods('loner', 0, 1, { antiAffinity: [term('web', key)] });
    const nodes = [node('old', 4, 'z1', { pods: { loner: 1 } }), node('elsewhere', 4, 'z1')];
    expect(planned([loner, pods('web', 1, 1)], { nodes }).placements).toEqual(placements);
  });

  it.each([
    ['its own namespace', {}, 1],
    ['a list', { namespaces: ['shop'] }, 2],
    ['a selector', { namespaces: [], namespaceSelector: [rule('tier', 'In', 'front')] }, 2],
    ['an empty selector', { namespaces: [], namespaceSelector: [] }, 2],
  ])('looks for pods in the namespaces of %s', (_, fields, count) => {
    const workloads = [
      pods('loner', 1, 0.5, { antiAffinity: [term('web', HOSTNAME, fields)] }),
      pods('web', 1, 0.5, { namespace: 'shop' }),
    ];
    expect(planned(workloads, { namespaces: { shop: { tier: 'front' } } }).nodes).toHaveLength(count);
  });

  it('keeps a group that seeks itself in one zone, or on one node', () => {
    expect(Object.values(byZone(planned([pods('mpi', 5, 4, { affinity: [term('mpi', ZONE)] })]), 'mpi'))).toEqual([5]);
    const result = planned([pods('big', 1, 5), pods('mpi', 4, 2, { affinity: [term('mpi', HOSTNAME)] })]);
    expect(result.nodes.map((planned) => planned.pods)).toContainEqual({ mpi: 4 });
  });

  it('follows a smaller pod of the same plan onto its nodes', () => {
    const cache = pods('cache', 3, 0.5, { antiAffinity: [term('cache', HOSTNAME)] });
    const app = pods('app', 3, 1, { affinity: [term('cache', HOSTNAME)], antiAffinity: [term('app', HOSTNAME)] });
    expect(planned([app, cache]).nodes.map((planned) => planned.pods)).toEqual(Array(3).fill({ app: 1, cache: 1 }));
  });

  it("finds a DaemonSet's pod on a new node", () => {
    expect(
      planned([daemon('agent', 0.1), pods('web', 1, 1, { affinity: [term('agent', HOSTNAME)] })]).unplaced,
    ).toEqual([]);
  });
});

describe('preferences', () => {
  const apart = pods('web', 3, 1.5, { antiAffinity: [term('web', HOSTNAME, { weight: 10 })] });
  const small = { ...apart, requests: { ...apart.requests, cpu: 500 } };

  it('keeps them while it can, and says which pods gave one up', () => {
    expect(planned([apart]).nodes).toHaveLength(3);
    const limited = planned([apart], { pools: [pool({ remaining: { nodes: 2 } })] });
    expect([limited.nodes.length, limited.unplaced, limited.relaxed]).toEqual([2, [], { web: 1 }]);
  });

  it('ignores them under the policy Ignore', () => {
    expect(planned([small], { purpose: 'move', settings: { preferencePolicy: 'Ignore' } }).nodes).toHaveLength(1);
  });

  it.each([
    ['apart', small],
    ['in different zones', web(3, { whenUnsatisfiable: 'ScheduleAnyway' })],
  ])('buys no node that stays empty for pods that would like to be %s, but keeps them so in a move', (_, liking) => {
    const nodes = [node('old', 2, 'z1')];
    expect(planned([liking]).nodes).toHaveLength(1);
    expect(planned([liking], { nodes })).toMatchObject({ nodes: [], placements: { old: { web: 3 } } });
    expect(planned([liking], { nodes, purpose: 'move' }).nodes).toHaveLength(2);
  });

  it('drops no node that a required spread needs', () => {
    expect(byZone(planned([{ ...small, count: 6, spread: [spread('web', ZONE)] }]), 'web')).toEqual({
      z1: 2,
      z2: 2,
      z3: 2,
    });
  });

  it('strands no pod for a preference of its own, or of another pod', () => {
    const pools = [pool({ requirements: [{ ...rule(ZONE, 'Exists'), minValues: 2 }] })];
    expect(planned([web(6, { whenUnsatisfiable: 'ScheduleAnyway' })], { pools }).unplaced).toEqual([]);
    const preferredNodeTerms = [{ weight: 1, requirements: [rule(ARCH, 'In', 'arm64')] }];
    const mixed = pool({ sizes: [{ cpus: 4 }, { name: 'arm', cpus: 2, arch: 'arm64' }], remaining: { nodes: 1 } });
    expect(planned([pods('a', 1, 2, { preferredNodeTerms }), pods('b', 1, 1)], { pools: [mixed] }).unplaced).toEqual(
      [],
    );
  });

  it('takes the heaviest node preference that can be met, and keeps the other preferences', () => {
    const zones = { z1: 10, z2: 50, z9: 90 };
    const preferredNodeTerms = Object.entries(zones).map(([zone, weight]) => ({
      weight,
      requirements: [rule(ZONE, 'In', zone)],
    }));
    const result = planned([{ ...apart, preferredNodeTerms }]);
    expect([result.nodes.length, byZone(result, 'web')]).toEqual([3, { z2: 3 }]);
  });

  it('gives up a ScheduleAnyway spread that cannot be kept', () => {
    const nodes = [node('old', 0, 'z3')];
    expect(planned([web(6, { whenUnsatisfiable: 'ScheduleAnyway' })], { pools: [twoZones], nodes }).unplaced).toEqual(
      [],
    );
  });

  it('uses a PreferNoSchedule pool last', () => {
    const reluctant = pool({ name: 'reluctant', weight: 9, taints: [{ key: 'team', effect: 'PreferNoSchedule' }] });
    expect(planned([pods('web', 1, 1)], { pools: [reluctant, pool()] }).nodes[0]?.pool).toBe('default');
    expect(planned([pods('web', 1, 1)], { pools: [reluctant] }).nodes[0]?.pool).toBe('reluctant');
  });
});
