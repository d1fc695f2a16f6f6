import { describe, expect, it } from 'vitest';
import { MINUTE, toTimestamp } from '../../../shared/base/time.ts';
import { nextBatch, paceOf } from '../../../shared/domain/disruption/evictions.ts';
import { shapeFieldsOf } from '../../../shared/domain/view/shape-of.ts';
import { NOW } from '../../support/fleet-facts.ts';

/** A letter for each pod. On the source: `L` ready, `U` unready, `R` released. Elsewhere: `r` ready, `s` starting, `a` ailing. */
function podOf(letter: string) {
  const creationTimestamp = toTimestamp('sr'.includes(letter) ? NOW - MINUTE : NOW - 60 * MINUTE);
  const annotations = letter === 'R' ? { 'joiner.dev/released-from': 'web' } : {};
  const conditions = [
    { type: 'Ready', status: 'LRr'.includes(letter) ? 'True' : 'False', lastTransitionTime: toTimestamp(NOW - MINUTE) },
  ];
  return {
    metadata: { name: letter, creationTimestamp, annotations, labels: { 'joiner.dev/released-hash': 'abc' } },
    spec: { nodeName: 'node', containers: [] },
    status: { conditions },
  };
}

function batchFor(letters: string, wanted: number, { reason = 'Underutilized', stalled = 0, spec = {}, ...rest } = {}) {
  const pods = [...letters].map(podOf);
  const move = { reason, startedAt: NOW - 10 * MINUTE, progressAt: NOW - stalled * MINUTE };
  const leaving = pods
    .filter(({ metadata }) => /[A-Z]/.test(metadata.name))
    .map((pod) => ({ pod, shape: shapeFieldsOf(pod), move }));
  const workload = { ...paceOf('Deployment', { replicas: wanted, ...spec }), pods, surge: 'always', ...rest };
  const { evict, release } = nextBatch(leaving, workload, NOW);
  return `${release.length} released, evicted ${evict.map(({ pod }) => pod.metadata.name).join('') || 'none'}`;
}

const NO_SURGE = { surge: 'never' };
const TIED = { surge: 'never', isTied: true };
const LAST_RESORT = { surge: 'last-resort' };
const pdb = (disruptionsAllowed: number, needsOneMore?: true) => ({ budget: { disruptionsAllowed, needsOneMore } });

describe('the next pods of a workload to go', () => {
  it.each([
    ['a lone pod gets its successor first', 'L', 1, {}, '1 released, evicted none'],
    ['and stays while that starts', 'Rs', 1, {}, '0 released, evicted none'],
    ['and goes when it is ready', 'Rr', 1, {}, '0 released, evicted R'],
    ['but not within minReadySeconds', 'Rr', 1, { spec: { minReadySeconds: 90 } }, '0 released, evicted none'],
    ['three replicas lose none', 'LLL', 3, {}, '1 released, evicted none'],
    ['the next is released as the last goes', 'RLLr', 3, {}, '1 released, evicted R'],
    ["eight go at their rollout's pace", 'LLLLLLLL', 8, {}, '2 released, evicted LL'],
    ['and wait for their successors', 'RRLLLLssss', 8, {}, '0 released, evicted none'],
    ['a pod that was ailing before is not waited for', 'Rra', 2, {}, '0 released, evicted R'],
    ['an unready pod costs nothing', 'Ur', 2, {}, '0 released, evicted U'],
    ['without a surge, one goes at a time', 'LLL', 3, NO_SURGE, '0 released, evicted L'],
    ['and the next waits', 'LLs', 3, NO_SURGE, '0 released, evicted none'],
    ['also before its successor is made', 'LL', 3, NO_SURGE, '0 released, evicted none'],
    ['the last ready pod stays', 'L', 1, NO_SURGE, '0 released, evicted none'],
    ['even if its PDB would let it go', 'LL', 2, { ...NO_SURGE, ...pdb(2) }, '0 released, evicted L'],
    [
      'even if its rollout would',
      'LL',
      2,
      { spec: { strategy: { rollingUpdate: { maxSurge: 0, maxUnavailable: '100%' } } } },
      '0 released, evicted L',
    ],
    ['tied pods stay for a saving', 'LL', 2, TIED, '0 released, evicted none'],
    ['and go together for drift', 'LLU', 3, { ...TIED, reason: 'Drifted' }, '0 released, evicted LLU'],
    ['or not at all', 'LL', 2, { ...TIED, ...pdb(1), reason: 'Drifted' }, '0 released, evicted none'],
    ['a spread pod waits for the successor of its sibling', 'Ls', 2, LAST_RESORT, '0 released, evicted none'],
    ['but not for one that was ailing', 'La', 2, LAST_RESORT, '1 released, evicted none'],
    ['a PDB at its least is surged', 'L', 1, pdb(0, true), '1 released, evicted none'],
    ['a PDB that forbids is not', 'L', 1, pdb(0), '0 released, evicted none'],
    ['drift takes a lone pod that cannot overlap', 'L', 1, { ...NO_SURGE, reason: 'Drifted' }, '0 released, evicted L'],
    [
      'drift stops waiting for an ailing pod',
      'Lra',
      3,
      { ...NO_SURGE, reason: 'Drifted', stalled: 6 },
      '0 released, evicted L',
    ],
    [
      'but never for its own successor',
      'Lrs',
      3,
      { ...NO_SURGE, reason: 'Drifted', stalled: 6 },
      '0 released, evicted none',
    ],
    ['drift goes on when no successor can be made', 'R', 1, { reason: 'Drifted', stalled: 6 }, '0 released, evicted R'],
    ['a saving does not', 'R', 1, { stalled: 6 }, '0 released, evicted none'],
  ])('%s', (_title, letters, wanted, given, expected) => {
    expect(batchFor(letters, wanted, given)).toBe(expected);
  });
});
