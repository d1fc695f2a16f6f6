import { describe, expect, it } from 'vitest';
import { DAY, HOUR, MINUTE } from '../../../shared/base/time.ts';
import { demandOf } from '../../../shared/domain/demand/demand.ts';
import { closuresOf } from '../../../shared/domain/disruption/closing.ts';
import { decide } from '../../../shared/domain/disruption/decide.ts';
import { Fleet } from '../../../shared/domain/disruption/fleet.ts';
import { NO_MOVES, newMove } from '../../../shared/domain/disruption/move.ts';
import { stepAfterEvicting } from '../../../shared/domain/disruption/next-step.ts';
import { whatKeeps } from '../../../shared/domain/disruption/what-keeps.ts';
import { IdleHistory } from '../../../shared/domain/view/node-history.ts';
import { aPool, aShape, factsOf, NOW, nodeName } from '../../support/fleet-facts.ts';

const shapes = { web: aShape('web', 1000), tiny: aShape('tiny', 50), job: aShape('job', 500, { finishes: true }) };
const sized = (cpus: number, pods = {}, rest = {}) => ({ instanceType: `Standard_D${cpus}as_v5`, pods, ...rest });
const proposalFor = (facts) => decide(new Fleet(facts)).proposal;

function facts(nodes, view = {}, planning = {}) {
  const plain = factsOf(nodes, { shapes, ...view });
  return { ...plain, planning: { ...plain.planning, ...planning } };
}

describe('the price of an eviction', () => {
  const idle = (cpus: number, pods, age: number) =>
    facts([sized(cpus, pods, { node: { idleSince: NOW - age } })], {}, { evictionPrice: 0.1 });

  it.each([
    ['a large saving that has only just appeared', 16, { web: 1 }, 10_000, false],
    ['the same after a few minutes', 16, { web: 1 }, 3 * MINUTE, true],
    ['a small saving for many pods', 4, { tiny: 10 }, 4 * HOUR, false],
    ['the same after a day', 4, { tiny: 10 }, DAY, true],
  ])('is paid by %s: %s', (_title, cpus, pods, age, isPaid) => {
    expect(proposalFor(idle(cpus, pods, age)) !== undefined).toBe(isPaid);
  });

  it('brings the search back to an unchanged cluster when the saving is worth it', () => {
    const given = idle(4, { tiny: 10 }, 10 * HOUR);
    const { search } = decide(new Fleet(given));
    expect(whatKeeps(nodeName(0), given)).toEqual([expect.stringContaining('not worth evicting 10 pods')]);
    const at = (now: number, last = search) =>
      decide(new Fleet({ ...given, now, state: { ...NO_MOVES, search: last } }));
    expect(at(search.worthAt - 1)).toEqual({});
    // The first time comes from a bound on the saving, and the second from a plan.
    const planned = at(search.worthAt).search;
    expect(at(planned.worthAt, planned).proposal).toBeDefined();
  });

  it('counts idle room from when most of it appeared', () => {
    const history = new IdleHistory();
    const noted = [0.1, 0.6, 0.5, 0.05, 0.6].map((share, at) => history.note(share, at));
    expect(noted).toEqual([0, 1, 1, 0, 4]);
  });
});

