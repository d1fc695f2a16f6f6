import { describe, expect, it } from 'vitest';
import type { PodShape } from '../../../shared/domain/model/pod-shape.ts';
import type { PlannedNode } from '../../../shared/domain/planner/types.ts';
import { checkPlan } from '../../support/plan-checker.ts';
import {
  daemon,
  HOSTNAME,
  inputOf,
  node,
  pods,
  pool,
  rule,
  SIZE,
  type Surroundings,
  spread,
  term,
  ZONE,
} from './records.ts';

const c2 = { instanceType: 'c2', zone: 'z1', capacityType: 'on-demand' as const, price: 2, extras: 0 };

/** The faults of a plan that puts two pods of one CPU on a node of two. */
function faultsWith(fields: Partial<PodShape>, surroundings: Surroundings, changes: Partial<PlannedNode>) {
  const planned = {
    pool: 'default',
    choice: c2,
    fallbacks: [],
    labels: {},
    pods: { web: 2 },
    requests: {},
    reason: '',
  };
  const input = inputOf([pods('web', 2, 1, fields)], surroundings);
  return checkPlan(input, { nodes: [{ ...planned, ...changes }], placements: {}, unplaced: [], costPerHour: 2 });
}

describe('the plan checker', () => {
  it('passes a good plan', () => {
    expect(faultsWith({}, {}, {})).toEqual([]);
  });

  it('reports a choice without extras, and the cost that then has no sum', () => {
    expect(faultsWith({}, {}, { choice: { ...c2, extras: undefined } })).toEqual([
      'the cost is not the sum of the nodes',
      'new-0: wrong extras',
    ]);
  });

  it.each<[string, Partial<PodShape>, Surroundings, Partial<PlannedNode>]>([
    ['miscounted', {}, {}, { pods: { web: 1 } }],
    ['too little cpu', {}, { daemonSets: [daemon('agent', 0.1)] }, {}],
    ['too many disks', { disks: 3 }, {}, {}],
    ['port 80 clashes', { hostPorts: [{ ip: '', port: 80, protocol: 'TCP' }] }, {}, {}],
    ['may not run', { nodeSelector: { [ZONE]: 'z1' } }, {}, { fallbacks: [{ ...c2, zone: 'z2' }] }],
    ['may not run', {}, { pools: [pool({ taints: [{ key: 'team', effect: 'NoSchedule' }] })] }, {}],
    ['outside its pool', {}, { pools: [pool({ requirements: [rule(SIZE, 'NotIn', 'c2')] })] }, {}],
    ['unavailable', {}, { pools: [pool({ sizes: [{ cpus: 2, unavailableIn: ['z1'] }] })] }, {}],
    ['too few values', {}, { pools: [pool({ requirements: [{ ...rule(SIZE, 'Exists'), minValues: 2 }] })] }, {}],
    ['too dear', {}, {}, { fallbacks: [{ ...c2, instanceType: 'c4', price: 4 }] }],
    ['wrong extras', {}, {}, { fallbacks: [{ ...c2, zone: 'z2', extras: 0.1 }] }],
    ['wrong extras', {}, {}, { fallbacks: [{ ...c2, instanceType: 'c4', price: 4, extras: undefined }] }],
    ['over the nodes limit', {}, { pools: [pool({ remaining: { nodes: 0 } })] }, {}],
    ['over the quota', {}, { headroom: { quota: { families: { general: 1 } } } }, {}],
    ['would refuse', { antiAffinity: [term('web', HOSTNAME)] }, {}, {}],
    ['would refuse', { affinity: [term('db', ZONE)] }, {}, {}],
    ['would refuse', { spread: [spread('web', ZONE)] }, { nodes: [node('old', 1, 'z2')] }, {}],
    [
      'a fallback breaks',
      { spread: [spread('web', ZONE)] },
      { nodes: [node('old', 1, 'z1')] },
      { fallbacks: [{ ...c2, zone: 'z2' }] },
    ],
  ])('reports "%s"', (text, fields, surroundings, changes) => {
    expect(faultsWith(fields, surroundings, changes)).toEqual([expect.stringContaining(text)]);
  });
});
