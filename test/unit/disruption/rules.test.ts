import { describe, expect, it } from 'vitest';
import type { DisruptionBudget } from '../../../shared/api/node-pool.ts';
import { DAY, HOUR, MINUTE } from '../../../shared/base/time.ts';
import { budgetLimit } from '../../../shared/domain/disruption/budgets.ts';
import { driftOf } from '../../../shared/domain/disruption/drift.ts';
import { Fleet } from '../../../shared/domain/disruption/fleet.ts';
import { repairsDue } from '../../../shared/domain/disruption/repair.ts';
import { aPool, factsOf, NOW } from '../../support/fleet-facts.ts';

const NODE = { instanceType: 'Standard_D4as_v5' };
const SATURDAY = Date.UTC(2026, 0, 3);

describe('a budget', () => {
  it.each([
    [[{ nodes: '10%' }], 1, 1],
    [[{ nodes: '10%' }], 30, 3],
    [[{ nodes: '10%' }], 31, 4],
    [[{ nodes: '50%' }, { nodes: '2' }], 30, 2],
    [[{ nodes: '0', reasons: ['Empty'] }], 30, 3],
    [[], 30, 3],
  ] as [DisruptionBudget[], number, number][])('%j lets %i nodes lose %i', (budgets, nodes, limit) => {
    expect(budgetLimit(budgets, 'Underutilized', nodes, NOW)).toBe(limit);
  });

  it.each(['Drifted', 'Expired'] as const)(
    'with a schedule frees %s nodes for just the hours of Saturday, in UTC',
    (reason) => {
      const budgets: DisruptionBudget[] = [
        { nodes: '0', reasons: ['Drifted'], schedule: '0 0 * * 0', duration: '144h' },
      ];
      const hours = Array.from({ length: 7 * 24 }, (_, hour) => SATURDAY - 3 * DAY + hour * HOUR);
      const free = [...hours, SATURDAY - 1, SATURDAY + DAY - 1].filter(
        (time) => budgetLimit(budgets, reason, 5, time) > 0,
      );
      expect(free).toEqual([...hours.slice(3 * 24, 4 * 24), SATURDAY + DAY - 1]);
    },
  );

  it.each(['@daily', '@midnight'])('takes the schedule %s', (schedule) => {
    const limitAt = (time: number) => budgetLimit([{ nodes: '0', schedule, duration: '1h' }], 'Empty', 5, time);
    expect([SATURDAY - 1, SATURDAY, SATURDAY + HOUR].map(limitAt)).toEqual([1, 0, 1]);
  });
});

describe('drift', () => {
  const { claims, classes } = factsOf([NODE]);
  const [claim, supply] = [claims[0], [...classes.values()][0]];
  if (!claim || !supply) throw new Error('The factory made nothing');
  const image = { kind: 'community' as const, id: 'newer' };

  it.each([
    ['NodePoolDrifted', aPool({ template: { taints: [{ key: 'new', effect: 'NoSchedule' }] } }), {}],
    ['RequirementsDrifted', aPool({ cpus: ['8'] }), {}],
    ['NodeClassDrifted', aPool(), { hash: 'other' }],
    ['K8sVersionDrift', aPool(), { kubernetesVersion: '1.99.0' }],
    ['ImageDrift', aPool(), { instanceTypes: supply.instanceTypes.map((type) => ({ ...type, image })) }],
    ['ImageDrift', aPool(), { instanceTypes: [], images: [{ reference: image }] }],
    ['RequirementsDrifted', aPool({ capacityType: 'spot' }), { instanceTypes: [] }],
  ])('finds %s', (reason, pool, change) => {
    expect(driftOf(claim, pool, { ...supply, ...change })).toMatch(new RegExp(`^${reason}: `));
  });

  it('finds none when the size has dropped out of the list, or the startup taints have changed', () => {
    expect(driftOf(claim, aPool(), { ...supply, instanceTypes: [] })).toBeUndefined();
    const startupTaints = [{ key: 'agent', effect: 'NoSchedule' }];
    expect(driftOf(claim, aPool({ template: { startupTaints } }), supply)).toBeUndefined();
  });

  it('finds another kubelet identity, but not the same one in other letter case', () => {
    expect(driftOf(claim, aPool(), supply, 'other')).toMatch(/^KubeletIdentityDrift/);
    expect(driftOf(claim, aPool(), supply, 'KUBELET')).toBeUndefined();
  });

  it('leaves a node on Azure Linux 2 until something else replaces it', () => {
    const image = '/CommunityGalleries/AKSAzureLinux-f7c7/images/V2gen2/versions/202512.06.0';
    const old = { ...claim, attempt: { ...claim.attempt, builtFrom: { ...claim.attempt.builtFrom, image } } };
    expect(driftOf(old, aPool(), supply)).toBeUndefined();
    expect(driftOf(old, aPool(), { ...supply, kubernetesVersion: '1.99.0' })).toMatch(/^K8sVersionDrift/);
  });

  it('is not caused by wider requirements, other budgets, or a class that is not ready', () => {
    expect(driftOf(claim, aPool({ cpus: ['4', '64'], spec: { disruption: { budgets: [] } } }), supply)).toBeUndefined();
    expect(driftOf(claim, aPool(), { ...supply, instanceTypes: [], notReady: 'no image' })).toBeUndefined();
  });
});

describe('repair', () => {
  const ill = (type: string, age: number) => ({
    ...NODE,
    node: { conditions: [{ type, status: 'False' as const, since: NOW - age }] },
  });
  const due = (...nodes: (typeof NODE)[]) =>
    repairsDue(new Fleet(factsOf([...nodes, ...Array(10 - nodes.length).fill(NODE)]))).map(({ withheld }) => withheld);
  const unready = ill('Ready', 10 * MINUTE);

  it("is due after ten minutes unready, and after two on Azure's own signal", () => {
    expect(due(ill('Ready', 9 * MINUTE))).toEqual([]);
    expect(due(unready, ill('kubernetes.azure.com/NodeHealthy', 2 * MINUTE))).toEqual([undefined, undefined]);
  });

  it('counts nodes that have only just fallen ill towards the 20%', () => {
    expect(due(unready, ill('Ready', 0), ill('Ready', 0))).toEqual([
      expect.stringContaining("3 of its pool's 10 nodes"),
    ]);
  });
});
