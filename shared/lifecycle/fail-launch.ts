import type { Claim } from '../domain/claims/claim.ts';
import type { Termination } from '../domain/claims/termination.ts';
import { addFailure, avoidSize, configurationOf } from '../domain/demand/pool-health.ts';
import type { Services } from '../services/services.ts';
import { avoidedSizes, poolHealth } from '../state/pool-health.ts';
import { terminateClaim } from './terminate.ts';

/**
 * Ends a claim whose VM could not be made or never became a node for its pods, for a cause that another VM of its pool would share.
 * The pool backs off first, so that the next plan cannot buy the same failure again.
 */
export async function failLaunch(services: Services, claim: Claim, why: Termination): Promise<void> {
  if (claim.pool !== undefined) {
    const failure = {
      failedAt: services.clock.now(),
      roundStartedAt: claim.createdAt,
      cause: why.message,
      configuration: configurationOf(claim.template.poolHash, claim.attempt?.builtFrom?.classHash),
    };
    const stored = await poolHealth(services).update(claim.pool, (health) => addFailure(health, failure));
    if (stored && why.reason !== 'SubnetIsFull') {
      await avoidedSizes(services).update(claim.pool, (avoided) =>
        avoidSize(avoided, claim.choice.instanceType, stored.value),
      );
    }
  }
  const isUnchanged = (current: Claim): boolean =>
    current.phase === claim.phase && current.attempt?.number === claim.attempt?.number;
  if (await terminateClaim(services, claim.name, why, isUnchanged)) {
    services.metrics.launchFailures.add(1, { cause: why.reason });
  }
}