describe('what is right', () => {
  it('stays: no node is bought again', () => {
    const { sources, orders } = proposalFor(facts([sized(8, { web: 7 }), sized(4, { web: 1 })]));
    expect([sources.map(({ node }) => node), orders.map(({ choice }) => choice.vcpus)]).toEqual([[nodeName(1)], [2]]);
  });

  it('leaves the only pod of a StatefulSet while it starts, unless its owner opts in', () => {
    const starting = (rest) =>
      facts([sized(16, { db: 1 }, { node: { unreadyPods: { db: 1 } } })], {
        shapes: { db: aShape('db', 500, { labels: {}, ...rest }) },
      });
    expect(proposalFor(starting({}))).toBeUndefined();
    expect(proposalFor(starting({ safeToEvict: true }))).toBeDefined();
  });

  it('keeps steady pods off a node that holds only jobs', () => {
    expect(proposalFor(facts([sized(4, { job: 1 }), sized(2, { web: 1 })]))).toBeUndefined();
    expect(proposalFor(facts([sized(4, { job: 1, web: 1 }), sized(2, { web: 1 })]))).toBeDefined();
  });

  it('leaves a pool alone straight after a scale-up, unless its pods have gone again', () => {
    const bought = (pods, minutes: number) =>
      sized(4, pods, {
        claim: { settled: false, cause: 'pending-pods', pods: { web: 3 }, openedAt: NOW - minutes * MINUTE },
      });
    const moves = (node) => proposalFor(facts([sized(16, { web: 4 }), node])) !== undefined;
    expect([bought({ web: 3 }, 5), bought({ web: 3 }, 7), bought({ web: 1 }, 5)].map(moves)).toEqual([
      false,
      true,
      true,
    ]);
  });

  it('consolidates straight after a scale-down, though some of the nodes just bought are still full', () => {
    const claim = { settled: false, cause: 'pending-pods', pods: { web: 3 }, openedAt: NOW - 5 * MINUTE };
    const moves = (held: number[]) =>
      proposalFor(facts([sized(16, { web: 4 }), ...held.map((web) => sized(4, { web }, { claim }))])) !== undefined;
    expect([moves([3, 3, 3, 1, 1]), moves([3, 1, 1, 1, 1])]).toEqual([false, true]);
  });

  it('keeps spot nodes when spot-to-spot moves are off', () => {
    const given = (spotToSpot: boolean) =>
      facts(
        [sized(16, { web: 1 }, { capacityType: 'spot' })],
        { pools: [aPool({ capacityType: 'spot' })] },
        { spotToSpot },
      );
    expect(proposalFor(given(true))).toBeDefined();
    expect(whatKeeps(nodeName(0), given(false))).toEqual([expect.stringContaining('SPOT_TO_SPOT_CONSOLIDATION')]);
  });
});

it.each(['1', '100%'])(
  'renews other nodes before one whose workload is short of a pod, with a budget of %s',
  (nodes) => {
    const pools = [aPool({ template: { expireAfter: '30m' }, spec: { disruption: { budgets: [{ nodes }] } } })];
    const view = { pools, shapes: { ...shapes, db: aShape('db', 500, { labels: {} }) } };
    const ailing = sized(2, { db: 3 }, { node: { unreadyPods: { db: 1 } } });
    const { sources } = proposalFor(facts([ailing, sized(2, { web: 1 })], view));
    expect(sources.map(({ node }) => node)).toEqual([nodeName(1)]);
    expect(proposalFor(facts([ailing], view)).reason).toBe('Expired');
    // No move would take its last ready pod.
    expect(proposalFor(facts([sized(2, { db: 2 }, { node: { unreadyPods: { db: 1 } } })], view))).toBeUndefined();
  },
);

it("gives a pod no more grace than its node's terminationGracePeriod", () => {
  const pools = [aPool({ template: { expireAfter: '30m', terminationGracePeriod: '10m' } })];
  const fleet = new Fleet(facts([sized(2, { web: 1 })], { pools }));
  const move = { ...newMove(decide(fleet).proposal, 'id', NOW), deadline: NOW };
  const left = { movable: [], held: { code: 'PodProtected', message: '' }, longestGrace: 365 * DAY };
  expect(stepAfterEvicting(move, left, fleet).move.deadline).toBe(NOW + 10 * MINUTE);
});

it('closes expired nodes in their turn, and none waits more than an hour for another', () => {
  const pools = [aPool({ template: { expireAfter: '30m' }, spec: { disruption: { budgets: [{ nodes: '1' }] } } })];
  const given = facts([sized(2, { job: 1 }), sized(2, { job: 1 })], { pools });
  const closed = closuresOf(new Fleet(given));
  const after = (wait: number) => closuresOf(new Fleet({ ...given, now: NOW + wait, state: { ...NO_MOVES, closed } }));
  expect([closed, after(30 * MINUTE), after(HOUR)].map(({ length }) => length)).toEqual([1, 1, 2]);
});

it("keeps a move's room, also for a later stage whose node is still open, and makes no demand of its pods", () => {
  const taints = [{ key: 'karpenter.sh/disrupted', effect: 'NoSchedule' }];
  const reservation = { moveId: 'move', sources: [nodeName(0), nodeName(1)], pods: { web: 2 } };
  const demandWith = (claim) => {
    const nodes = [sized(2, { web: 1 }, { node: { taints } }), sized(2, { web: 1 }), sized(4, {}, { claim })];
    const { view, claims, classes } = facts(nodes);
    return demandOf(view, claims.slice(2), classes);
  };
  const held = demandWith({ settled: false, reservation });
  expect([held.unmet, held.nodes.at(-1).pods]).toEqual([{}, { web: 2 }]);
  expect(demandWith({ settled: false, reservation, phase: 'terminating' }).unmet).toEqual({});
});
