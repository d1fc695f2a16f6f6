import { describe, expect, it } from 'vitest';
import { samplePrices, sampleSkus } from '../../../local/sample-catalogue.ts';
import { aksNodeClassSchema } from '../../../shared/api/aks-node-class.ts';
import { offlineSupply } from '../../../shared/domain/catalogue/offline-supply.ts';
import { demandOf } from '../../../shared/domain/demand/demand.ts';
import { reviewStalls } from '../../../shared/domain/demand/stalled-pods.ts';
import { aClass } from '../../simulation/support/workloads.ts';
import { aChoice, aClaim } from '../../support/claims.ts';

const location = 'westeurope';
const classes = offlineSupply({
  skus: sampleSkus(location),
  prices: samplePrices(location),
  location,
  classes: [aksNodeClassSchema.parse(aClass())],
  overlays: [],
});
const NOW = 10_000_000;
const NODE = 'joiner-default-abc0-1';
const shape = (id, role) => ({
  id,
  namespace: 'default',
  workload: `default/${id}`,
  role,
  labels: {},
  requests: { cpu: 500, pods: 1 },
  priority: 0,
});

function aNode(overrides = {}) {
  return {
    name: NODE,
    createdAt: 0,
    labels: { 'joiner.dev/claim': 'default-abc0', 'karpenter.sh/initialized': 'true' },
    taints: [],
    capacity: { cpu: 4000 },
    allocatable: { cpu: 3800, pods: 110 },
    conditions: [{ type: 'Ready', status: 'True', since: 0 }],
    pods: {},
    lastPodEventAt: 0,
    ...overrides,
  };
}

function demand(pending, claims, nodes = [], daemonSets = []) {
  const shapes = { web: shape('web', 'workload'), agent: shape('agent', 'daemon') };
  const view = {
    takenAt: NOW,
    shapes,
    pending: pending ? { web: { count: pending, since: 0 } } : {},
    nodes,
    daemonSets,
  };
  return demandOf(view, claims, classes);
}

const claimFor = (count, overrides = {}) =>
  aClaim({
    choice: aChoice(4, { instanceType: 'Standard_D4as_v5' }),
    pods: { web: count },
    attempt: { number: 1 },
    ...overrides,
  });

describe('a claim', () => {
  it('takes its planned pods off the demand, and offers its spare room', () => {
    const { unmet, nodes } = demand(5, [claimFor(3)]);
    expect(unmet).toEqual({ web: 2 });
    expect(nodes).toMatchObject([{ name: 'default-abc0', pods: { web: 3 } }]);
  });

  it('counts once while the cut shows its node still gated', () => {
    const gated = aNode({
      cordoned: true,
      taints: [{ key: 'joiner.dev/gate', effect: 'PreferNoSchedule' }],
      pods: { agent: 1 },
    });
    const { nodes } = demand(3, [claimFor(3, { phase: 'open', openedAt: NOW + 500 })], [gated]);
    expect(nodes).toMatchObject([{ name: 'default-abc0', taints: [], pods: { web: 3, agent: 1 } }]);
    expect(nodes[0].closed).toBeUndefined();
  });

  it('does not take again the pods that are already bound to its node', () => {
    const open = claimFor(3, { phase: 'open', openedAt: NOW - 59_000 });
    expect(demand(4, [open], [aNode({ pods: { web: 2 } })]).unmet).toEqual({ web: 3 });
  });

  it('lets its pods go a minute after its node opens', () => {
    const open = claimFor(3, { phase: 'open', openedAt: NOW - 60_000 });
    expect(demand(3, [open], [aNode()]).unmet).toEqual({ web: 3 });
  });

  it("keeps its pods while the cut shows its node gated, however far ahead the cut's clock is", () => {
    const gated = aNode({ taints: [{ key: 'joiner.dev/gate', effect: 'PreferNoSchedule' }] });
    expect(demand(3, [claimFor(3, { phase: 'open', openedAt: NOW - 90_000 })], [gated]).unmet).toEqual({});
  });

  it('is left without pods when those that launch sooner can take them all', () => {
    const claims = [claimFor(3, { name: 'late', notBefore: 9 }), claimFor(3, { name: 'soon', notBefore: 1 })];
    expect(Object.fromEntries(demand(3, claims).covered)).toEqual({ soon: { web: 3 }, late: {} });
  });
});

