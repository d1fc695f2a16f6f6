import { describe, expect, it } from 'vitest';
import { claimName, parseVmName, vmName } from '../../../shared/domain/claims/names.ts';
import { readOwnTags, tagsFor, userTags } from '../../../shared/domain/claims/tags.ts';
import * as step from '../../../shared/domain/claims/transitions.ts';
import { addFailure, hasLapsed, probesAllowed, retryAt } from '../../../shared/domain/demand/pool-health.ts';
import { aChoice, aClaim } from '../../support/claims.ts';

const why = { reason: 'Empty', message: 'it is empty' };
const launching = (fallbacks = []) => step.beginAttempt(aClaim(), [aChoice(), ...fallbacks], {}, 0);

describe('a launch attempt', () => {
  it('is taken over only once its lease has run out', () => {
    expect(step.resumeAttempt(launching(), step.LAUNCH_LEASE - 1)).toBeUndefined();
    expect(step.resumeAttempt(launching(), step.LAUNCH_LEASE).attempt.number).toBe(1);
  });

  it('falls back once, however often its refusal is seen, and under a new number', () => {
    const refused = step.refuseAttempt(launching([aChoice(8)]), 1, 'AllocationFailed', 5);
    expect(refused).toMatchObject({ phase: 'planned', choice: { vcpus: 8 }, fallbacks: [] });
    const second = step.beginAttempt(refused, [refused.choice], {}, 6);
    expect(second.attempt.number).toBe(2);
    expect(step.refuseAttempt(second, 1, 'AllocationFailed', 7)).toBeUndefined();
    expect(step.markLaunched(second, 1, { id: 'old', createdAt: 1 })).toBeUndefined();
  });

  it('ends the claim when its last offering is refused', () => {
    expect(step.refuseAttempt(launching(), 1, 'AllocationFailed', 5).termination.reason).toBe('InsufficientCapacity');
  });

  it('keeps a terminating claim from going while its PUT may be in flight', () => {
    const terminating = step.terminate(launching(), why, 1);
    expect(step.markGone(terminating, 2)).toBeUndefined();
    expect(step.markLaunched(terminating, 1, { id: 'vm', createdAt: 2 })).toMatchObject({
      phase: 'terminating',
      attempt: { vmId: 'vm' },
    });
    expect(step.markGone(terminating, step.LAUNCH_LEASE).phase).toBe('gone');
  });
});

describe('termination', () => {
  it('takes its deadline from the grace period, and afterwards only an earlier one', () => {
    const claim = aClaim({ template: { ...aClaim().template, terminationGracePeriod: 100 } });
    const terminating = step.terminate(claim, why, 10);
    expect(terminating.termination.deadline).toBe(110);
    expect(step.terminate(terminating, { ...why, deadline: 200 }, 20)).toBeUndefined();
    expect(step.terminate(terminating, { reason: 'SpotEviction', message: '', deadline: 50 }, 20).termination).toEqual({
      ...why,
      at: 10,
      deadline: 50,
    });
  });
});

describe('names', () => {
  it('fit a host name for any pool, and lead back to the claim', () => {
    const claim = claimName(`Team.${'x'.repeat(58)}`, 'abcdefg', 99);
    expect(vmName(claim, 12)).toMatch(/^[a-z0-9][a-z0-9-]{0,61}[a-z0-9]$/);
    expect(parseVmName(vmName(claim, 12))).toEqual({ claim, attempt: 12 });
    expect(parseVmName('aks-default-12')).toBeUndefined();
  });
});

describe('tags', () => {
  it("cannot be made by a user to look like Karpenter's or another cluster's", () => {
    const fromUsers = userTags(
      { 'karpenter.sh/nodepool': 'x', 'Joiner.dev/cluster': 'other', Team: 'a' },
      { team: 'b' },
    );
    expect(fromUsers).toEqual({ team: 'b' });
  });

  it('show ownership only for this cluster, in a known format', () => {
    const tags = tagsFor('oak', aClaim(), {});
    expect(readOwnTags(tags, 'oak')).toMatchObject({ claim: 'default-abc0', pool: 'default', planned: 0 });
    expect(readOwnTags(tags, 'elm')).toBeUndefined();
    expect(readOwnTags({ ...tags, 'joiner.dev_format': '2' }, 'oak')).toBeUndefined();
  });
});

describe('a failing pool', () => {
  const failure = (roundStartedAt, failedAt) => ({ roundStartedAt, failedAt, cause: 'x', configuration: 'a' });

  it('counts a round once, and doubles its wait with each', () => {
    const first = addFailure(undefined, failure(0, 100));
    expect(addFailure(first, failure(0, 200))).toBeUndefined();
    expect(retryAt(first)).toBe(100 + 60_000);
    expect(retryAt(addFailure(first, failure(150, 300)))).toBe(300 + 120_000);
    expect(addFailure(first, { ...failure(150, 300), configuration: 'b' }).failedRounds).toBe(1);
  });

  it('is trusted again when nothing has needed a probe for a while, and never during one', () => {
    const health = addFailure(undefined, failure(0, 0));
    const late = retryAt(health) + 5 * 60_000 + 1;
    expect([hasLapsed(health, 0, late - 1), hasLapsed(health, 0, late), hasLapsed(health, 1, late)]).toEqual([
      false,
      true,
      false,
    ]);
  });

  it('buys one probe at a time, after its wait', () => {
    const health = addFailure(undefined, failure(0, 0));
    expect([
      probesAllowed(health, 0, 59_999),
      probesAllowed(health, 0, 60_000),
      probesAllowed(health, 1, 60_000),
    ]).toEqual([0, 1, 0]);
  });
});
