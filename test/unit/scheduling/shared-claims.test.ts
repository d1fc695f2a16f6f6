import { describe, expect, it } from 'vitest';
import { byZone, HOSTNAME, leftOver, node, planned, pods, pool, term, ZONE } from './records.ts';

const mounting = (within, name = 'default/data') => ({ sharedClaims: [{ name, within, disk: true }] });
const pools = [pool({ sizes: [{ cpus: 2, disks: 1 }] })];

describe('a claim that several pods mount', () => {
  it('is one disk on one node, when it is ReadWriteOnce', () => {
    const result = planned([pods('a', 6, 0.2, mounting('node')), pods('b', 6, 0.2, mounting('node'))], { pools });
    expect([result.nodes.length, leftOver(result)]).toEqual([1, { b: 2 }]);
  });

  it('is attached once to each node, when many may have it', () => {
    const result = planned([pods('reader', 20, 0.2, mounting('cluster'))], { pools });
    expect(result.nodes.map((each) => each.pods)).toEqual([{ reader: 10 }, { reader: 10 }]);
  });

  it('takes one of the disks of an existing node', () => {
    const nodes = [node('old', 4, 'z1', { pods: { reader: 3 }, diskLimit: 2 })];
    const result = planned([pods('reader', 2, 0.1, mounting('node')), pods('db', 2, 0.1, { disks: 1 })], { nodes });
    expect(result.placements).toEqual({ old: { reader: 2, db: 1 } });
  });

  it('keeps its pods in the zone where it will be made', () => {
    const apart = pods('a', 3, 1, { ...mounting('zone'), antiAffinity: [term('a', HOSTNAME)] });
    expect(
      byZone(planned([apart, pods('b', 1, 1, { ...mounting('zone'), nodeSelector: { [ZONE]: 'z3' } })]), 'a'),
    ).toEqual({ z3: 3 });
  });

  it('buys no node for a second pod, when it is ReadWriteOncePod', () => {
    const db = pods('db', 2, 1.5, mounting('pod'));
    const reason = 'volume claim default/data is ReadWriteOncePod, and another pod has it';
    expect(planned([db])).toMatchObject({ nodes: [{ pods: { db: 1 } }], unplaced: [{ count: 1, reason }] });
    const nodes = [node('old', 2, 'z1', { pods: { db: 1 } })];
    expect(planned([{ ...db, count: 1 }], { nodes })).toMatchObject({ nodes: [], unplaced: [{ reason }] });
  });
});
