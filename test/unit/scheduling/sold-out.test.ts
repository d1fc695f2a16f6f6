import { describe, expect, it } from 'vitest';
import { type Mark, markFor, withMarks } from '../../../shared/domain/catalogue/marks.ts';
import type { CapacityType } from '../../../shared/domain/model/capacity-types.ts';
import type { PodShape } from '../../../shared/domain/model/pod-shape.ts';
import type { Plan, PlanPool } from '../../../shared/domain/planner/types.ts';
import {
  byZone,
  CAPACITY_TYPE,
  HOSTNAME,
  leftOver,
  node,
  planned,
  pods,
  pool,
  rule,
  size,
  spread,
  term,
  ZONE,
  ZONES,
} from './records.ts';

const FAMILIES = ['a', 'b', 'c', 'd', 'e', 'f'];
const TYPES = FAMILIES.map((family, i) => size({ cpus: 4, name: family, family, price: 4 + i / 10, spotPrice: 1 }));

function refusals(code: string, zone: string, capacityType: CapacityType, families = 4, message = ''): Mark[] {
  return FAMILIES.slice(0, families).flatMap(
    (family) => markFor({ code, message }, { instanceType: family, family, vcpus: 4, zone, capacityType }, 0) ?? [],
  );
}

const NO_SPOT = refusals('OverconstrainedAllocationRequest', 'z1', 'spot');
const NO_Z1 = refusals('ZonalAllocationFailed', 'z1', 'on-demand');

function poolWith(marks: Mark[], fields: Partial<PlanPool> = {}, types = TYPES): PlanPool {
  return pool({ instanceTypes: withMarks(types, marks), ...fields });
}

function twoPools(marks: Mark[], weight: number, remaining = {}): PlanPool[] {
  return [
    poolWith(marks, { name: 'spot', weight, requirements: [rule(CAPACITY_TYPE, 'In', 'spot')] }),
    poolWith(marks, { name: 'steady', remaining, requirements: [rule(CAPACITY_TYPE, 'In', 'on-demand')] }),
  ];
}

function preferring(key: string, value: string): Partial<PodShape> {
  return { preferredNodeTerms: [{ weight: 1, requirements: [rule(key, 'In', value)] }] };
}

/** Of every offering that the nodes of a shape may be launched on. */
function tried({ nodes }: Plan, field: 'zone' | 'capacityType', id = 'web'): string[] {
  const choices = nodes.flatMap(({ choice, fallbacks, pods }) => (pods[id] ? [choice, ...fallbacks] : []));
  return [...new Set(choices.map((choice) => choice[field]))].sort();
}

