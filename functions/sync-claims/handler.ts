import { z } from 'zod';
import { stableHash } from '../../shared/base/hash.ts';
import { checkAgain } from '../../shared/lifecycle/check-again.ts';
import { MAX_CUT_AGE } from '../../shared/lifecycle/situation.ts';
import type { Handler, Services } from '../../shared/services/services.ts';
import { Collection } from '../../shared/state/collection.ts';
import { CLASSES_KEY, resolvedClasses } from '../../shared/state/resolved-classes.ts';
import { reportCommitments } from './commitment-reports.ts';
import { endDeletedPools, rememberBudgets } from './deleted-pools.ts';
import { launchNodeClaims } from './direct-claims.ts';
import { holdReplicas } from './fixed-pools.ts';
import { updateInPlace } from './in-place.ts';
import { Mirrors } from './mirrors.ts';
import { reportPools } from './pool-reports.ts';
import { reportPoolSizes } from './pool-sizes.ts';
import { type Chore, nodesByClaim, SOON, type SyncRun, waitAfter } from './sync-run.ts';

const KEY = 'chores';

/** The inputs that each chore last ran on. It only saves work: without it, every chore runs. */
const progressSchema = z.record(
  z.string(),
  z.object({ digest: z.string(), since: z.number(), dueAt: z.number().optional() }),
);
type Progress = z.infer<typeof progressSchema>;

type Chores = Record<string, (run: SyncRun) => Chore | Promise<Chore>>;

async function runChores(run: SyncRun, chores: Chores, before: Progress): Promise<Progress> {
  const { services } = run;
  const after = { ...before };
  for (const [name, prepare] of Object.entries(chores)) {
    const chore = await prepare(run);
    const digest = stableHash(chore.inputs);
    const last = before[name]?.digest === digest ? before[name] : undefined;
    const now = services.clock.now();
    if (last && now + SOON / 2 < (last.dueAt ?? Infinity)) continue;
    const since = last?.since ?? now;
    const wait = await chore.run(since).catch((error: unknown) => waitAfter(services, name, error));
    after[name] = { digest, since, dueAt: wait === undefined ? undefined : now + wait };
  }
  return after;
}

/** Keeps NodeClaims, pool status and pools with `replicas` in step with the claims. */
export function createHandler(services: Services): Handler {
  const { clock, publish } = services;
  const storedClasses = resolvedClasses(services);
  const progress = new Collection(services, {
    container: 'state',
    kind: 'claim-sync',
    formatVersion: 1,
    schema: progressSchema,
  });
  const mirrors = new Mirrors(services);
  const chores: Chores = {
    'deleted pools': endDeletedPools,
    budgets: rememberBudgets,
    'fixed pools': holdReplicas,
    'new NodeClaims': launchNodeClaims,
    mirrors: (run) => mirrors.followClaims(run),
    drift: (run) => mirrors.followDrift(run),
    'pool status': reportPools,
    'pool sizes': reportPoolSizes,
    commitments: reportCommitments,
    'tags and identities': updateInPlace,
  };

  return {
    async onEvent() {
      const ledger = await services.purchasing.readLedger();
      const view = await services.cuts.latest();
      if (!view || clock.now() - view.takenAt > MAX_CUT_AGE) return;
      const classes = (await storedClasses.get(CLASSES_KEY))?.value.classes ?? [];
      const before = (await progress.get(KEY))?.value ?? {};
      const run = { services, view, ledger, classes, nodes: nodesByClaim(view) };
      const after = await runChores(run, chores, before);
      if (stableHash(after) !== stableHash(before)) await progress.put(KEY, after);
      // Whatever is due later than this is met by the wake that comes each minute.
      if (Object.values(after).some(({ dueAt = Infinity }) => dueAt <= clock.now() + 1.5 * SOON))
        await publish(checkAgain({ type: 'cluster.changed', data: {} }, clock.now(), SOON));
    },
  };
}