describe('a draining node', () => {
  const draining = (termination) =>
    claimFor(0, { phase: 'terminating', termination: { reason: 'x', message: 'x', ...termination } });
  const busy = (overrides = {}) => aNode({ pods: { web: 2, agent: 1 }, ...overrides });

  it('adds its workload pods to the demand and takes no more', () => {
    const { unmet, nodes } = demand(0, [draining({ at: NOW })], [busy()]);
    expect(unmet).toEqual({ web: 2 });
    expect(nodes).toMatchObject([{ closed: true, pods: { agent: 1 } }]);
  });

  it('buys nothing for pods that are going nowhere, until a deadline nears', () => {
    const guarded = busy({ protectedBy: { pod: 'default/web-1', until: Number.MAX_SAFE_INTEGER } });
    expect(demand(0, [draining({ at: NOW })], [guarded]).unmet).toEqual({});
    expect(demand(0, [draining({ at: 0 })], [busy()]).unmet).toEqual({});
    expect(demand(0, [draining({ at: 0, deadline: NOW + 30_000 })], [guarded]).unmet).toEqual({ web: 2 });
  });

  it("is not Joiner's concern when it is another autoscaler's", () => {
    const karpenters = busy({
      name: 'aks-default-x',
      labels: {},
      taints: [{ key: 'karpenter.sh/disrupted', effect: 'NoSchedule' }],
    });
    expect(demand(0, [], [karpenters]).unmet).toEqual({});
  });
});

describe('a daemon that asks for a device', () => {
  it('takes no room on a starting node that will have none', () => {
    const agent = { ...shape('agent', 'daemon'), requests: { cpu: 2000, pods: 1 } };
    const exporter = { ...agent, requests: { ...agent.requests, 'nvidia.com/gpu': 1 } };
    expect(demand(6, [claimFor(6)], [], [agent]).unmet).toEqual({ web: 3 });
    expect(demand(6, [claimFor(6)], [], [exporter]).unmet).toEqual({});
  });
});

describe('pods that wait beside room for them', () => {
  /** With one count of waiting pods every 30 seconds. */
  function givenUpOn(counts, oldestAt = (_round) => 0) {
    let stalls = {};
    return counts.flatMap((web, round) => {
      const input = { shapes: { web: shape('web', 'workload') } };
      const plan = { nodes: [], placements: { [NODE]: { web } } };
      const pending = { web: { count: web, since: oldestAt(round) } };
      const review = reviewStalls(stalls, { input, demand: demand(web, []), plan, pending }, round * 30_000);
      stalls = review.stalls;
      return review.unusedNodes;
    });
  }

  it('are not taken for refused while the scheduler works off a queue that had first grown', () => {
    expect(givenUpOn([2, 100, 80, 60, 40, 20])).toEqual([]);
    expect(givenUpOn([2, 100, 100, 100, 100, 100])).toEqual([NODE]);
  });

  it('are not taken for refused while new ones come as fast as the old are placed', () => {
    expect(givenUpOn([5, 5, 5, 5, 5, 5], (round) => round * 30_000)).toEqual([]);
  });

  it('are remembered within one Cosmos item, however long the names of their nodes', () => {
    const ids = Array.from({ length: 200 }, (_, index) => `web-${index}`);
    const nodes = Array.from({ length: 100 }, (_, index) => `${index}`.padEnd(253, 'x'));
    const each = (value) => Object.fromEntries(ids.map((id) => [id, value]));
    const facts = { input: { shapes: {} }, demand: demand(0, []), plan: { nodes: [], placements: {} } };
    const { stalls } = reviewStalls(each({ rounds: 1, nodes }), { ...facts, pending: each({ count: 1, since: 0 }) }, 0);
    expect(stalls['web-0'].nodes).toEqual(nodes);
    expect(JSON.stringify(stalls).length).toBeLessThan(2_000_000);
  });
});