describe('once four families have been refused, a pod with another choice', () => {
  it.each([undefined, 'move'] as const)('leaves a spot pool of any weight (purpose %s)', (purpose) => {
    for (const weight of [0, 50]) {
      const result = planned([pods('web', 2, 3)], { pools: twoPools(NO_SPOT, weight), purpose });
      expect(tried(result, 'capacityType')).toEqual(['on-demand']);
    }
  });

  it.each([undefined, 'move'] as const)('gives up preferring spot or the zone (purpose %s)', (purpose) => {
    const nodes = [node('full', 1, 'z1', { labels: { [CAPACITY_TYPE]: 'spot' } })];
    const planFor = (marks: Mark[], key: string, value: string): Plan =>
      planned([pods('web', 2, 3, preferring(key, value))], { pools: [poolWith(marks)], nodes, purpose });
    expect(tried(planFor(NO_SPOT, CAPACITY_TYPE, 'spot'), 'capacityType')).toEqual(['on-demand']);
    expect(tried(planFor(NO_Z1, ZONE, 'z1'), 'zone')).toEqual(['z2', 'z3']);
  });

  it('keeps its other preferences', () => {
    const web = pods('web', 3, 3, { ...preferring(ZONE, 'z1'), antiAffinity: [term('web', HOSTNAME, { weight: 1 })] });
    const result = planned([web], { pools: [poolWith(NO_Z1)] });
    expect(tried(result, 'zone')).toEqual(['z2', 'z3']);
    expect(result.relaxed).toBeUndefined();
  });

  it('starts its group in another zone', () => {
    const result = planned([pods('web', 4, 3, { affinity: [term('web', ZONE)] })], { pools: [poolWith(NO_Z1)] });
    expect(byZone(result, 'web')).toEqual({ z2: 4 });
  });

  it.each(['DoNotSchedule', 'ScheduleAnyway'] as const)('spreads over the other zones (%s)', (whenUnsatisfiable) => {
    const web = pods('web', 6, 3, { spread: [spread('web', ZONE, { whenUnsatisfiable })] });
    expect(byZone(planned([web], { pools: [poolWith(NO_Z1)] }), 'web')).toEqual({ z2: 3, z3: 3 });
  });

  it.each([{}, preferring(ZONE, 'z2')])('takes no spare room on a node that will likely be refused', (fields) => {
    const workloads = [pods('pinned', 1, 3, { nodeSelector: { [ZONE]: 'z1' } }), pods('web', 1, 1, fields)];
    expect(tried(planned(workloads, { pools: [poolWith(NO_Z1)] }), 'zone')).not.toContain('z1');
  });

  it('does not turn to a size with no zones when every zone is short', () => {
    const types = [...TYPES, size({ cpus: 64, family: 'huge', spotPrice: 30, zones: ['0'] })];
    const everyZone = ZONES.flatMap((zone) => refusals('ZonalAllocationFailed', zone, 'on-demand'));
    for (const marks of [NO_SPOT, everyZone]) {
      const pools = [poolWith(marks, {}, types)];
      expect(tried(planned([pods('web', 1, 3)], { pools }), 'zone')).not.toContain('0');
    }
  });
});

describe('the remaining families are still tried', () => {
  it('for a pod that needs the zone, with its preferences', () => {
    const web = pods('web', 1, 3, { nodeSelector: { [ZONE]: 'z1' }, ...preferring(CAPACITY_TYPE, 'on-demand') });
    const [first] = planned([web], { pools: [poolWith(NO_Z1)] }).nodes;
    expect(first?.choice).toMatchObject({ instanceType: 'e', zone: 'z1', capacityType: 'on-demand' });
  });

  it('for the pods that the other pool has no room for', () => {
    const web = pods('web', 3, 3, preferring(CAPACITY_TYPE, 'spot'));
    const { nodes } = planned([web], { pools: twoPools(NO_SPOT, 50, { cpu: 8000 }) });
    expect(nodes.map(({ pool }) => pool).sort()).toEqual(['spot', 'steady', 'steady']);
  });

  it('for a spread that counts the zone', () => {
    const pools = [poolWith(NO_Z1)];
    const even = { z1: 2, z2: 2, z3: 2 };
    const web = (minDomains?: number) => [pods('web', 6, 3, { spread: [spread('web', ZONE, { minDomains })] })];
    expect(byZone(planned(web(), { pools, nodes: [node('full', 1, 'z1')] }), 'web')).toEqual(even);
    expect(byZone(planned(web(3), { pools }), 'web')).toEqual(even);
  });

  it('for minValues', () => {
    const requirements = [{ ...rule(ZONE, 'Exists'), minValues: 3 }];
    expect(leftOver(planned([pods('web', 1, 3)], { pools: [poolWith(NO_Z1, { requirements })] }))).toEqual({});
  });

  it.each<[string, Mark[]]>([
    ['three families', NO_SPOT.slice(1)],
    ['family quotas', refusals('QuotaExceeded', 'z1', 'spot', 4, 'aFamily Cores quota')],
    ['evictions', NO_SPOT.map((mark) => ({ ...mark, size: mark.instanceType }))],
    ['GPU families', NO_SPOT.map((mark) => ({ ...mark, instanceType: 'Standard_NC4as_T4_v3' }))],
  ])('after %s', (_, marks) => {
    expect(tried(planned([pods('web', 1, 3)], { pools: twoPools(marks, 50) }), 'capacityType')).toEqual(['spot']);
  });
});
