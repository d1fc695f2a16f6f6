import { Kinds } from '../api/kinds.ts';
import { shorten } from '../base/size.ts';
import type { Claim } from '../domain/claims/claim.ts';
import type { Termination } from '../domain/claims/termination.ts';
import { resolveOffering } from '../domain/demand/orders.ts';
import { toPlanPool } from '../domain/demand/plan-pool.ts';
import { addFailure, configurationOf } from '../domain/demand/pool-health.ts';
import { addSuspects, type Blame, blame, describeSuspect, uncleared } from '../domain/demand/suspects.ts';
import type { Services } from '../services/services.ts';
import { poolHealth, poolSuspects } from '../state/pool-health.ts';
import { terminateClaim } from './terminate.ts';

const LONGEST_CAUSE = 500;

export interface Evidence {
  /** Azure turned the launch down. */
  wasRefused?: boolean;
  /** The node was ready but for this resource. */
  lacks?: string;
}

/** Keeps the next plan from buying the same failure again. */
export async function blameLaunch(
  services: Services,
  claim: Claim,
  why: Termination,
  { wasRefused = false, lacks }: Evidence = {},
): Promise<void> {
  const name = claim.pool;
  if (name === undefined) return;
  const [view, loaded] = await Promise.all([services.cuts.latest(), services.supply.loadClass(claim.classRef)]);
  const pool = view?.pools.find(({ metadata }) => metadata.name === name);
  const type = resolveOffering(loaded?.supply, claim.choice)?.type;
  const failure = {
    failedAt: services.clock.now(),
    roundStartedAt: claim.createdAt,
    cause: shorten(why.message, LONGEST_CAUSE),
    configuration: configurationOf(claim.template.poolHash, claim.attempt?.builtFrom?.classHash),
  };
  let verdict: Blame = { targets: [], isPoolBlamed: true };
  if (view && pool && loaded && type && why.reason !== 'SubnetIsFull') {
    const open = toPlanPool(pool, loaded.supply.instanceTypes, {});
    const stored = await poolSuspects(services).update(name, (current) => {
      const suspects = uncleared(current?.suspects ?? [], pool, failure.configuration, view);
      verdict = blame({ ...failure, claim, type, wasRefused, lacks }, suspects, { pool, open, view });
      const next = addSuspects(suspects, verdict.targets, failure);
      // A whole burst fails at once, and only the first need write.
      return next.every((one) => suspects.includes(one)) ? undefined : { suspects: next };
    });
    const about = { kind: Kinds.nodePool, name, uid: pool.metadata.uid };
    for (const suspect of stored?.value.suspects.filter(({ failedAt }) => failedAt === failure.failedAt) ?? []) {
      await services.recordEvent({
        about,
        type: 'Warning',
        reason: 'LeftOut',
        message: describeSuspect(name, suspect),
      });
    }
  }
  if (verdict.isPoolBlamed) await poolHealth(services).update(name, (health) => addFailure(health, failure));
}

/** Ends a claim whose VM could not be made, or never became a node for its pods, for a cause other than capacity. */
export async function failLaunch(
  services: Services,
  claim: Claim,
  why: Termination,
  evidence?: Evidence,
): Promise<void> {
  await blameLaunch(services, claim, why, evidence);
  const isUnchanged = (current: Claim): boolean =>
    current.phase === claim.phase && current.attempt?.number === claim.attempt?.number;
  if (await terminateClaim(services, claim.name, why, isUnchanged)) {
    services.metrics.launchFailures.add(1, { cause: why.reason });
  }
}
